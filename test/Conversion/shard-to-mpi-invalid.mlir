// RUN: graft-opt %s --split-input-file --graft-shard-to-mpi --verify-diagnostics

shard.grid @grid(shape = 2)
func.func @another_dim(%x: tensor<2x2xf32>) -> tensor<2x4xf32> {
  // expected-error @+1 {{is not in a form that --graft-lower-to-linalg gives}}
  %0 = shard.all_gather %x on @grid grid_axes = [0] gather_axis = 1 : tensor<2x2xf32> -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// -----

shard.grid @grid(shape = 2)
func.func @another_reduction(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{is not in a form}}
  %0 = shard.all_reduce %x on @grid grid_axes = [0] reduction = max : tensor<2xf32> -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

module attributes {graft.mesh = #graft.mesh<dp = 2>} {
  func.func @too_early(%x: tensor<2xf32>) -> tensor<2xf32> {
    // expected-error @+1 {{run --graft-lower-to-linalg first}}
    %0 = graft.start all_reduce over dp %x : tensor<2xf32>
    %1 = graft.wait %0 : tensor<2xf32>
    return %1 : tensor<2xf32>
  }
}
