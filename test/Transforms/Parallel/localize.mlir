// RUN: graft-opt %s --split-input-file --graft-localize --verify-diagnostics | FileCheck %s

#tokens = #graft.sharding<tp tokens / 2>
#partial = #graft.sharding<tp partial>
#overlap = #graft.sharding<tp dim 1 [0:4] [2:6]>
#terms = #graft.sharding<tp partial dim 1 [0:4] [2:6]>
!x = tensor<?x6xf32>

module attributes {graft.mesh = #graft.mesh<tp = 2>} {
  // A cut at 8 elements needs blocks of 8, and one inside rows of 13 needs blocks of 1.
  // CHECK-LABEL: module @tp1
  // CHECK: @rows : tensor<3x8x!graft.quantized<nf4, block = 8>> {whole = tensor<4x8x!graft.quantized<nf4, block = 64, nested = 256>
  // CHECK: @columns : tensor<5x5x!graft.quantized<nf4, block = 1>>
  // CHECK: @aligned : tensor<2x64x!graft.quantized<nf4, block = 64>>
  graft.parameter @rows
      : tensor<4x8x!graft.quantized<nf4, block = 64, nested = 256>, #graft.sharding<tp dim 0 [0:1] [1:4]>>
  graft.parameter @columns
      : tensor<5x13x!graft.quantized<nf4, block = 64>, #graft.sharding<tp dim 1 [0:8] [8:13]>>
  graft.parameter @aligned
      : tensor<2x128x!graft.quantized<nf4, block = 64>, #graft.sharding<tp dim 1 [0:64] [64:128]>>

  // CHECK-LABEL: func.func @round_trip
  // CHECK-NEXT: graft.start reduce_scatter over tp %arg0
  // CHECK-NEXT: graft.wait {{.*}} : tensor<?x6xf32, #tokens>
  // CHECK-NEXT: graft.start all_gather over tp
  // CHECK-NEXT: graft.wait {{.*}} : tensor<?x6xf32>
  // CHECK-NEXT: graft.shard_tokens
  func.func @round_trip(%x: tensor<?x6xf32, #partial>) {
    %0 = graft.reshard %x : (tensor<?x6xf32, #partial>) -> tensor<?x6xf32, #tokens>
    %1 = graft.reshard %0 : (tensor<?x6xf32, #tokens>) -> !x
    %2 = graft.reshard %1 : (!x) -> tensor<?x6xf32, #tokens>
    return
  }

  // Only the first rank that has an element contributes it.
  // CHECK-LABEL: func.func @copies(%arg0: tensor<?x4xf32>)
  // CHECK-NEXT: graft.slice %arg0 {dim = 1 : i64, start = 2 : i64} {{.*}} -> tensor<?x2xf32>
  // CHECK-NEXT: graft.pad {{.*}} start = 4 : i64} {{.*}} -> tensor<?x6xf32>
  // CHECK-NEXT: graft.start all_reduce over tp
  func.func @copies(%x: tensor<?x6xf32, #overlap>) {
    %0 = graft.reshard %x : (tensor<?x6xf32, #overlap>) -> !x
    return
  }

  // CHECK-LABEL: func.func @terms(%arg0: tensor<?x4xf32>)
  // CHECK-NEXT: graft.pad %arg0 {dim = 1 : i64, start = 2 : i64}
  // CHECK-NEXT: graft.start all_reduce over tp
  // CHECK-NEXT: graft.wait
  // CHECK-NEXT: graft.slice {{.*}} start = 2 : i64} {{.*}} -> tensor<?x4xf32>
  func.func @terms(%x: tensor<?x6xf32, #terms>) {
    %0 = graft.reshard %x : (tensor<?x6xf32, #terms>) -> tensor<?x6xf32, #overlap>
    return
  }

  // CHECK-LABEL: func.func @one_term
  // CHECK-NEXT: graft.constant dense<0.0
  // CHECK-NEXT: %[[ZEROS:.*]] = graft.broadcast
  // CHECK-NEXT: return %[[ZEROS]]
  func.func @one_term(%x: !x) -> tensor<?x6xf32, #partial> {
    %0 = graft.reshard %x : (!x) -> tensor<?x6xf32, #partial>
    return %0 : tensor<?x6xf32, #partial>
  }

  // CHECK-LABEL: func.func @masks
  // CHECK-NEXT: graft.dropout {{.*}}first_element = 8
  func.func @masks(%x: tensor<?x3x4xf32, #graft.sharding<tp dim 1 [0:2] [2:3]>>, %rows: !graft.rows) {
    %0 = graft.dropout %x, %rows {probability = 0.5, site = 0}
        : (tensor<?x3x4xf32, #graft.sharding<tp dim 1 [0:2] [2:3]>>, !graft.rows)
        -> tensor<?x3x4xf32, #graft.sharding<tp dim 1 [0:2] [2:3]>>
    return
  }
}

// -----

!terms = tensor<?x6xf32, #graft.sharding<tp partial>>
module attributes {graft.mesh = #graft.mesh<tp = 2>} {
  func.func @not_linear(%x: !terms) {
    // expected-error @+1 {{has shardings that its rule does not allow}}
    %0 = graft.unary exp %x : (!terms) -> !terms
    return
  }
}

// -----

!terms = tensor<?x6xf32, #graft.sharding<tp partial>>
module attributes {graft.mesh = #graft.mesh<tp = 2>} {
  func.func @added_twice(%x: !terms, %bias: tensor<6xf32>) {
    // expected-error @+1 {{has shardings that its rule does not allow}}
    %0 = graft.add %x, %bias : (!terms, tensor<6xf32>) -> !terms
    return
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<tp = 3>} {
  // expected-error @+1 {{does not fit 3 ranks}}
  graft.parameter @w : tensor<4xf32, #graft.sharding<tp dim 0 [0:2] [2:4]>>
}
