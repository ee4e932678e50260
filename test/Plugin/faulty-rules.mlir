// DEFINE: %{opt} = graft-opt --load-dialect-plugin=%test_plugin.so --graft-autodiff
// RUN: %{opt} %s | FileCheck %s
// CHECK: graft.state @table.gradient
// CHECK-NOT: @gain.gradient

// RUN: sed 's/"none"/"fails"/' %s | %refused %{opt} 2>&1 | FileCheck %s --check-prefix=FAILS
// FAILS: 'test.faulty' op has a derivative rule that failed
// RUN: sed 's/"none"/"forgets"/' %s | %refused %{opt} 2>&1 | FileCheck %s --check-prefix=FORGETS
// FORGETS: 'test.faulty' op has a derivative rule that forgets operand 1
// RUN: sed 's/"none"/"null"/' %s | %refused %{opt} 2>&1 | FileCheck %s --check-prefix=NULL
// NULL: 'test.faulty' op has a derivative rule that gives a null value as the gradient of tensor<?x8xf32>
// RUN: sed 's/"none"/"shape"/' %s | %refused %{opt} 2>&1 | FileCheck %s --check-prefix=SHAPE
// SHAPE: 'test.faulty' op has a derivative rule that gives tensor<8xf32> as the gradient of tensor<?x8xf32>
// RUN: sed 's/"none"/"tensor"/' %s | %refused %{opt} 2>&1 | FileCheck %s --check-prefix=TENSOR
// TENSOR: 'test.faulty' op has a sharding rule that names dim 1 of tensor 3
// RUN: sed 's/"none"/"dim"/' %s | %refused %{opt} 2>&1 | FileCheck %s --check-prefix=DIM
// DIM: 'test.faulty' op has a sharding rule that names dim 1 of tensor 1
// RUN: sed 's/"none"/"operand"/' %s | %refused %{opt} 2>&1 | FileCheck %s --check-prefix=OPERAND
// OPERAND: 'test.faulty' op has a sharding rule that names operand 2

!ids = tensor<?xi32>
!x = tensor<?x8xf32>

graft.parameter trainable @table : tensor<8x8xf32>
graft.parameter trainable @gain : tensor<8xf32>

func.func @forward(%tokens: !ids, %positions: !ids, %labels: !ids, %rows: !graft.rows) -> tensor<f32> {
  %table = graft.read @table : tensor<8x8xf32>
  %gain = graft.read @gain : tensor<8xf32>
  %x = graft.embedding %table, %tokens : (tensor<8x8xf32>, !ids) -> !x
  %y = "test.faulty"(%x, %gain) <{mistake = "none"}> : (!x, tensor<8xf32>) -> !x
  %loss = graft.cross_entropy %y, %labels : (!x, !ids) -> tensor<f32>
  return %loss : tensor<f32>
}
