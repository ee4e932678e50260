// RUN: graft-opt %s --split-input-file --graft-raise --verify-diagnostics

!heads = tensor<?x1x8xf32>
!scores = tensor<?x1x16xf32>
func.func @sees_the_next_token(%x: !heads, %rows: !graft.rows) -> !heads {
  %mask = graft.by_distance %rows {starts = array<i64: -1>, values = array<f32: -1.0e9, 0.0>}
      : (!graft.rows) -> tensor<?x16xf32>
  %wide = graft.reshape %mask : (tensor<?x16xf32>) -> !scores
  %0 = graft.scores %x, %x, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %0, %wide : (!scores, !scores) -> !scores
  %2 = graft.softmax %1 : (!scores) -> !scores
  // expected-error @+1 {{it is not causal: a token sees later ones}}
  %y = graft.mix %2, %x, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %y : !heads
}

// -----

!heads = tensor<?x1x8xf32>
!scores = tensor<?x1x16xf32>
func.func @weak_mask(%x: !heads, %rows: !graft.rows) -> !heads {
  %mask = graft.by_distance %rows {starts = array<i64: 0>, values = array<f32: -100.0, 0.0>}
      : (!graft.rows) -> tensor<?x16xf32>
  %wide = graft.reshape %mask : (tensor<?x16xf32>) -> !scores
  %0 = graft.scores %x, %x, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %0, %wide : (!scores, !scores) -> !scores
  %2 = graft.softmax %1 : (!scores) -> !scores
  // expected-error @+1 {{it is not causal}}
  %y = graft.mix %2, %x, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %y : !heads
}

// -----

!heads = tensor<?x1x8xf32>
!scores = tensor<?x1x16xf32>
func.func @hides_itself(%x: !heads, %rows: !graft.rows) -> !heads {
  %mask = graft.by_distance %rows {starts = array<i64: 1>, values = array<f32: -1.0e9, 0.0>}
      : (!graft.rows) -> tensor<?x16xf32>
  %wide = graft.reshape %mask : (tensor<?x16xf32>) -> !scores
  %0 = graft.scores %x, %x, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %0, %wide : (!scores, !scores) -> !scores
  %2 = graft.softmax %1 : (!scores) -> !scores
  // expected-error @+1 {{a token does not see itself}}
  %y = graft.mix %2, %x, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %y : !heads
}

// -----

!heads = tensor<?x1x8xf32>
!scores = tensor<?x1x16xf32>
func.func @bias(%x: !heads, %rows: !graft.rows) -> !heads {
  %mask = graft.by_distance %rows {starts = array<i64: 0, 2>, values = array<f32: -1.0e9, 0.0, -1.0>}
      : (!graft.rows) -> tensor<?x16xf32>
  %wide = graft.reshape %mask : (tensor<?x16xf32>) -> !scores
  %0 = graft.scores %x, %x, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %0, %wide : (!scores, !scores) -> !scores
  %2 = graft.softmax %1 : (!scores) -> !scores
  // expected-error @+1 {{its scores change with the distance, other than by a window}}
  %y = graft.mix %2, %x, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %y : !heads
}

// -----

!heads = tensor<?x1x8xf32>
!scores = tensor<?x1x16xf32>
func.func @gap(%x: !heads, %rows: !graft.rows) -> !heads {
  %mask = graft.by_distance %rows {starts = array<i64: 0, 2, 4>, values = array<f32: -1.0e9, 0.0, -1.0e9, 0.0>}
      : (!graft.rows) -> tensor<?x16xf32>
  %wide = graft.reshape %mask : (tensor<?x16xf32>) -> !scores
  %0 = graft.scores %x, %x, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %0, %wide : (!scores, !scores) -> !scores
  %2 = graft.softmax %1 : (!scores) -> !scores
  // expected-error @+1 {{its scores change with the distance, other than by a window}}
  %y = graft.mix %2, %x, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %y : !heads
}

// -----

!heads = tensor<?x1x8xf32>
!scores = tensor<?x1x16xf32>
func.func @no_softmax(%x: !heads, %rows: !graft.rows) -> !heads {
  %mask = graft.by_distance %rows {starts = array<i64: 0>, values = array<f32: -1.0e9, 0.0>}
      : (!graft.rows) -> tensor<?x16xf32>
  %wide = graft.reshape %mask : (tensor<?x16xf32>) -> !scores
  %0 = graft.scores %x, %x, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %0, %wide : (!scores, !scores) -> !scores
  %2 = graft.unary relu %1 : (!scores) -> !scores
  // expected-error @+1 {{its weights are not a softmax over the keys}}
  %y = graft.mix %2, %x, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %y : !heads
}

// -----

!heads = tensor<?x1x8xf32>
!scores = tensor<?x1x16xf32>
func.func @cap_after_the_mask(%x: !heads, %rows: !graft.rows) -> !heads {
  %mask = graft.by_distance %rows {starts = array<i64: 0>, values = array<f32: -1.0e9, 0.0>}
      : (!graft.rows) -> tensor<?x16xf32>
  %wide = graft.reshape %mask : (tensor<?x16xf32>) -> !scores
  %0 = graft.scores %x, %x, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %0, %wide : (!scores, !scores) -> !scores
  %capped = graft.unary tanh %1 : (!scores) -> !scores
  %2 = graft.softmax %capped : (!scores) -> !scores
  // expected-error @+1 {{its scores go through graft.unary}}
  %y = graft.mix %2, %x, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %y : !heads
}

// -----

func.func @returned_scores(%x: tensor<?x1x8xf32>, %rows: !graft.rows) -> tensor<?x1x16xf32> {
  // expected-error @+1 {{its scores or its mask serve more than to weigh its values}}
  %0 = graft.scores %x, %x, %rows
      : (tensor<?x1x8xf32>, tensor<?x1x8xf32>, !graft.rows) -> tensor<?x1x16xf32>
  return %0 : tensor<?x1x16xf32>
}

// -----

!heads = tensor<?x1x8xf32>
!scores = tensor<?x1x16xf32>
func.func @clamped_then_scaled(%x: !heads, %rows: !graft.rows) -> !heads {
  %mask = graft.by_distance %rows {starts = array<i64: 0>, values = array<f32: -1.0e9, 0.0>}
      : (!graft.rows) -> tensor<?x16xf32>
  %wide = graft.reshape %mask : (tensor<?x16xf32>) -> !scores
  %0 = graft.scores %x, %x, %rows : (!heads, !heads, !graft.rows) -> !scores
  %1 = graft.add %0, %wide : (!scores, !scores) -> !scores
  %small = graft.constant dense<1.0e-4> : tensor<f32>
  %finite = graft.clamp %1 {lower = -1.0e4} : (!scores) -> !scores
  %scaled = graft.mul %finite, %small : (!scores, tensor<f32>) -> !scores
  %2 = graft.softmax %scaled : (!scores) -> !scores
  // expected-error @+1 {{it is not causal: a token sees later ones}}
  %y = graft.mix %2, %x, %rows : (!scores, !heads, !graft.rows) -> !heads
  return %y : !heads
}
