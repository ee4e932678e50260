// RUN: graft-opt %s --split-input-file --verify-diagnostics

func.func @other_channels(%x: tensor<?x8xf32>, %w: tensor<6x4xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{needs its weight to be 'tensor<8x4xf32>'}}
  %y = graft.causal_conv %x, %w, %rows
      : (tensor<?x8xf32>, tensor<6x4xf32>, !graft.rows) -> tensor<?x8xf32>
  return
}

// -----

func.func @too_many_taps(%x: tensor<?x8xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{can have at most 256 taps}}
  %w = graft.causal_conv_grad %x, %x, %rows
      : (tensor<?x8xf32>, tensor<?x8xf32>, !graft.rows) -> tensor<8x257xf32>
  return
}

// -----

!keys = tensor<?x2x4xf32>
!values = tensor<?x3x4xf32>
!gates = tensor<?x3xf32>
func.func @uneven_groups(%k: !keys, %v: !values, %g: !gates, %rows: !graft.rows) {
  // expected-error @+1 {{cannot share 2 key heads among 3 value heads}}
  %y = graft.linear_attention %k, %k, %v, %g, %g, %rows
      : (!keys, !keys, !values, !gates, !gates, !graft.rows) -> !values
  return
}

// -----

!heads = tensor<?x2x4xf32>
!gates = tensor<?x2xf32>
func.func @gradients_out_of_order(%x: !heads, %g: !gates, %rows: !graft.rows) {
  // expected-error @+1 {{names 'decay', which is unknown, repeated or out of order}}
  %y:2 = graft.linear_attention_grad %x, %x, %x, %x, %g, %g, %rows wrt ["beta", "decay"]
      : (!heads, !heads, !heads, !heads, !gates, !gates, !graft.rows) -> (!gates, !gates)
  return
}
