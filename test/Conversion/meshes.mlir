// RUN: graft-opt %s --split-input-file --graft-lower-to-linalg \
// RUN:   | mlir-opt --split-input-file --cse --canonicalize | FileCheck %s
// RUN: graft-opt %s --split-input-file --graft-lower-to-linalg --graft-shard-to-mpi \
// RUN:   | mlir-opt --split-input-file | FileCheck %s --check-prefix=MPI --implicit-check-not=shard.

// test/EndToEnd/test_lowered_training.py checks the numbers.

// CHECK: shard.grid @graft_mesh(shape = 2x3) {axes = ["dp_replica", "dp_shard"]}
// MPI: module attributes {dlti.map = #dlti.map<"MPI:Implementation" = "OpenMPI">}
module attributes {graft.mesh = #graft.mesh<dp_shard = 3, dp_replica = 2>} {
  graft.parameter @w : tensor<3x4xbf16> {gathered = tensor<7x4xbf16>, whole = tensor<7x4xbf16>}

  // CHECK-LABEL: func @a_gather_drops_its_padding(
  // CHECK-SAME: {graft.gathered_shape = array<i64: 7, 4>, graft.slot = "w"}
  // CHECK: %[[ALL:.*]] = shard.all_gather {{.*}} grid_axes = [1] {{.*}} -> tensor<9x4xbf16>
  // CHECK: tensor.extract_slice %[[ALL]][0, 0] [7, 4]
  // MPI-LABEL: func @a_gather_drops_its_padding(
  // MPI: arith.constant dense<[0, 0, 0, 3, 3, 3]>
  // MPI: call @graft_all_to_all_f32
  func.func @a_gather_drops_its_padding() -> tensor<7x4xbf16> {
    %0 = graft.read @w : tensor<3x4xbf16>
    %1 = graft.start all_gather over dp_shard %0 : tensor<3x4xbf16>
    %2 = graft.wait %1 : tensor<7x4xbf16>
    return %2 : tensor<7x4xbf16>
  }

  // Other ranks could need all three, and have them in the order of the starts.
  // CHECK-LABEL: func @no_collective_is_merged_or_dropped(
  // CHECK-SAME: -> (tensor<f32>, tensor<f32>, tensor<f32> {graft.unused})
  // CHECK: shard.all_reduce {{.*}} grid_axes = [0] {order = 0 : i64}
  // CHECK: shard.all_reduce {{.*}} grid_axes = [0, 1] {order = 1 : i64}
  // CHECK: shard.all_reduce {{.*}} grid_axes = [0, 1] {order = 2 : i64}
  // MPI-LABEL: func @no_collective_is_merged_or_dropped(
  // MPI: arith.constant dense<[0, 1, 2, 0, 1, 2]>
  func.func @no_collective_is_merged_or_dropped(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
    %0 = graft.start all_reduce over dp_replica %x : tensor<f32>
    %1 = graft.start all_reduce over dp %x, %x : tensor<f32>, tensor<f32>
    %2:2 = graft.wait %1 : tensor<f32>, tensor<f32>
    %3 = graft.wait %0 : tensor<f32>
    %4 = graft.unary neg %3 : (tensor<f32>) -> tensor<f32>
    return %2#0, %2#1 : tensor<f32>, tensor<f32>
  }

  // MPI: func private @graft_all_to_all_f32({{.*}} {
  // MPI: mpi.send
  // MPI: mpi.recv
}

// -----

!share = tensor<?x4xf32, #graft.sharding<tp tokens / 2>>
module attributes {graft.mesh = #graft.mesh<tp = 2>} {
  // CHECK-LABEL: module @tp0
  // CHECK-NEXT: shard.grid @graft_mesh(shape = 2) {axes = ["tp"]}
  module @tp0 attributes {graft.tp_index = 0 : i64} {
    // CHECK: func @a_share_does_not_tell_all_tokens(
    // CHECK-SAME: %[[ROWS:[^: ]*]]: tensor<?xi32> {graft.input = "rows"})
    // CHECK: tensor.dim %[[ROWS]]
    // CHECK: math.absf %{{.*}} : tensor<?x4xf32>
    // CHECK: shard.all_gather
    func.func @a_share_does_not_tell_all_tokens(%x: !share) -> tensor<?x4xf32> {
      %0 = graft.unary neg %x : (!share) -> !share
      %1 = math.absf %0 : !share
      %2 = graft.start all_gather over tp %1 : !share
      %3 = graft.wait %2 : tensor<?x4xf32>
      return %3 : tensor<?x4xf32>
    }
  }
  // CHECK-LABEL: module @tp1
  module @tp1 attributes {graft.tp_index = 1 : i64} {
    graft.parameter @w : tensor<3xf32>
        {whole = tensor<5xf32, #graft.sharding<tp dim 0 [0:1, 3:4] [1:3, 4:5]>>}
    // CHECK: {graft.intervals = array<i64: 1, 3, 4, 5>, graft.slot = "w", graft.split_dim = 0 : i64}
    func.func @a_part_says_where_it_lies() -> tensor<3xf32> {
      %0 = graft.read @w : tensor<3xf32>
      return %0 : tensor<3xf32>
    }
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<dp = 2, pp = 3>} {
  module @stage0 attributes {graft.stage = 0 : i64} {
    // CHECK-LABEL: func @only_some_stages(
    // CHECK-NOT: shard.all_reduce
    // CHECK: arith.constant dense<[0, 1, -1, -1, 0, 1]>
    // CHECK-COUNT-2: call @graft_all_to_all_f32
    // CHECK: func private @graft_all_to_all_f32(tensor<?x?xf32>, tensor<?xi32>) -> tensor<?x?xf32>{{$}}
    // MPI-LABEL: func @only_some_stages(
    // MPI: mpi.send
    func.func @only_some_stages(%x: tensor<5xf32>) -> tensor<5xf32> {
      %0 = graft.start all_reduce over pp %x {stages = array<i64: 0, 2>} : tensor<5xf32>
      %1 = graft.wait %0 : tensor<5xf32>
      return %1 : tensor<5xf32>
    }
  }
  module @stage1 attributes {graft.stage = 1 : i64} {}
  module @stage2 attributes {graft.stage = 2 : i64} {}
}
