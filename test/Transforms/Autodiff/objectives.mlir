// RUN: graft-opt %s --split-input-file --graft-autodiff | FileCheck %s

// Weights that are known beforehand go into the head, which then runs once.

!w = tensor<50x8xf32>
!t = tensor<?xf32>
graft.parameter trainable @table : !w
graft.parameter trainable @head : !w

// CHECK-LABEL: func.func @forward
// CHECK:       graft.linear_cross_entropy {{.*}} weighted %arg1 {{.*}} wrt = ["input", "weight"]
// CHECK-LABEL: func.func @backward
// CHECK-NEXT:  graft.mul %arg1, %arg0
// CHECK-NOT:   graft.linear_cross_entropy
func.func @forward(%tokens: tensor<?xi32>, %weights: !t) -> tensor<f32> {
  %table = graft.read @table : !w
  %head = graft.read @head : !w
  %x = graft.embedding %table, %tokens : (!w, tensor<?xi32>) -> tensor<?x8xf32>
  %losses, %correct = graft.linear_cross_entropy %x, %head, %tokens {chunk = 4}
      : (tensor<?x8xf32>, !w, tensor<?xi32>) -> (!t, !t)
  %terms = graft.mul %weights, %losses : (!t, !t) -> !t
  %loss = graft.sum %terms : (!t) -> tensor<f32>
  return %loss : tensor<f32>
}

// -----

// A frozen head forms its input's gradient at once, and each token's is scaled later.

!w = tensor<50x8xf32>
!t = tensor<?xf32>
graft.parameter trainable @table : !w
graft.parameter @head : !w

// CHECK-LABEL: func.func @forward
// CHECK:       graft.linear_cross_entropy {{.*}} wrt = ["input"]
// CHECK-LABEL: func.func @backward
// CHECK:       %[[SLOPES:.*]] = graft.unary_grad tanh
// CHECK-NEXT:  %[[COLUMN:.*]] = graft.reshape %[[SLOPES]] {{.*}} -> tensor<?x1xf32>
// CHECK-NEXT:  graft.mul %arg{{[0-9]}}, %[[COLUMN]]
// CHECK-NOT:   graft.linear_cross_entropy
func.func @forward(%tokens: tensor<?xi32>, %weights: !t) -> tensor<f32> {
  %table = graft.read @table : !w
  %head = graft.read @head : !w
  %x = graft.embedding %table, %tokens : (!w, tensor<?xi32>) -> tensor<?x8xf32>
  %losses, %correct = graft.linear_cross_entropy %x, %head, %tokens {chunk = 4}
      : (tensor<?x8xf32>, !w, tensor<?xi32>) -> (!t, !t)
  %terms = graft.unary tanh %losses : (!t) -> !t
  %loss = graft.sum %terms : (!t) -> tensor<f32>
  return %loss : tensor<f32>
}

// -----

// A trained head computes its logits again, once the weights are known.

!w = tensor<50x8xf32>
!t = tensor<?xf32>
graft.parameter trainable @table : !w
graft.parameter trainable @head : !w

// CHECK-LABEL: func.func @forward
// CHECK:       graft.linear_cross_entropy {{.*}} {chunk = 4 : i64}
// CHECK-LABEL: func.func @backward
// CHECK:       %[[SLOPES:.*]] = graft.unary_grad tanh
// CHECK:       graft.linear_cross_entropy {{.*}} weighted %[[SLOPES]] {{.*}} wrt = ["input", "weight"]
func.func @forward(%tokens: tensor<?xi32>, %weights: !t) -> tensor<f32> {
  %table = graft.read @table : !w
  %head = graft.read @head : !w
  %x = graft.embedding %table, %tokens : (!w, tensor<?xi32>) -> tensor<?x8xf32>
  %losses, %correct = graft.linear_cross_entropy %x, %head, %tokens {chunk = 4}
      : (tensor<?x8xf32>, !w, tensor<?xi32>) -> (!t, !t)
  %terms = graft.unary tanh %losses : (!t) -> !t
  %loss = graft.sum %terms : (!t) -> tensor<f32>
  return %loss : tensor<f32>
}
