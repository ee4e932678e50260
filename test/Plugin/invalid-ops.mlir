// RUN: graft-opt --load-dialect-plugin=%test_plugin.so %s --graft-plan-memory -split-input-file -verify-diagnostics

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.costless' op cannot be in a step, since it has no cost rule: it needs CostOpInterface, or the trait Graft_NoFlops}}
  %0 = "test.costless"(%x) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.impure' op must be Pure}}
  %0 = "test.impure"(%x) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.region' op has a region}}
  %0 = "test.region"(%x) ({}) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.silent' op does not say how it treats tokens: it needs the trait Graft_Tokenwise, or TokenMixerOpInterface}}
  %0 = "test.silent"(%x) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.mixer' op mixes tokens, so it must take a !graft.rows}}
  %0 = "test.mixer"(%x) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.bare' op refers to a symbol}}
  %0 = "test.bare"(%x) <{operandSegmentSizes = array<i32: 0, 1, 0>}> {slot = @w} : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.bare' op gives 'tensor<?x8xf64>', but a step's tensors hold}}
  %0 = "test.bare"(%x) <{operandSegmentSizes = array<i32: 0, 1, 0>}> : (tensor<?x8xf32>) -> tensor<?x8xf64>
  return
}

// -----

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.bare' op gives 'tensor<8x?xf32>'}}
  %0 = "test.bare"(%x) <{operandSegmentSizes = array<i32: 0, 1, 0>}> : (tensor<?x8xf32>) -> tensor<8x?xf32>
  return
}

// -----

func.func @forward(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{'test.bare' op mixes the extents}}
  %0 = "test.bare"(%x) <{operandSegmentSizes = array<i32: 0, 1, 0>}> : (tensor<?x8xf32>) -> tensor<?x8xf32, #graft.extent<selected>>
  return
}

// -----

func.func @forward(%x: f32) {
  // expected-error @+1 {{'test.bare' op takes 'f32'}}
  %0 = "test.bare"(%x) <{operandSegmentSizes = array<i32: 0, 1, 0>}> : (f32) -> tensor<?x8xf32>
  return
}

// -----

!x = tensor<?x8xf32>
!tile = tensor<?x8xf32, #graft.extent<tokens tile 4>>
func.func @forward(%x: !x) {
  %y = graft.for_tiles 4 (%x) : (!x) -> !x {
  ^bb0(%tile: !tile):
    // expected-error @+1 {{'test.impure' op must be Pure}}
    %0 = "test.impure"(%tile) : (!tile) -> !tile
    graft.yield %0 : !tile
  }
  return
}
