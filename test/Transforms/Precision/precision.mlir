// RUN: graft-opt %s --graft-precision='dtype=bfloat16 stored-dtype=float16' | FileCheck %s
// RUN: graft-opt %s --graft-precision='stored-dtype=float16' \
// RUN:   | FileCheck %s --check-prefix=FP32 --implicit-check-not=bf16 --implicit-check-not=?x8xf16
// RUN: %refused graft-opt %s --graft-precision=dtype=float16 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: dtype is float32 or bfloat16, not 'float16'

!x = tensor<?x8xf32>
!column = tensor<?x1xf32>
!square = tensor<8x8xf32>
!indices = tensor<?xi32>

// CHECK: @frozen : tensor<8x8xbf16>
// FP32: @frozen : tensor<8x8xf16>
graft.parameter @frozen : !square
// CHECK: @adapter : tensor<8x8xbf16>
// FP32: @adapter : tensor<8x8xf32>
graft.parameter @adapter : !square {init_bound = 0.0}
// CHECK: @master : tensor<8x8xf32>
// FP32: @master : tensor<8x8xf32>
graft.parameter trainable @master : !square
// CHECK: @vector : tensor<8xf32>
// FP32: @vector : tensor<8xf32>
graft.parameter @vector : tensor<8xf32>

// CHECK-LABEL: @forward
func.func @forward(%tokens: !indices, %positions: tensor<?x1xi32>) -> tensor<f32> {
  %frozen = graft.read @frozen : !square
  %master = graft.read @master : !square
  %vector = graft.read @vector : tensor<8xf32>
  // CHECK: graft.embedding {{.*}} : (tensor<8x8xf32>, tensor<?xi32>) -> tensor<?x8xbf16>
  %0 = graft.embedding %master, %tokens : (!square, !indices) -> !x
  // CHECK-NEXT: %[[COPY:.*]] = graft.cast {{.*}} -> tensor<8x8xbf16>
  // CHECK-NEXT: graft.linear %{{.*}}, %[[COPY]] bias {{.*}} tensor<8xf32>) -> tensor<?x8xbf16>
  %1 = graft.linear %0, %master bias %vector : (!x, !square, tensor<8xf32>) -> !x

  // Angles stay fp32, or neighbouring positions would round together.
  // CHECK-NEXT: graft.cast {{.*}} -> tensor<?x1xf32>
  // CHECK-NEXT: graft.mul {{.*}} -> tensor<?x8xf32>
  // CHECK-NEXT: graft.unary cos {{.*}} -> tensor<?x8xf32>
  // CHECK-NEXT: graft.mul {{.*}} -> tensor<?x8xbf16>
  %2 = graft.cast %positions : (tensor<?x1xi32>) -> !column
  %3 = graft.mul %2, %vector : (!column, tensor<8xf32>) -> !x
  %4 = graft.unary cos %3 : (!x) -> !x
  %5 = graft.mul %1, %4 : (!x, !x) -> !x

  // CHECK-NEXT: graft.mean {{.*}} -> tensor<?x1xf32>
  // CHECK-NEXT: graft.unary rsqrt {{.*}} -> tensor<?x1xf32>
  // CHECK-NEXT: graft.mul {{.*}} -> tensor<?x8xf32>
  // CHECK-NEXT: %[[INPUT:.*]] = graft.cast {{.*}} -> tensor<?x8xbf16>
  // CHECK-NEXT: graft.linear %[[INPUT]]
  // CHECK-NEXT: graft.cross_entropy {{.*}} : (tensor<?x8xbf16>, tensor<?xi32>) -> tensor<f32>
  %6 = graft.mean %5 : (!x) -> !column
  %7 = graft.unary rsqrt %6 : (!column) -> !column
  %8 = graft.mul %4, %7 : (!x, !column) -> !x
  %9 = graft.linear %8, %frozen : (!x, !square) -> !x
  %loss = graft.cross_entropy %9, %tokens : (!x, !indices) -> tensor<f32>
  return %loss : tensor<f32>
}

// CHECK-LABEL: @looks_up_a_constant
// CHECK: graft.embedding {{.*}} -> tensor<?x8xf32>
// CHECK-NEXT: return
func.func @looks_up_a_constant(%positions: !indices) -> !x {
  %table = graft.constant dense<0.1> : !square
  %0 = graft.embedding %table, %positions : (!square, !indices) -> !x
  return %0 : !x
}

// CHECK-LABEL: @keeps_its_signature
// CHECK: %[[Y:.*]] = graft.cast {{.*}} -> tensor<?x8xf32>
// CHECK-NEXT: return %[[Y]]
func.func @keeps_its_signature(%x: !x) -> !x {
  %w = graft.read @frozen : !square
  %0 = graft.linear %x, %w : (!x, !square) -> !x
  return %0 : !x
}
