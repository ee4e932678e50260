// RUN: graft-opt %s --graft-fuse-linear-cross-entropy=chunk=32 --verify-diagnostics | FileCheck %s
// RUN: %refused graft-opt %s --graft-fuse-linear-cross-entropy=chunk=0 2>&1 | FileCheck %s --check-prefix=CHUNK
// CHUNK: the chunk must be at least 1, not 0

!x = tensor<?x8xf32>
!w = tensor<50x8xf32>
!logits = tensor<?x50xf32>
!labels = tensor<?xi32>

// CHECK-LABEL: @forward
// CHECK-NEXT: %[[LOSSES:.*]], %[[CORRECT:.*]] = graft.linear_cross_entropy %arg0, %arg1, %arg3 bias %arg2 {chunk = 32 : i64, module = "head"}
// CHECK-NEXT: graft.sum %[[CORRECT]]
// CHECK-NEXT: graft.metric
// CHECK-NEXT: %[[LOSS:.*]] = graft.sum %[[LOSSES]]
// CHECK-NEXT: return %[[LOSS]]
func.func @forward(%x: !x, %w: !w, %b: tensor<50xf32>, %labels: !labels) -> tensor<f32> {
  %0 = graft.linear %x, %w {module = "head"} : (!x, !w) -> !logits
  %1 = graft.add %0, %b : (!logits, tensor<50xf32>) -> !logits
  %2 = graft.cross_entropy %1, %labels : (!logits, !labels) -> tensor<f32>
  return %2 : tensor<f32>
}

// CHECK-LABEL: @adapter
// CHECK-NEXT: graft.linear_cross_entropy %arg0, %arg1, %arg4 adapter %arg2, %arg3 {
// CHECK-NEXT: graft.sum
func.func @adapter(%x: !x, %w: !w, %u: tensor<?x2xf32>, %b: tensor<50x2xf32>, %labels: !labels) -> tensor<f32> {
  %0 = graft.linear %x, %w {module = "head"} : (!x, !w) -> !logits
  %1 = graft.linear %u, %b : (tensor<?x2xf32>, tensor<50x2xf32>) -> !logits
  %2 = graft.add %1, %0 : (!logits, !logits) -> !logits
  %3 = graft.cross_entropy %2, %labels : (!logits, !labels) -> tensor<f32>
  return %3 : tensor<f32>
}

// CHECK-LABEL: @soft_cap
// CHECK: graft.linear_cross_entropy %arg0, %arg1, %arg2 {chunk = 32 : i64, scale = -5.000000e-01 : f64, softcap = 4.000000e+00 : f64}
// CHECK-NEXT: graft.sum
func.func @soft_cap(%x: !x, %w: !w, %labels: !labels) -> tensor<f32> {
  %eight = graft.constant dense<8.0> : tensor<f32>
  %cap = graft.constant dense<-4.0> : tensor<f32>
  %0 = graft.linear %x, %w : (!x, !w) -> !logits
  %1 = graft.div %0, %eight : (!logits, tensor<f32>) -> !logits
  %2 = graft.unary tanh %1 : (!logits) -> !logits
  %3 = graft.mul %cap, %2 : (tensor<f32>, !logits) -> !logits
  %4 = graft.cross_entropy %3, %labels : (!logits, !labels) -> tensor<f32>
  return %4 : tensor<f32>
}

// CHECK-LABEL: @bias_after_scale
// CHECK: %[[HALF:.*]] = graft.constant dense<5.000000e-01>
// CHECK: %[[BIAS:.*]] = graft.mul %arg2, %[[HALF]]
// CHECK: graft.linear_cross_entropy %arg0, %arg1, %arg3 bias %[[BIAS]] {chunk = 32 : i64, scale = 2.000000e+00 : f64}
func.func @bias_after_scale(%x: !x, %w: !w, %b: tensor<50xf32>, %labels: !labels) -> tensor<f32> {
  %two = graft.constant dense<2.0> : tensor<f32>
  %0 = graft.linear %x, %w : (!x, !w) -> !logits
  %1 = graft.mul %0, %two : (!logits, tensor<f32>) -> !logits
  %2 = graft.add %1, %b : (!logits, tensor<50xf32>) -> !logits
  %3 = graft.cross_entropy %2, %labels : (!logits, !labels) -> tensor<f32>
  return %3 : tensor<f32>
}

// CHECK-NOT: linear_cross_entropy

func.func @addend(%x: !x, %w: !w, %y: !logits, %labels: !labels) -> tensor<f32> {
  %0 = graft.linear %x, %w plus %y : (!x, !w, !logits) -> !logits
  // expected-warning @+1 {{the logits have a term that is no adapter's}}
  %1 = graft.cross_entropy %0, %labels : (!logits, !labels) -> tensor<f32>
  return %1 : tensor<f32>
}

func.func @activation(%x: !x, %w: !w, %labels: !labels) -> tensor<f32> {
  %0 = graft.linear %x, %w : (!x, !w) -> !logits
  %1 = graft.unary relu %0 : (!logits) -> !logits
  // expected-warning @+1 {{the logits come from 'graft.unary'}}
  %2 = graft.cross_entropy %1, %labels : (!logits, !labels) -> tensor<f32>
  return %2 : tensor<f32>
}

func.func @zero_factor(%x: !x, %w: !w, %labels: !labels) -> tensor<f32> {
  %zero = graft.constant dense<0.0> : tensor<f32>
  %0 = graft.linear %x, %w : (!x, !w) -> !logits
  %1 = graft.mul %0, %zero : (!logits, tensor<f32>) -> !logits
  // expected-warning @+1 {{a factor that is zero or not finite}}
  %2 = graft.cross_entropy %1, %labels : (!logits, !labels) -> tensor<f32>
  return %2 : tensor<f32>
}

func.func @logits_returned(%x: !x, %w: !w, %labels: !labels) -> (tensor<f32>, !logits) {
  %0 = graft.linear %x, %w : (!x, !w) -> !logits
  // expected-warning @+1 {{the logits have another use}}
  %1 = graft.cross_entropy %0, %labels : (!logits, !labels) -> tensor<f32>
  return %1, %0 : tensor<f32>, !logits
}
