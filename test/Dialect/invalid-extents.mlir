// RUN: graft-opt %s --split-input-file --verify-diagnostics

!selected = tensor<?x8xf32, #graft.extent<selected>>
func.func @mixed(%all: tensor<?x8xf32>, %some: !selected) {
  // expected-error @+1 {{mixes the extents tokens and selected}}
  %0 = graft.add %all, %some : (tensor<?x8xf32>, !selected) -> !selected
  return
}

// -----

!selected = tensor<?x8xf32, #graft.extent<selected>>
func.func @dropout(%x: !selected, %rows: !graft.rows) {
  // expected-error @+1 {{needs to know where sequences start, so it cannot work on selected}}
  %0 = graft.dropout %x, %rows {probability = 0.5, site = 0} : (!selected, !graft.rows) -> !selected
  return
}

// -----

func.func @no_token_dim(%w: tensor<8xf32, #graft.extent<selected>>) {
  // expected-error @+1 {{operand #0 must be}}
  %0 = graft.cast %w : (tensor<8xf32, #graft.extent<selected>>) -> tensor<8xbf16>
  return
}

// -----

// expected-error @+1 {{a type with all tokens names no extent}}
func.func private @second_spelling(tensor<?x8xf32, #graft.extent<tokens>>)

// -----

// expected-error @+1 {{expected one of: tokens, selected}}
func.func private @unknown(tensor<?x8xf32, #graft.extent<unknown>>)

// -----

func.func @whole_argument(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{needs an argument that is a tile of each input}}
  graft.for_tiles 32 (%x) : (tensor<?x8xf32>) -> () {
  ^bb0(%tile: tensor<?x8xf32>):
    graft.yield
  }
  return
}
