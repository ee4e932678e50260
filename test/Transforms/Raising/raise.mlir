// RUN: graft-opt %s --graft-raise | FileCheck %s

!x = tensor<?x8xf32>
!column = tensor<?x1xf32>
!vector = tensor<8xf32>
!scalar = tensor<f32>

// CHECK: graft.parameter @conv.weight : tensor<4x8xf32> {transposed}
graft.parameter @conv.weight : tensor<8x4xf32>
// CHECK: graft.parameter @shared.weight : tensor<8x4xf32>{{$}}
graft.parameter @shared.weight : tensor<8x4xf32>

// CHECK-LABEL: @conv1d
// CHECK-NEXT: %[[W:.*]] = graft.read @conv.weight : tensor<4x8xf32>
// CHECK-NEXT: %[[Y:.*]] = graft.linear %arg0, %[[W]] bias %arg1 {module = "conv"}
// CHECK-NEXT: return %[[Y]]
func.func @conv1d(%x: !x, %b: tensor<4xf32>) -> tensor<?x4xf32> {
  %w = graft.read @conv.weight : tensor<8x4xf32>
  %0 = graft.matmul %x, %w {module = "conv"} : (!x, tensor<8x4xf32>) -> tensor<?x4xf32>
  %1 = graft.add %b, %0 : (tensor<4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}

// CHECK-LABEL: @weight_with_another_use
// CHECK: graft.matmul
func.func @weight_with_another_use(%x: !x) -> (tensor<?x4xf32>, tensor<8x4xf32>) {
  %w = graft.read @shared.weight : tensor<8x4xf32>
  %0 = graft.matmul %x, %w {module = "shared"} : (!x, tensor<8x4xf32>) -> tensor<?x4xf32>
  return %0, %w : tensor<?x4xf32>, tensor<8x4xf32>
}

// CHECK-LABEL: @unbiased_product_is_used_too
// CHECK: graft.linear %arg0, %arg1 :
// CHECK: graft.add
func.func @unbiased_product_is_used_too(%x: !x, %w: tensor<8x8xf32>, %b: !vector) -> (!x, !x) {
  %0 = graft.linear %x, %w : (!x, tensor<8x8xf32>) -> !x
  %1 = graft.add %0, %b : (!x, !vector) -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: @rms_norm
// CHECK-NEXT: %[[Y:.*]] = graft.rms_norm %arg0 weight %arg1 {epsilon = 2.500000e-01 : f64}
// CHECK-NEXT: return %[[Y]]
func.func @rms_norm(%x: !x, %w: !vector) -> !x {
  %epsilon = graft.constant dense<0.25> : tensor<f32>
  %0 = graft.pow %x {exponent = 2.0} : (!x) -> !x
  %1 = graft.mean %0 : (!x) -> !column
  %2 = graft.add %1, %epsilon : (!column, !scalar) -> !column
  %3 = graft.unary rsqrt %2 : (!column) -> !column
  %4 = graft.mul %x, %3 : (!x, !column) -> !x
  %5 = graft.mul %w, %4 : (!vector, !x) -> !x
  return %5 : !x
}

// CHECK-LABEL: @norm_of_another_tensor
// CHECK-NOT: graft.rms_norm
func.func @norm_of_another_tensor(%x: !x, %y: !x) -> !x {
  %epsilon = graft.constant dense<0.25> : tensor<f32>
  %0 = graft.mul %y, %y : (!x, !x) -> !x
  %1 = graft.mean %0 : (!x) -> !column
  %2 = graft.add %1, %epsilon : (!column, !scalar) -> !column
  %3 = graft.unary rsqrt %2 : (!column) -> !column
  %4 = graft.mul %x, %3 : (!x, !column) -> !x
  return %4 : !x
}

// CHECK-LABEL: @norm_over_heads
// CHECK-NOT: graft.rms_norm
func.func @norm_over_heads(%x: tensor<?x2x4xf32>) -> tensor<?x2x4xf32> {
  %epsilon = graft.constant dense<0.25> : tensor<f32>
  %0 = graft.pow %x {exponent = 2.0} : (tensor<?x2x4xf32>) -> tensor<?x2x4xf32>
  %1 = graft.mean %0 : (tensor<?x2x4xf32>) -> tensor<?x1x4xf32>
  %2 = graft.add %1, %epsilon : (tensor<?x1x4xf32>, !scalar) -> tensor<?x1x4xf32>
  %3 = graft.unary rsqrt %2 : (tensor<?x1x4xf32>) -> tensor<?x1x4xf32>
  %4 = graft.mul %x, %3 : (tensor<?x2x4xf32>, tensor<?x1x4xf32>) -> tensor<?x2x4xf32>
  return %4 : tensor<?x2x4xf32>
}

// CHECK-LABEL: @swiglu
// CHECK-NEXT: %[[Y:.*]] = graft.gated silu %arg0, %arg1
// CHECK-NEXT: return %[[Y]]
func.func @swiglu(%gate: !x, %up: !x) -> !x {
  %0 = graft.unary sigmoid %gate : (!x) -> !x
  %1 = graft.mul %gate, %0 : (!x, !x) -> !x
  %2 = graft.mul %up, %1 : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL: @broadcast_gate
// CHECK-NOT: graft.gated
func.func @broadcast_gate(%gate: !column, %up: !x) -> !x {
  %0 = graft.unary silu %gate : (!column) -> !column
  %1 = graft.mul %0, %up : (!column, !x) -> !x
  return %1 : !x
}

// The second product has another factor in place of the half.
// CHECK-LABEL: @gelu_tanh
// CHECK: %[[Y:.*]] = graft.unary gelu_tanh %arg0
// CHECK-NOT: gelu_tanh
// CHECK: %[[OTHER:.*]] = graft.mul %{{.*}}, %{{.*}} : (tensor<?x8xf32>, tensor<?x8xf32>)
// CHECK: return %[[Y]], %[[OTHER]]
func.func @gelu_tanh(%x: !x) -> (!x, !x) {
  %half = graft.constant dense<0.5> : tensor<f32>
  %one = graft.constant dense<1.0> : tensor<f32>
  %cubic = graft.constant dense<0.044715> : tensor<f32>
  %root = graft.constant dense<0.7978845608> : tensor<f32>
  %0 = graft.mul %x, %half : (!x, !scalar) -> !x
  %1 = graft.pow %x {exponent = 3.0} : (!x) -> !x
  %2 = graft.mul %1, %cubic : (!x, !scalar) -> !x
  %3 = graft.add %x, %2 : (!x, !x) -> !x
  %4 = graft.mul %3, %root : (!x, !scalar) -> !x
  %5 = graft.unary tanh %4 : (!x) -> !x
  %6 = graft.add %5, %one : (!x, !scalar) -> !x
  %7 = graft.mul %0, %6 : (!x, !x) -> !x
  %8 = graft.mul %x, %root : (!x, !scalar) -> !x
  %9 = graft.mul %8, %6 : (!x, !x) -> !x
  return %7, %9 : !x, !x
}

// CHECK-LABEL: @rms_norm_by_division
// CHECK-NEXT: %[[Y:.*]] = graft.rms_norm %arg0 {epsilon = 2.500000e-01 : f64}
// CHECK-NEXT: return %[[Y]]
func.func @rms_norm_by_division(%x: !x) -> !x {
  %epsilon = graft.constant dense<0.25> : !scalar
  %0 = graft.mul %x, %x : (!x, !x) -> !x
  %1 = graft.mean %0 : (!x) -> !column
  %2 = graft.add %1, %epsilon : (!column, !scalar) -> !column
  %3 = graft.unary sqrt %2 : (!column) -> !column
  %4 = graft.div %x, %3 : (!x, !column) -> !x
  return %4 : !x
}

// CHECK-LABEL: @product_with_a_transpose
// CHECK-NEXT: %[[Y:.*]] = graft.linear %arg0, %arg1 :
// CHECK-NEXT: return %[[Y]]
func.func @product_with_a_transpose(%x: !x, %w: tensor<4x8xf32>) -> tensor<?x4xf32> {
  %0 = graft.transpose %w {permutation = array<i64: 1, 0>} : (tensor<4x8xf32>) -> tensor<8x4xf32>
  %1 = graft.matmul %x, %0 : (!x, tensor<8x4xf32>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}

!heads = tensor<?x4x8xf32>
!groups = tensor<?x2x2x8xf32>

// Only heads that repeat one after another are what grouped queries share.
// CHECK-LABEL: @repeated_heads
// CHECK: graft.attention {{.*}} : (tensor<?x4x8xf32>, tensor<?x2x8xf32>, tensor<?x2x8xf32>,
// CHECK: graft.attention {{.*}} : (tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x4x8xf32>,
func.func @repeated_heads(%q: !heads, %each: tensor<?x2x1x8xf32>, %all: tensor<?x1x2x8xf32>,
                          %rows: !graft.rows) -> (!heads, !heads) {
  %0 = graft.broadcast %each : (tensor<?x2x1x8xf32>) -> !groups
  %aabb = graft.reshape %0 : (!groups) -> !heads
  %1:2 = graft.attention %q, %aabb, %aabb, %rows {scale = 1.0}
      : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x4xf32>)
  %2 = graft.broadcast %all : (tensor<?x1x2x8xf32>) -> !groups
  %abab = graft.reshape %2 : (!groups) -> !heads
  %3:2 = graft.attention %q, %abab, %abab, %rows {scale = 1.0}
      : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x4xf32>)
  return %1#0, %3#0 : !heads, !heads
}
