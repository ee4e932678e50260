// RUN: graft-opt %s --split-input-file --graft-autodiff --verify-diagnostics | FileCheck %s

// Nothing before the first trainable parameter gets a gradient, and the input of a frozen linear is
// not saved.

!x = tensor<?x8xf32>
!w = tensor<8x8xf32>
graft.parameter @frozen : !w
// CHECK: graft.state @w.gradient : tensor<8x8xf32> is gradient of @w
// CHECK-NOT: graft.state
graft.parameter trainable @w : !w
graft.parameter trainable @unused : !w

// CHECK-LABEL: func.func @forward
// CHECK:      %[[X:.*]] = graft.unary silu
// CHECK:      graft.linear
// CHECK:      %[[LOGITS:.*]] = graft.linear
// CHECK:      graft.cross_entropy
// CHECK:      graft.metric
// CHECK-NEXT: %[[LOSS:.*]] = graft.sum
// CHECK-NEXT: return %[[LOSS]], %[[LOGITS]], %arg1, %[[X]] :
// CHECK-LABEL: func.func @backward
// CHECK-NEXT: %[[DLOSSES:.*]] = graft.broadcast %arg0
// CHECK-NEXT: %[[DLOGITS:.*]] = graft.cross_entropy_grad %[[DLOSSES]], %arg1, %arg2
// CHECK-NEXT: %[[FROZEN:.*]] = graft.read @frozen
// CHECK-NEXT: %[[DY:.*]] = graft.matmul %[[DLOGITS]], %[[FROZEN]]
// CHECK-NEXT: %[[DW:.*]] = graft.weight_grad %[[DY]], %arg3
// CHECK-NEXT: graft.accumulate %[[DW]] into @w.gradient
// CHECK-NEXT: return
func.func @forward(%x: !x, %labels: tensor<?xi32>) -> tensor<f32> {
  %frozen = graft.read @frozen : !w
  %w = graft.read @w : !w
  %0 = graft.unary silu %x : (!x) -> !x
  %1 = graft.linear %0, %w : (!x, !w) -> !x
  %2 = graft.linear %1, %frozen : (!x, !w) -> !x
  %3 = graft.cross_entropy %2, %labels : (!x, tensor<?xi32>) -> tensor<f32>
  return %3 : tensor<f32>
}

// -----

// The fused loss forms its gradients at once. A tied weight accumulates each as it comes.

!w = tensor<50x8xf32>
graft.parameter trainable @tied : !w

// CHECK-LABEL: func.func @forward
// CHECK:      graft.linear_cross_entropy {{.*}} wrt = ["input", "weight"]
// CHECK-LABEL: func.func @backward
// CHECK-NEXT: %[[DX:.*]] = graft.mul %arg1, %arg0 {{.*}} -> tensor<?x8xbf16>
// CHECK-NEXT: %[[HEAD:.*]] = graft.mul %arg2, %arg0 {{.*}} -> tensor<50x8xf32>
// CHECK-NEXT: graft.accumulate %[[HEAD]] into @tied.gradient
// CHECK-NEXT: %[[TABLE:.*]] = graft.embedding_grad %[[DX]], %arg3 {padding_index = 0 : i64}
// CHECK-NEXT: graft.accumulate %[[TABLE]] into @tied.gradient
func.func @forward(%tokens: tensor<?xi32>) -> tensor<f32> {
  %w = graft.read @tied : !w
  %x = graft.embedding %w, %tokens {padding_index = 0} : (!w, tensor<?xi32>) -> tensor<?x8xbf16>
  %losses, %correct = graft.linear_cross_entropy %x, %w, %tokens {chunk = 4}
      : (tensor<?x8xbf16>, !w, tensor<?xi32>) -> (tensor<?xf32>, tensor<?xf32>)
  %loss = graft.sum %losses : (tensor<?xf32>) -> tensor<f32>
  return %loss : tensor<f32>
}

// -----

// Ops with several operands form only the gradients that are wanted. A broadcast is summed.

