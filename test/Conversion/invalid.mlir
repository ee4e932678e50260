// RUN: graft-opt %s --split-input-file --graft-lower-to-linalg --verify-diagnostics \
// RUN:   --allow-unregistered-dialect

// expected-error @+1 {{the module has no ranks yet; run --graft-localize}}
module attributes {graft.mesh = #graft.mesh<tp = 2>} {}

// -----

func.func @reshard(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'graft.reshard' op has no lowering to linalg; run --graft-localize first}}
  %y = graft.reshard %x : (tensor<?x8xf32>) -> tensor<?x8xf32, #graft.sharding<tp partial>>
  return
}

// -----

// expected-error @+1 {{but the mesh has tp = 1}}
func.func @share_without_a_mesh(%x: tensor<?xf32, #graft.sharding<tp tokens / 2>>) {
  return
}

// -----

func.func @part_of_a_head(%x: tensor<?x8xf32>, %w: tensor<4x8xf32>, %labels: tensor<?xi32>) {
  // expected-error @+1 {{needs other ranks along tp, but the mesh has none}}
  %0:2 = graft.linear_cross_entropy %x, %w, %labels {chunk = 2, first_index = 4, entries = 8}
      : (tensor<?x8xf32>, tensor<4x8xf32>, tensor<?xi32>) -> (tensor<?xf32>, tensor<?xf32>)
  return
}

// -----

!share = tensor<?x1x4xf32, #graft.sharding<tp tokens / 2>>
module attributes {graft.mesh = #graft.mesh<tp = 2>} {
  module attributes {graft.tp_index = 0 : i64} {
    func.func @attention_on_a_share(%x: !share, %rows: !graft.rows) {
      // expected-error @+1 {{mixes all tokens with a share of them}}
      %y, %lse = graft.attention %x, %x, %x, %rows {scale = 0.5}
          : (!share, !share, !share, !graft.rows) -> (!share, tensor<?x1xf32, #graft.sharding<tp tokens / 2>>)
      return
    }
  }
  module attributes {graft.tp_index = 1 : i64} {}
}

// -----

module attributes {graft.mesh = #graft.mesh<pp = 2>} {
  module attributes {graft.stage = 0 : i64} {
    func.func @gather_among_stages(%x: tensor<2xf32>) {
      // expected-error @+1 {{has stages, with which only an all_reduce can be lowered}}
      %0 = graft.start all_gather over pp %x {stages = array<i64: 0, 1>} : tensor<2xf32>
      %1 = graft.wait %0 : tensor<4xf32>
      return
    }
  }
  module attributes {graft.stage = 1 : i64} {}
}

// -----

func.func @foreign_op_on_rows(%rows: !graft.rows) {
  // expected-error @+1 {{'other.mix' op has no lowering to linalg, and cannot stay: it uses '!graft.rows'}}
  "other.mix"(%rows) : (!graft.rows) -> ()
  return
}

// -----

!packed = tensor<4x64x!graft.quantized<nf4, block = 64>>
func.func @foreign_op_on_a_packed_weight(%w: !packed) {
  // expected-error @+1 {{lower it before --graft-lower-to-linalg}}
  "other.matmul"(%w) : (!packed) -> ()
  return
}

// -----

func.func @recursion() {
  // expected-error @+1 {{'func.call' op has no lowering to linalg, and cannot stay}}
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
