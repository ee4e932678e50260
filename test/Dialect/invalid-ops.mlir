// RUN: graft-opt %s --split-input-file --verify-diagnostics

func.func @token_dim_not_first(%x: tensor<8x?xf32>) {
  // expected-error @+1 {{at most a leading token dim}}
  %0 = graft.unary neg %x : (tensor<8x?xf32>) -> tensor<8x?xf32>
  return
}

// -----

func.func @empty_dim(%x: tensor<?x0xf32>) {
  // expected-error @+1 {{at most a leading token dim}}
  %0 = graft.unary neg %x : (tensor<?x0xf32>) -> tensor<?x0xf32>
  return
}

// -----

func.func @size_past_64_bits(%x: tensor<4294967296x4294967296xf32>) {
  // expected-error @+1 {{at most a leading token dim}}
  %0 = graft.unary neg %x : (tensor<4294967296x4294967296xf32>) -> tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @tokens_against_static_dim(%x: tensor<?x8xf32>, %y: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot broadcast}}
  %0 = graft.add %x, %y : (tensor<?x8xf32>, tensor<4x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @tokens_against_features(%x: tensor<?x8xf32>, %y: tensor<?xf32>) {
  // expected-error @+1 {{cannot broadcast}}
  %0 = graft.sub %x, %y : (tensor<?x8xf32>, tensor<?xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @wrong_result(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{needs its result to be 'tensor<?x8xf32>'}}
  %0 = graft.mul %x, %x : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @integer_operand(%x: tensor<?x8xf32>, %i: tensor<?xi32>) {
  // expected-error @+1 {{operand #1 must be}}
  %0 = graft.div %x, %i : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @infinite_exponent(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{that is finite}}
  %0 = graft.pow %x {exponent = 0x7FF0000000000000 : f64} : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @cast_drops_tokens(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{needs its result to be}}
  %0 = graft.cast %x : (tensor<?x8xf32>) -> tensor<4x8xbf16>
  return
}

// -----

func.func @unary_grad_shapes(%x: tensor<?x8xf32>, %y: tensor<4x8xf32>) {
  // expected-error @+1 {{needs its operands to be}}
  %0 = graft.unary_grad exp %x, %y : (tensor<?x8xf32>, tensor<4x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @gated_broadcast(%x: tensor<?x8xf32>, %y: tensor<?x1xf32>) {
  // expected-error @+1 {{needs its operands to be}}
  %0 = graft.gated silu %x, %y : (tensor<?x8xf32>, tensor<?x1xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @gated_grad_shapes(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{needs its result to be}}
  %0:2 = graft.gated_grad silu %x, %x, %x
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x8xf32>, tensor<?x4xf32>)
  return
}

// -----

func.func @certain_dropout(%x: tensor<?x8xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{in [0, 1)}}
  %0 = graft.dropout %x, %rows {probability = 1.0, site = 0}
      : (tensor<?x8xf32>, !graft.rows) -> tensor<?x8xf32>
  return
}

// -----

func.func @reshape_mixes_tokens(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{must keep the token dim and the number of elements}}
  %0 = graft.reshape %x : (tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @transpose_tokens(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{cannot move the token dim}}
  %0 = graft.transpose %x {permutation = array<i64: 1, 0>} : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @transpose_repeats(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{needs a permutation of 2 dims}}
  %0 = graft.transpose %x {permutation = array<i64: 0, 0>} : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @slice_tokens(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{cannot work along the token dim}}
  %0 = graft.slice %x {dim = 0, start = 1} : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @slice_past_end(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{from 5 in dim 1}}
  %0 = graft.slice %x {dim = 1, start = 5} : (tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @pad_missing_dim(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{has dim 2}}
  %0 = graft.pad %x {dim = 2, start = 0} : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @concat_too_short(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{fills only 16 of dim 1}}
  %0 = graft.concat %x, %x {dim = 1} : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x17xf32>
  return
}

// -----

func.func @concat_nothing() {
  // expected-error @+1 {{needs at least one input}}
  %0 = graft.concat {dim = 1} : () -> tensor<?x8xf32>
  return
}

// -----

func.func @broadcast_shrinks(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{to broadcast to}}
  %0 = graft.broadcast %x : (tensor<?x8xf32>) -> tensor<?x1xf32>
  return
}

// -----

func.func @sum_part_of_dim(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{to broadcast to}}
  %0 = graft.sum %x : (tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @mean_over_tokens(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{cannot average over the token dim}}
  %0 = graft.mean %x : (tensor<?x8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @linear_weight(%x: tensor<?x8xf32>, %w: tensor<8x4xf32>) {
  // expected-error @+1 {{needs its weight to be 'tensor<4x8xf32>'}}
  %0 = graft.linear %x, %w : (tensor<?x8xf32>, tensor<8x4xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @linear_bias(%x: tensor<?x8xf32>, %w: tensor<4x8xf32>, %b: tensor<8xf32>) {
  // expected-error @+1 {{needs its bias to be}}
  %0 = graft.linear %x, %w bias %b
      : (tensor<?x8xf32>, tensor<4x8xf32>, tensor<8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @linear_converts(%x: tensor<?x8xf32>, %w: tensor<4x8xf32>) {
  // expected-error @+1 {{same element type}}
  %0 = graft.linear %x, %w : (tensor<?x8xf32>, tensor<4x8xf32>) -> tensor<?x4xbf16>
  return
}

// -----

func.func @matmul_addend(%x: tensor<?x8xf32>, %w: tensor<8x4xf32>) {
  // expected-error @+1 {{needs its addend to be}}
  %0 = graft.matmul %x, %w plus %x
      : (tensor<?x8xf32>, tensor<8x4xf32>, tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @weight_grad_result(%x: tensor<?x8xf32>, %y: tensor<?x4xf32>) {
  // expected-error @+1 {{needs its result to be}}
  %0 = graft.weight_grad %x, %y : (tensor<?x8xf32>, tensor<?x4xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @embedding_padding(%w: tensor<4x8xf32>, %i: tensor<?xi32>) {
  // expected-error @+1 {{has padding index 4, but only 4 entries}}
  %0 = graft.embedding %w, %i {padding_index = 4}
      : (tensor<4x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @embedding_grad_width(%x: tensor<?x8xf32>, %i: tensor<?xi32>) {
  // expected-error @+1 {{needs its result to be}}
  %0 = graft.embedding_grad %x, %i : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<8x4xf32>
  return
}

// -----

func.func @norm_over_tokens(%x: tensor<?xf32>) {
  // expected-error @+1 {{cannot normalize over the token dim}}
  %0 = graft.rms_norm %x {epsilon = 0.0} : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @norm_bias(%x: tensor<?x8xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{needs its bias to be}}
  %0 = graft.layer_norm %x bias %b {epsilon = 0.0}
      : (tensor<?x8xf32>, tensor<4xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @norm_grad_weight(%x: tensor<?x8xf32>, %w: tensor<4xf32>) {
  // expected-error @+1 {{needs its weight to be}}
  %0 = graft.rms_norm_grad %x, %x weight %w {epsilon = 0.0}
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<4xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @norm_grad_addend(%x: tensor<?x8xf32>, %y: tensor<?x4xf32>) {
  // expected-error @+1 {{needs its addend to be}}
  %0 = graft.layer_norm_grad %x, %x plus %y {epsilon = 0.0}
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x4xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @table_width(%i: tensor<?xi32>, %f: tensor<4xf32>) {
  // expected-error @+1 {{needs its cos to be}}
  %0:2 = graft.rotary_table %i, %f {scale = 1.0}
      : (tensor<?xi32>, tensor<4xf32>) -> (tensor<?x8xf32>, tensor<?x8xf32>)
  return
}

// -----

func.func @rope_odd_head(%q: tensor<?x2x9xf32>, %t: tensor<?x4xf32>) {
  // expected-error @+1 {{needs an even head size, not 9}}
  %0 = graft.rope %q, %t, %t
      : (tensor<?x2x9xf32>, tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x2x9xf32>
  return
}

// -----

func.func @rope_past_the_head(%q: tensor<?x2x8xf32>, %t: tensor<?x3xf32>) {
  // expected-error @+1 {{tables}}
  %0 = graft.rope %q, %t, %t {start = 3}
      : (tensor<?x2x8xf32>, tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x2x8xf32>
  return
}

// -----

func.func @rope_without_a_pair(%q: tensor<?x2x8xf32>, %t: tensor<?x1xf32>) {
  // expected-error @+1 {{has no pair from 7 in a head of 8}}
  %0 = graft.rope %q, %t, %t {start = 7}
      : (tensor<?x2x8xf32>, tensor<?x1xf32>, tensor<?x1xf32>) -> tensor<?x2x8xf32>
  return
}

// -----

func.func @rope_narrow_table(%q: tensor<?x4x8xf32>, %t: tensor<?x4xbf16>) {
  // expected-error @+1 {{operand #1 must be}}
  %0 = graft.rope %q, %t, %t
      : (tensor<?x4x8xf32>, tensor<?x4xbf16>, tensor<?x4xbf16>) -> tensor<?x4x8xf32>
  return
}

// -----

func.func @uneven_groups(%q: tensor<?x4x8xf32>, %k: tensor<?x3x8xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{cannot share 3 key-value heads among 4 query heads}}
  %0:2 = graft.attention %q, %k, %k, %rows {scale = 1.0}
      : (tensor<?x4x8xf32>, tensor<?x3x8xf32>, tensor<?x3x8xf32>, !graft.rows) -> (tensor<?x4x8xf32>, tensor<?x4xf32>)
  return
}

// -----

func.func @bias_and_cap(%q: tensor<?x4x8xf32>, %b: tensor<?x4xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{cannot have both a bias and a softcap}}
  %0:2 = graft.attention %q, %q, %q, %rows bias %b {scale = 1.0, softcap = 2.0}
      : (tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x4x8xf32>, !graft.rows, tensor<?x4xf32>) -> (tensor<?x4x8xf32>, tensor<?x4xf32>)
  return
}

// -----

func.func @result_like_queries(%q: tensor<?x4x8xf32>, %v: tensor<?x4x6xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{needs its result to be 'tensor<?x4x6xf32>'}}
  %0:2 = graft.attention %q, %q, %v, %rows {scale = 1.0}
      : (tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x4x6xf32>, !graft.rows) -> (tensor<?x4x8xf32>, tensor<?x4xf32>)
  return
}

// -----

func.func @gradients_out_of_order(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %lse: tensor<?x4xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{names 'query', which is unknown, repeated or out of order}}
  %0:2 = graft.attention_grad %q, %q, %k, %k, %q, %lse, %rows wrt ["key", "query"] {scale = 1.0}
      : (tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x2x8xf32>, tensor<?x2x8xf32>, tensor<?x4x8xf32>, tensor<?x4xf32>, !graft.rows) -> (tensor<?x2x8xf32>, tensor<?x4x8xf32>)
  return
}

// -----

func.func @gradient_type(%q: tensor<?x4x8xf32>, %k: tensor<?x2x8xf32>, %lse: tensor<?x4xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{needs the gradient of 'key' to be}}
  %0 = graft.attention_grad %q, %q, %k, %k, %q, %lse, %rows wrt ["key"] {scale = 1.0}
      : (tensor<?x4x8xf32>, tensor<?x4x8xf32>, tensor<?x2x8xf32>, tensor<?x2x8xf32>, tensor<?x4x8xf32>, tensor<?x4xf32>, !graft.rows) -> tensor<?x4x8xf32>
  return
}

// -----

func.func @float_labels(%x: tensor<?x8xf32>, %l: tensor<?xf32>) {
  // expected-error @+1 {{operand #1 must be}}
  %0 = graft.cross_entropy %x, %l : (tensor<?x8xf32>, tensor<?xf32>) -> tensor<f32>
  return
}

// -----

func.func @loss_grad_result(%g: tensor<?xf32>, %x: tensor<?x8xf32>, %i: tensor<?xi32>) {
  // expected-error @+1 {{same type}}
  %0 = graft.cross_entropy_grad %g, %x, %i
      : (tensor<?xf32>, tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @gradient_of_absent_bias(%x: tensor<?x8xf32>, %w: tensor<4x8xf32>, %i: tensor<?xi32>) {
  // expected-error @+1 {{names 'bias'}}
  %0:3 = graft.linear_cross_entropy %x, %w, %i {chunk = 1, wrt = ["bias"]}
      : (tensor<?x8xf32>, tensor<4x8xf32>, tensor<?xi32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<4xf32>)
  return
}

// -----

func.func @unnamed_gradient(%x: tensor<?x8xf32>, %w: tensor<4x8xf32>, %i: tensor<?xi32>) {
  // expected-error @+1 {{names 0 gradients, but has 1}}
  %0:3 = graft.linear_cross_entropy %x, %w, %i {chunk = 1}
      : (tensor<?x8xf32>, tensor<4x8xf32>, tensor<?xi32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<?x8xf32>)
  return
}

// -----

func.func @nested_scales(%w: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a block that is a multiple of 8, and no nested scales}}
  %0 = graft.quantize %w : (tensor<4x8xf32>) -> tensor<4x8x!graft.quantized<nf4, block = 64, nested = 256>>
  return
}

// -----

func.func @other_shape(%w: tensor<4x8x!graft.quantized<fp8, block = 8>>) {
  // expected-error @+1 {{have same shape}}
  %0 = graft.dequantize %w : (tensor<4x8x!graft.quantized<fp8, block = 8>>) -> tensor<8x4xf32>
  return
}

// -----

func.func @max_over_tokens(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{cannot take the maximum over the token dim}}
  %0 = graft.max %x : (tensor<?x8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @softmax_over_tokens(%x: tensor<?xf32>) {
  // expected-error @+1 {{cannot work along the token dim}}
  %0 = graft.softmax %x : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @softmax_of_a_scalar(%x: tensor<f32>) {
  // expected-error @+1 {{has dim 0, which 'tensor<f32>' lacks}}
  %0 = graft.softmax %x : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @select_shapes(%c: tensor<?x1xf32>, %a: tensor<8xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{cannot broadcast 'tensor<?x8xf32>' with 'tensor<4xf32>'}}
  %0 = graft.select %c, %a, %b : (tensor<?x1xf32>, tensor<8xf32>, tensor<4xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @scores_heads(%q: tensor<?x3x4xf32>, %k: tensor<?x2x4xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{cannot share 2 key-value heads among 3 query heads}}
  %0 = graft.scores %q, %k, %rows
      : (tensor<?x3x4xf32>, tensor<?x2x4xf32>, !graft.rows) -> tensor<?x3x8xf32>
  return
}

// -----

func.func @mix_of_one_key(%p: tensor<?x2x1xf32>, %v: tensor<?x2x4xf32>, %rows: !graft.rows) {
  // expected-error @+1 {{needs a last dim of at least 2}}
  %0 = graft.mix %p, %v, %rows
      : (tensor<?x2x1xf32>, tensor<?x2x4xf32>, !graft.rows) -> tensor<?x2x4xf32>
  return
}

// -----

func.func @too_few_values(%rows: !graft.rows) {
  // expected-error @+1 {{needs 2 values for its starts, not 1}}
  %0 = graft.by_distance %rows {starts = array<i64: 0>, values = array<f32: 1.0>}
      : (!graft.rows) -> tensor<?x8xf32>
  return
}

// -----

func.func @repeated_start(%rows: !graft.rows) {
  // expected-error @+1 {{needs starts that ascend strictly}}
  %0 = graft.by_distance %rows {starts = array<i64: 3, 3>, values = array<f32: 0.0, 1.0, 0.0>}
      : (!graft.rows) -> tensor<?x8xf32>
  return
}

// -----

func.func @nan_mask(%rows: !graft.rows) {
  // expected-error @+1 {{cannot have a value that is NaN}}
  %0 = graft.by_distance %rows {starts = array<i64>, values = array<f32: 0x7FC00000>}
      : (!graft.rows) -> tensor<?x8xf32>
  return
}
