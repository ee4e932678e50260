// RUN: graft-opt %s --graft-raise | FileCheck %s

!heads = tensor<?x4x8xf32>
!scores = tensor<?x4x16xf32>
!mask = tensor<?x16xf32>
!scalar = tensor<f32>

// CHECK-LABEL: @added_mask
// CHECK-NEXT: %[[Y:.*]], %{{.*}} = graft.attention %arg0, %arg1, %arg2, %arg3 {scale = 2.500000e-01 : f64}
// CHECK-NEXT: return %[[Y]]
func.func @added_mask(%q: !heads, %k: !heads, %v: !heads, %rows: !graft.rows) -> !heads {
  %four = graft.constant dense<4.0> : tensor<f32>
  %mask = graft.by_distance %rows {starts = array<i64: 0>, values = array<f32: 0xFF800000, 0.0>}
      : (!graft.rows) -> !mask
  %wide = graft.reshape %mask : (!mask) -> tensor<?x1x16xf32>
  %0 = graft.scores %q, %k, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.div %0, %four : (!scores, !scalar) -> !scores
  %2 = graft.add %1, %wide : (!scores, tensor<?x1x16xf32>) -> !scores
  %3 = graft.softmax %2 : (!scores) -> !scores
  %4 = graft.mix %3, %v, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %4 : !heads
}

// The term's factor joins the bias, and the values have a size of their own.
// CHECK-LABEL: @term_for_each_key
// CHECK: %[[HALF:.*]] = graft.constant dense<5.000000e-01>
// CHECK: %[[BIAS:.*]] = graft.mul %arg3, %[[HALF]]
// CHECK: graft.attention %arg0, %arg1, %arg2, %arg4 bias %[[BIAS]] {scale = 5.000000e-01 : f64}
// CHECK-SAME: -> (tensor<?x4x6xf32>, tensor<?x4xf32>)
func.func @term_for_each_key(%q: !heads, %k: !heads, %v: tensor<?x4x6xf32>, %b: tensor<?x4xf32>,
                             %rows: !graft.rows) -> tensor<?x4x6xf32> {
  %two = graft.constant dense<2.0> : tensor<f32>
  %mask = graft.by_distance %rows {starts = array<i64: 0>, values = array<f32: 0xFF800000, 0.0>}
      : (!graft.rows) -> !mask
  %wide = graft.reshape %mask : (!mask) -> tensor<?x1x16xf32>
  %term = graft.by_key %b, %rows : (tensor<?x4xf32>, !graft.rows) -> !scores
  %0 = graft.scores %q, %k, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %term, %0 : (!scores, !scores) -> !scores
  %2 = graft.div %1, %two : (!scores, !scalar) -> !scores
  %3 = graft.add %2, %wide : (!scores, tensor<?x1x16xf32>) -> !scores
  %4 = graft.softmax %3 : (!scores) -> !scores
  %5 = graft.mix %4, %v, %rows : (!scores, tensor<?x4x6xf32>, !graft.rows) -> tensor<?x4x6xf32>
  return %5 : tensor<?x4x6xf32>
}

// The query's factor joins the scale: 0.5 * (1 / 4) * 2.
// CHECK-LABEL: @window_cap_and_own_softmax
// CHECK-NEXT: %[[Y:.*]], %{{.*}} = graft.attention %arg0, %arg1, %arg2, %arg3
// CHECK-SAME: {scale = 2.500000e-01 : f64, softcap = 2.000000e+00 : f64, window = 5 : i64}
// CHECK-NEXT: return %[[Y]]
func.func @window_cap_and_own_softmax(%q: !heads, %k: !heads, %v: !heads, %rows: !graft.rows) -> !heads {
  %half = graft.constant dense<0.5> : tensor<f32>
  %two = graft.constant dense<2.0> : tensor<f32>
  %four = graft.constant dense<4.0> : tensor<f32>
  %masked = graft.constant dense<-1.0e9> : tensor<f32>
  %keep = graft.by_distance %rows {starts = array<i64: 0, 5>, values = array<f32: 0.0, 1.0, 0.0>}
      : (!graft.rows) -> !mask
  %wide = graft.reshape %keep : (!mask) -> tensor<?x1x16xf32>
  %scaled = graft.mul %q, %half : (!heads, !scalar) -> !heads
  %0 = graft.scores %scaled, %k, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.div %0, %four : (!scores, !scalar) -> !scores
  %2 = graft.unary tanh %1 : (!scores) -> !scores
  %3 = graft.mul %2, %two : (!scores, !scalar) -> !scores
  %4 = graft.select %wide, %3, %masked : (tensor<?x1x16xf32>, !scores, !scalar) -> !scores
  %5 = graft.max %4 : (!scores) -> tensor<?x4x1xf32>
  %6 = graft.sub %4, %5 : (!scores, tensor<?x4x1xf32>) -> !scores
  %7 = graft.unary exp %6 : (!scores) -> !scores
  %8 = graft.sum %7 : (!scores) -> tensor<?x4x1xf32>
  %9 = graft.div %7, %8 : (!scores, tensor<?x4x1xf32>) -> !scores
  %10 = graft.mix %9, %v, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %10 : !heads
}

!once = tensor<?x2x1x8xf32>
!twice = tensor<?x2x2x8xf32>

// CHECK-LABEL: @repeated_heads
// CHECK-NOT: graft.broadcast
// CHECK: graft.attention {{.*}} : (tensor<?x4x8xf32>, tensor<?x2x8xf32>, tensor<?x2x8xf32>, !graft.rows)
func.func @repeated_heads(%q: !heads, %k: !once, %v: !once, %rows: !graft.rows) -> !heads {
  %0 = graft.broadcast %k : (!once) -> !twice
  %1 = graft.broadcast %v : (!once) -> !twice
  %keys = graft.reshape %0 : (!twice) -> !heads
  %values = graft.reshape %1 : (!twice) -> !heads
  %y, %logsumexp = graft.attention %q, %keys, %values, %rows {scale = 0.5}
      : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x4xf32>)
  return %y : !heads
}

// Here query heads 0 and 2 share a key head, which attention cannot say.
// CHECK-LABEL: @tiled_heads
// CHECK: graft.attention {{.*}} : (tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x4x8xf32>, !graft.rows)
func.func @tiled_heads(%q: !heads, %k: tensor<?x1x2x8xf32>, %rows: !graft.rows) -> !heads {
  %0 = graft.broadcast %k : (tensor<?x1x2x8xf32>) -> !twice
  %keys = graft.reshape %0 : (!twice) -> !heads
  %y, %logsumexp = graft.attention %q, %keys, %keys, %rows {scale = 0.5}
      : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x4xf32>)
  return %y : !heads
}
