// RUN: graft-opt %s --split-input-file --graft-plan-memory --verify-diagnostics

!x = tensor<?x8xf32>
func.func @evaluate(%x: !x) -> !x {
  // expected-error @+1 {{needs an await in its block as its only use}}
  %leaving = graft.offload %x : !x
  return %leaving : !x
}

// -----

!x = tensor<?x8xf32>
func.func @evaluate(%x: !x) -> !x {
  // expected-error @+1 {{needs the result of an offload or a fetch}}
  %0 = graft.await %x : !x
  return %0 : !x
}

// -----

!x = tensor<?x8xf32>
func.func @evaluate(%x: !x) -> !x {
  // expected-error @+1 {{needs an offloaded value}}
  %arriving = graft.fetch %x : !x
  %0 = graft.await %arriving : !x
  return %0 : !x
}

// -----

!x = tensor<?x8xf32>
graft.parameter @w : tensor<8x8xf32> {offloaded}
func.func @evaluate(%x: !x) -> !x {
  %w = graft.read @w : tensor<8x8xf32>
  // expected-error @+1 {{uses an offloaded value, which only a fetch can}}
  %0 = graft.linear %x, %w : (!x, tensor<8x8xf32>) -> !x
  return %0 : !x
}

// -----

!x = tensor<?x8xf32>
!t = tensor<?x8xf32, #graft.extent<tokens tile 32>>
func.func @evaluate(%x: !x) -> !x {
  %0 = graft.for_tiles 32 (%x) : (!x) -> !x {
  ^bb0(%tile: !t):
    // expected-error @+1 {{mixes the extents tokens[32] and tokens}}
    %sum = graft.add %tile, %x : (!t, !x) -> !t
    graft.yield %sum : !t
  }
  return %0 : !x
}

// -----

!x = tensor<?x8xf32>
!t = tensor<?x8xf32, #graft.extent<tokens tile 32>>
func.func @evaluate(%x: !x) -> !x {
  %0 = graft.for_tiles 32 (%x) : (!x) -> !x {
  ^bb0(%tile: !t):
    %total = graft.sum %tile : (!t) -> tensor<8xf32>
    // expected-error @+1 {{uses a sum over only one tile's tokens}}
    %share = graft.div %tile, %total : (!t, tensor<8xf32>) -> !t
    graft.yield %share : !t
  }
  return %0 : !x
}

// -----

!x = tensor<?x1x4xf32>
!t = tensor<?x1x4xf32, #graft.extent<tokens tile 32>>
func.func @evaluate(%x: !x, %rows: !graft.rows) -> !x {
  %0 = graft.for_tiles 32 (%x) : (!x) -> !x {
  ^bb0(%tile: !t):
    // expected-error @+1 {{cannot run on a tile of the tokens}}
    %y:2 = graft.attention %tile, %tile, %tile, %rows {scale = 0.5}
        : (!t, !t, !t, !graft.rows) -> (!t, tensor<?x1xf32, #graft.extent<tokens tile 32>>)
    graft.yield %y#0 : !t
  }
  return %0 : !x
}
