// RUN: graft-opt %s --split-input-file --verify-diagnostics

func.func @too_many(%scores: tensor<?x4xf32>) {
  // expected-error @+1 {{cannot choose 5 of 4}}
  %0 = graft.top_k %scores : (tensor<?x4xf32>) -> tensor<?x5xi32>
  return
}

// -----

func.func @along_tokens(%scores: tensor<?xf32>, %ids: tensor<?xi32>) {
  // expected-error @+1 {{chooses along a last, static dim}}
  %0 = graft.gather %scores, %ids : (tensor<?xf32>, tensor<?xi32>) -> tensor<?xf32>
  return
}

// -----

func.func @other_factor(%x: tensor<?x8xf32>, %places: tensor<?x2xi32>) {
  // expected-error @+1 {{needs its rows to have the extent routed*2, not routed*3}}
  %0 = graft.dispatch %x, %places
      : (tensor<?x8xf32>, tensor<?x2xi32>) -> tensor<?x8xf32, #graft.extent<routed x 3>>
  return
}

// -----

func.func @unsorted(%x: tensor<?x8xf32>, %weight: tensor<4x8x8xf32>, %offsets: tensor<5xi32>) {
  // expected-error @+1 {{needs all rows sorted by expert, not the extent tokens}}
  %0 = graft.grouped_matmul %x, %weight, %offsets
      : (tensor<?x8xf32>, tensor<4x8x8xf32>, tensor<5xi32>) -> tensor<?x8xf32>
  return
}

// -----

!rows = tensor<?x8xf32, #graft.extent<routed x 2>>
func.func @too_few_offsets(%x: !rows, %weight: tensor<4x8x8xf32>, %offsets: tensor<4xi32>) {
  // expected-error @+1 {{needs its offsets to be 'tensor<5xi32>'}}
  %0 = graft.grouped_matmul %x, %weight, %offsets : (!rows, tensor<4x8x8xf32>, tensor<4xi32>) -> !rows
  return
}

// -----

!first = tensor<?x8xf32, #graft.extent<received x 2 max 4 site 0>>
!second = tensor<?x8xf32, #graft.extent<received x 2 max 4 site 1>>
func.func @two_routings(%a: !first, %b: !second) {
  // expected-error @+1 {{mixes the extents received*2@0 and received*2@1}}
  %0 = graft.add %a, %b : (!first, !second) -> !first
  return
}
