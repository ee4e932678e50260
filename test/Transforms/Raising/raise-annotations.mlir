// RUN: graft-opt %s --graft-raise --verify-diagnostics --mlir-print-local-scope | FileCheck %s

!inner = tensor<?x32xf32>

// The 32 outputs stay what is split.
// CHECK: @conv : tensor<32x8xf32> {graft.sharding = #graft.sharding<tp dim 0>, transposed}
graft.parameter @conv : tensor<8x32xf32> {graft.sharding = #graft.sharding<tp dim 1>}

// CHECK: graft.linear {{.*}} bias {{.*}}graft.sharding = #graft.sharding<tp dim 1 [0:2] [2:32]>
// CHECK: graft.gated silu {{.*}}graft.sharding = #graft.sharding<tp dim 1 [0:4] [4:32]>
func.func @forward(%x: tensor<?x8xf32>, %bias: tensor<32xf32>, %up: !inner) -> !inner {
  %w = graft.read @conv : tensor<8x32xf32>
  %0 = graft.matmul %x, %w {module = "conv"} : (tensor<?x8xf32>, tensor<8x32xf32>) -> !inner
  %1 = graft.add %0, %bias {graft.sharding = #graft.sharding<tp dim 1 [0:2] [2:32]>}
      : (!inner, tensor<32xf32>) -> !inner
  // expected-warning @+1 {{is dropped, since its result no longer exists}}
  %2 = graft.unary silu %1 {graft.sharding = #graft.sharding<tp dim 1>} : (!inner) -> !inner
  %3 = graft.mul %2, %up {graft.sharding = #graft.sharding<tp dim 1 [0:4] [4:32]>}
      : (!inner, !inner) -> !inner
  return %3 : !inner
}
