// RUN: graft-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{this column is listed twice}}
module attributes {graft.objective = #graft.objective<[tokens, tokens] per tokens>} {}

// -----

// expected-error @+1 {{expected one of: supervised_tokens, tokens, sequences}}
module attributes {graft.objective = #graft.objective<[tokens] per pairs>} {}

// -----

func.func @reserved(%x: tensor<f32>) {
  // expected-error @+1 {{cannot be named 'eval_loss', which the log uses itself}}
  graft.metric "eval_loss" %x per tokens : tensor<f32>
  return
}

// -----

func.func @summed(%x: tensor<?x8xf32>, %labels: tensor<?xi32>) {
  // expected-error @+1 {{gives a sum, so it cannot say which tokens are correct}}
  %0:2 = graft.cross_entropy %x, %labels
      : (tensor<?x8xf32>, tensor<?xi32>) -> (tensor<f32>, tensor<?xf32>)
  return
}
