// RUN: graft-opt %s --split-input-file --graft-lower-to-linalg --verify-diagnostics

func.func @dropout(%x: tensor<?x8xf32>, %rows: !graft.rows) -> tensor<?x8xf32> {
  // expected-error @+1 {{has dropout, which has no lowering to linalg; turn it off with --graft-disable-dropout}}
  %y = graft.dropout %x, %rows {probability = 0.5, site = 0} : (tensor<?x8xf32>, !graft.rows) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// -----

!x = tensor<?x1x4xf32>
func.func @dropout_in_attention(%x: !x, %rows: !graft.rows) -> !x {
  // expected-error @+1 {{has dropout}}
  %y, %lse = graft.attention %x, %x, %x, %rows {scale = 0.5, probability = 0.1} : (!x, !x, !x, !graft.rows) -> (!x, tensor<?x1xf32>)
  return %y : !x
}

// -----

func.func @selection(%x: tensor<?x8xf32>, %labels: tensor<?xi32>) {
  // expected-error @+1 {{'graft.select_tokens' op has no lowering to linalg; lower what --graft-train-pipeline=stop-after-autodiff gives}}
  %y = graft.select_tokens %x, %labels : (tensor<?x8xf32>, tensor<?xi32>)
      -> tensor<?x8xf32, #graft.extent<selected>>
  return
}

// -----

func.func @part_of_a_table(%table: tensor<4x8xf32>, %tokens: tensor<?xi32>) -> tensor<?x8xf32> {
  // expected-error @+1 {{works on a rank's part}}
  %y = graft.embedding %table, %tokens {first_index = 4, entries = 8} : (tensor<4x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// -----

func.func @tokens_from_nowhere(%x: tensor<f32>) -> tensor<?xf32> {
  // expected-error @+1 {{has tokens, but no argument of its function says how many}}
  %y = graft.broadcast %x : (tensor<f32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @recursion() {
  // expected-error @+1 {{'func.call' op cannot stay}}
  call @recursion() : () -> ()
  return
}

// -----

// expected-error @+1 {{must have a body of one block}}
func.func private @declaration(!graft.rows)

// -----

// expected-error @+1 {{which has no lowering to linalg}}
func.func @sharded(%x: tensor<4xf32, #graft.sharding<tp partial>>) {
  return
}
