// RUN: graft-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{dp must be from 1 to 4096, not 0}}
module attributes {graft.mesh = #graft.mesh<dp = 0>} {}

// -----

// expected-error @+1 {{must be a #graft.mesh on a module}}
module attributes {graft.mesh = 2} {}

// -----

// expected-error @+1 {{expected a number from 5 to}}
graft.parameter @w : tensor<8xf32, #graft.sharding<tp dim 0 [4:2] [2:8]>>

// -----

// expected-error @+1 {{failed to satisfy constraint}}
graft.parameter @uncovered : tensor<8xf32, #graft.sharding<tp dim 0 [0:2] [4:8]>>

// -----

// expected-error @+1 {{failed to satisfy constraint}}
graft.parameter @no_tokens : tensor<8xf32, #graft.sharding<tp tokens / 2>>

// -----

func.func @f(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{must take all tokens, and give a share of them}}
  %0 = graft.shard_tokens %x : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{needs at least two ranks along dp}}
  %0 = graft.start all_reduce over dp %x : tensor<8xf32>
  %1 = graft.wait %0 : tensor<8xf32>
  return
}

// -----

module attributes {graft.mesh = #graft.mesh<dp = 2>} {
  func.func @f(%x: tensor<8xf32>) {
    // expected-error @+1 {{needs exactly one wait, in its block}}
    %0 = graft.start all_reduce over dp %x : tensor<8xf32>
    return
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<pp = 3>} {
  func.func @f(%x: tensor<8xf32>) {
    // expected-error @+1 {{needs ascending stages below 3}}
    %0 = graft.start all_reduce over pp %x {stages = array<i64: 0, 3>} : tensor<8xf32>
    %1 = graft.wait %0 : tensor<8xf32>
    return
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<dp = 2>} {
  func.func @f(%x: tensor<4xf32>) {
    %0 = graft.start all_gather over dp %x : tensor<4xf32>
    // expected-error @+1 {{cannot get 'tensor<9xf32>' from 'tensor<4xf32>' by all_gather among 2 ranks}}
    %1 = graft.wait %0 : tensor<9xf32>
    return
  }
}

// -----

!kv = tensor<?x1x2xf32>
!q = tensor<?x2x2xf32>
func.func @f(%q: !q, %k: !kv, %rows: !graft.rows) {
  // Heads 1 and 2 are in different groups.
  // expected-error @+1 {{cannot share 1 key-value heads among 2 query heads}}
  %0:2 = graft.attention %q, %k, %k, %rows {scale = 1.0, first_head = 1, group = 2}
      : (!q, !kv, !kv, !graft.rows) -> (!q, tensor<?x2xf32>)
  return
}

// -----

func.func @f(%table: tensor<6x2xf32>, %tokens: tensor<?xi32>) {
  // expected-error @+1 {{has 6 rows from 5 of a table of only 10 entries}}
  %0 = graft.embedding %table, %tokens {first_index = 5, entries = 10}
      : (tensor<6x2xf32>, tensor<?xi32>) -> tensor<?x2xf32>
  return
}

// -----

module attributes {graft.mesh = #graft.mesh<tp = 2, dp = 2>} {
  func.func @f(%x: tensor<8xf32>) {
    // expected-error @+1 {{'tp*dp' is not an axis of the mesh}}
    %0 = graft.start all_reduce over tp*dp %x : tensor<8xf32>
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<pp = 2, dp = 2>} {
  func.func @f(%x: tensor<8xf32>) {
    // expected-error @+1 {{can have stages only if its axis includes pp}}
    %0 = graft.start all_reduce over dp %x {stages = array<i64: 0, 1>} : tensor<8xf32>
    %1 = graft.wait %0 : tensor<8xf32>
    return
  }
}

// -----

// expected-error @+1 {{'dp_replica' is not an axis of the mesh, or is repeated}}
module attributes {graft.mesh = #graft.mesh<dp = 4, dp_replica = 3>} {}

// -----

!share = tensor<?x4xf32, #graft.sharding<tp tokens / 2>>
module attributes {graft.mesh = #graft.mesh<tp = 2>} {
  func.func @all_to_all_of_another_width(%a: !share) {
    %transfer = graft.start all_to_all over tp %a, %a : !share, !share
    // expected-error @+1 {{of which its own fits that tensor}}
    %whole = graft.wait %transfer : tensor<?x8xf32>
    return
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<cp = 2>} {
  func.func @f(%x: tensor<?x8xf32>) {
    %0 = graft.start all_to_all over cp %x, %x : tensor<?x8xf32>, tensor<?x8xf32>
    // expected-error @+1 {{of which its own fits that tensor}}
    %1 = graft.wait %0 : tensor<?x8xf32, #graft.extent<context x 3>>
    return
  }
}