!h = tensor<?x2x4xf32>
!t = tensor<?x2xf32>
graft.parameter trainable @w : tensor<4xf32>

// CHECK-LABEL: func.func @backward
// CHECK-NEXT: %[[DY:.*]] = graft.broadcast %arg0
// CHECK-NEXT: %[[DROPPED:.*]] = graft.dropout %[[DY]], %{{.*}} {probability = 5.000000e-01 : f64, site = 9 : i64}
// CHECK-NEXT: %[[DUP:.*]] = graft.gated silu %{{.*}}, %[[DROPPED]]
// CHECK-NEXT: %[[DK:.*]] = graft.attention_grad %[[DUP]], {{.*}} wrt ["key"] {{.*}}window = 3
// CHECK-NEXT: %[[DNORM:.*]] = graft.rope inverse %[[DK]]
// CHECK-NEXT: %[[PLAIN:.*]] = graft.rms_norm %{{.*}} {epsilon
// CHECK-NEXT: %[[PRODUCT:.*]] = graft.mul %[[DNORM]], %[[PLAIN]]
// CHECK-NEXT: %[[DW:.*]] = graft.sum %[[PRODUCT]] : (tensor<?x2x4xf32>) -> tensor<4xf32>
// CHECK-NEXT: graft.accumulate %[[DW]] into @w.gradient
// CHECK-NEXT: return
func.func @forward(%x: !h, %table: !t, %rows: !graft.rows) -> tensor<f32> {
  %w = graft.read @w : tensor<4xf32>
  %0 = graft.rms_norm %x weight %w {epsilon = 0.5} : (!h, tensor<4xf32>) -> !h
  %1 = graft.rope %0, %table, %table : (!h, !t, !t) -> !h
  %2:2 = graft.attention %x, %1, %x, %rows {scale = 1.0, window = 3} : (!h, !h, !h, !graft.rows) -> (!h, !t)
  %3 = graft.gated silu %x, %2#0 : (!h, !h) -> !h
  %4 = graft.dropout %3, %rows {probability = 0.5, site = 9} : (!h, !graft.rows) -> !h
  %5 = graft.sum %4 : (!h) -> tensor<f32>
  return %5 : tensor<f32>
}

// -----

graft.parameter trainable @w : tensor<f32>
func.func @forward() -> tensor<f32> {
  %w = graft.read @w : tensor<f32>
  // expected-error @+1 {{'graft.clip_factor' op has no derivative rule, but a trainable parameter needs one}}
  %0 = graft.clip_factor %w {max_norm = 1.0}
  return %0 : tensor<f32>
}

// -----

!h = tensor<?x2x4xf32>
graft.parameter trainable @w : tensor<4xf32>
func.func @forward(%x: !h, %rows: !graft.rows) -> tensor<f32> {
  %w = graft.read @w : tensor<4xf32>
  %0 = graft.mul %x, %w : (!h, tensor<4xf32>) -> !h
  // expected-error @+1 {{has a derivative rule for its first result only}}
  %1:2 = graft.attention %0, %x, %x, %rows {scale = 1.0} : (!h, !h, !h, !graft.rows) -> (!h, tensor<?x2xf32>)
  %2 = graft.sum %1#1 : (tensor<?x2xf32>) -> tensor<f32>
  return %2 : tensor<f32>
}

// -----

graft.parameter @w : tensor<f32>
// expected-error @+1 {{the loss depends on no trainable parameter}}
func.func @forward() -> tensor<f32> {
  %w = graft.read @w : tensor<f32>
  return %w : tensor<f32>
}

// -----

// expected-error @+1 {{@forward must return one 'tensor<f32>', the loss}}
func.func @forward() {
  return
}

// -----

func.func @forward() -> tensor<f32> {
  // expected-error @+1 {{'func.call' op cannot be in a step, since it has no cost rule}}
  %0 = call @forward() : () -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

// expected-error @+1 {{@forward must have one block that returns}}
func.func private @forward() -> tensor<f32>
