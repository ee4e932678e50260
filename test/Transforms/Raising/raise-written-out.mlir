// Norms and activations as front ends without such ops write them.

// RUN: graft-opt %s --graft-raise | FileCheck %s

!x = tensor<?x8xf32>
!column = tensor<?x1xf32>
!vector = tensor<8xf32>
!scalar = tensor<f32>

// CHECK-LABEL: @layer_norm
// CHECK-NEXT: %[[Y:.*]] = graft.layer_norm %arg0 weight %arg1 bias %arg2 {epsilon = 2.500000e-01 : f64}
// CHECK-NEXT: return %[[Y]]
func.func @layer_norm(%x: !x, %w: !vector, %b: !vector) -> !x {
  %epsilon = graft.constant dense<0.25> : tensor<f32>
  %count = graft.constant dense<8.0> : tensor<f32>
  %sum = graft.sum %x : (!x) -> !column
  %mean = graft.div %sum, %count : (!column, !scalar) -> !column
  %centred = graft.sub %x, %mean : (!x, !column) -> !x
  %0 = graft.mul %centred, %centred : (!x, !x) -> !x
  %1 = graft.mean %0 : (!x) -> !column
  %2 = graft.add %1, %epsilon : (!column, !scalar) -> !column
  %3 = graft.unary sqrt %2 : (!column) -> !column
  %4 = graft.div %centred, %3 : (!x, !column) -> !x
  %5 = graft.mul %4, %w : (!x, !vector) -> !x
  %6 = graft.add %5, %b : (!x, !vector) -> !x
  return %6 : !x
}

// CHECK-LABEL: @unbiased_variance
// CHECK-NOT: _norm
// CHECK: return
func.func @unbiased_variance(%x: !x) -> !x {
  %epsilon = graft.constant dense<0.25> : tensor<f32>
  %count = graft.constant dense<7.0> : tensor<f32>
  %mean = graft.mean %x : (!x) -> !column
  %centred = graft.sub %x, %mean : (!x, !column) -> !x
  %0 = graft.mul %centred, %centred : (!x, !x) -> !x
  %1 = graft.sum %0 : (!x) -> !column
  %2 = graft.div %1, %count : (!column, !scalar) -> !column
  %3 = graft.add %2, %epsilon : (!column, !scalar) -> !column
  %4 = graft.unary sqrt %3 : (!column) -> !column
  %5 = graft.div %centred, %4 : (!x, !column) -> !x
  return %5 : !x
}

// CHECK-LABEL: @bias_before_the_weight
// CHECK-NEXT: %[[Y:.*]] = graft.layer_norm %arg0 bias %arg2 {
// CHECK-NEXT: graft.mul %[[Y]], %arg1
func.func @bias_before_the_weight(%x: !x, %w: !vector, %b: !vector) -> !x {
  %0 = graft.layer_norm %x {epsilon = 0.25} : (!x) -> !x
  %1 = graft.add %0, %b : (!x, !vector) -> !x
  %2 = graft.mul %1, %w : (!x, !vector) -> !x
  return %2 : !x
}

// CHECK-LABEL: @softplus
// CHECK-NEXT: %[[Y:.*]] = graft.unary softplus %arg0
// CHECK-NEXT: return %[[Y]]
func.func @softplus(%x: !x) -> !x {
  %0 = graft.unary exp %x : (!x) -> !x
  %1 = graft.unary log1p %0 : (!x) -> !x
  return %1 : !x
}

// CHECK-LABEL: @silu
// CHECK-NEXT: %[[Y:.*]] = graft.unary silu %arg0
// CHECK-NEXT: return %[[Y]]
func.func @silu(%x: !x) -> !x {
  %one = graft.constant dense<1.0> : tensor<f32>
  %0 = graft.unary neg %x : (!x) -> !x
  %1 = graft.unary exp %0 : (!x) -> !x
  %2 = graft.add %1, %one : (!x, !scalar) -> !x
  %3 = graft.div %one, %2 : (!scalar, !x) -> !x
  %4 = graft.mul %x, %3 : (!x, !x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @gelu
// CHECK-NEXT: %[[Y:.*]] = graft.unary gelu %arg0
// CHECK-NEXT: return %[[Y]]
func.func @gelu(%x: !x) -> !x {
  %one = graft.constant dense<1.0> : tensor<f32>
  %half = graft.constant dense<0.5> : tensor<f32>
  %root = graft.constant dense<1.41421354> : tensor<f32>
  %0 = graft.div %x, %root : (!x, !scalar) -> !x
  %1 = graft.unary erf %0 : (!x) -> !x
  %2 = graft.add %1, %one : (!x, !scalar) -> !x
  %3 = graft.mul %2, %half : (!x, !scalar) -> !x
  %4 = graft.mul %x, %3 : (!x, !x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @softmax_shifted_by_another_tensor
// CHECK: %[[SHIFTED:.*]] = graft.sub
// CHECK-NEXT: graft.softmax %[[SHIFTED]]
func.func @softmax_shifted_by_another_tensor(%x: !x, %y: !x) -> !x {
  %0 = graft.sub %x, %y : (!x, !x) -> !x
  %1 = graft.unary exp %0 : (!x) -> !x
  %2 = graft.sum %1 : (!x) -> !column
  %3 = graft.div %1, %2 : (!x, !column) -> !x
  return %3 : !x
}
