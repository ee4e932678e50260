// RUN: graft-opt %s --split-input-file --verify-diagnostics

func.func @terms(%x: tensor<?x4xf32>, %w: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a term for each result, and an input and a weight for each}}
  %0 = graft.joint_matmul(%x) by(%w) {terms = array<i64: 2>, scales = [1.0]} : (tensor<?x4xf32>, tensor<4x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @weight(%x: tensor<?x4xf32>, %w: tensor<4x8xf32>) {
  // expected-error @+1 {{needs weight 0 to be 'tensor<8x4xf32>'}}
  %0 = graft.joint_matmul(%x) by(%w) {transposed, terms = array<i64: 1>, scales = [1.0]} : (tensor<?x4xf32>, tensor<4x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @owner(%x: tensor<?x4xf32>, %w: tensor<4x4xf32>) {
  // expected-error @+1 {{needs the result of each bias and addend, in order}}
  %0 = graft.joint_matmul(%x) by(%w) plus(%x) {terms = array<i64: 1>, scales = [1.0], added = array<i64: 1>} : (tensor<?x4xf32>, tensor<4x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return
}
