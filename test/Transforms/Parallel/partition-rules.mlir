// RUN: graft-opt %s --split-input-file --graft-partition --verify-diagnostics \
// RUN:   --mlir-print-local-scope | FileCheck %s

// A fused query-key-value weight gives each rank three intervals, one from each slice.
// CHECK: @qkv : tensor<18x4xf32, #graft.sharding<tp dim 0 [0:4, 6:10, 12:16] [4:6, 10:12, 16:18]>>
// CHECK-NOT: graft.reshard
// CHECK: graft.attention
!heads = tensor<?x3x2xf32>
graft.parameter @qkv : tensor<18x4xf32>
func.func @forward(%x: tensor<?x4xf32>, %rows: !graft.rows) -> !heads {
  %w = graft.read @qkv : tensor<18x4xf32>
  %all = graft.linear %x, %w : (tensor<?x4xf32>, tensor<18x4xf32>) -> tensor<?x18xf32>
  %0 = graft.slice %all {dim = 1, start = 0} : (tensor<?x18xf32>) -> tensor<?x6xf32>
  %1 = graft.slice %all {dim = 1, start = 6} : (tensor<?x18xf32>) -> tensor<?x6xf32>
  %2 = graft.slice %all {dim = 1, start = 12} : (tensor<?x18xf32>) -> tensor<?x6xf32>
  %q = graft.reshape %0 : (tensor<?x6xf32>) -> !heads
  %k = graft.reshape %1 : (tensor<?x6xf32>) -> !heads
  %v = graft.reshape %2 : (tensor<?x6xf32>) -> !heads
  %y:2 = graft.attention %q, %k, %v, %rows {scale = 1.0}
      : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x3xf32>)
  return %y#0 : !heads
}

// -----

// An annotation spreads to the next weight, and a bias is added on one rank only.
// CHECK: @first : tensor<10x4xf32, #graft.sharding<tp dim 0 [0:3] [3:10]>>
// CHECK: @second : tensor<4x10xf32, #graft.sharding<tp dim 1 [0:3] [3:10]>>
// CHECK: @bias : tensor<4xf32>
// CHECK: %[[BIAS:.*]] = graft.reshard {{.*}} -> tensor<4xf32, #graft.sharding<tp partial>>
// CHECK: graft.linear {{.*}} bias %[[BIAS]]
graft.parameter @first : tensor<10x4xf32> {graft.sharding = #graft.sharding<tp dim 0 [0:3] [3:10]>}
graft.parameter @second : tensor<4x10xf32>
graft.parameter @bias : tensor<4xf32>
func.func @forward(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %w1 = graft.read @first : tensor<10x4xf32>
  %w2 = graft.read @second : tensor<4x10xf32>
  %b = graft.read @bias : tensor<4xf32>
  %0 = graft.linear %x, %w1 : (tensor<?x4xf32>, tensor<10x4xf32>) -> tensor<?x10xf32>
  %1 = graft.unary relu %0 : (tensor<?x10xf32>) -> tensor<?x10xf32>
  %2 = graft.linear %1, %w2 bias %b : (tensor<?x10xf32>, tensor<4x10xf32>, tensor<4xf32>) -> tensor<?x4xf32>
  return %2 : tensor<?x4xf32>
}

// -----

// An annotated result splits the weight that makes it, evenly.
// CHECK: @w : tensor<9x4xf32, #graft.sharding<tp dim 0 [0:5] [5:9]>>
graft.parameter @w : tensor<9x4xf32>
func.func @forward(%x: tensor<?x4xf32>) -> tensor<?x9xf32> {
  %w = graft.read @w : tensor<9x4xf32>
  %0 = graft.linear %x, %w {graft.sharding = #graft.sharding<tp dim 1>}
      : (tensor<?x4xf32>, tensor<9x4xf32>) -> tensor<?x9xf32>
  return %0 : tensor<?x9xf32>
}

// -----

// A weight that is to stay replicated does, and the activation is cut instead.
// CHECK: @kept : tensor<8x4xf32>{{$}}
// CHECK: graft.reshard {{.*}} (tensor<?x8xf32>) -> tensor<?x8xf32, #graft.sharding<tp dim 1 [0:4] [4:8]>>
graft.parameter @kept : tensor<8x4xf32> {graft.sharding = #graft.sharding<tp replicated>}
func.func @forward(%x: tensor<?x4xf32>) -> tensor<?x8xf32> {
  %w = graft.read @kept : tensor<8x4xf32>
  %0 = graft.linear %x, %w : (tensor<?x4xf32>, tensor<8x4xf32>) -> tensor<?x8xf32>
  %1 = graft.unary gelu %0 : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return %1 : tensor<?x8xf32>
}

// -----

// A bias that is to stay replicated is cut at its use, so its weight can still be split.
// CHECK: @packed : tensor<8x4x!graft.quantized<nf4, block = 64>, #graft.sharding<tp dim 0
// CHECK: graft.reshard {{.*}} (tensor<8xf32>) -> tensor<8xf32, #graft.sharding<tp dim 0
!packed = tensor<8x4x!graft.quantized<nf4, block = 64>>
graft.parameter @packed : !packed
graft.parameter @bias : tensor<8xf32> {graft.sharding = #graft.sharding<tp replicated>}
func.func @forward(%x: tensor<?x4xf32>) -> tensor<?x8xf32> {
  %w = graft.read @packed : !packed
  %b = graft.read @bias : tensor<8xf32>
  %0 = graft.linear %x, %w bias %b : (tensor<?x4xf32>, !packed, tensor<8xf32>) -> tensor<?x8xf32>
  %1 = graft.unary gelu %0 : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return %1 : tensor<?x8xf32>
}

// -----

// A norm and a mean need all of a token's features.
// CHECK: %[[ROWS:.*]] = graft.reshard {{.*}} -> tensor<?x8xf32, #graft.sharding<tp tokens / 2>>
// CHECK: graft.rms_norm %[[ROWS]]
// CHECK: graft.mean %[[ROWS]]
func.func @forward(%x: tensor<?x8xf32>) -> (tensor<?x8xf32>, tensor<?x1xf32>) {
  %0 = graft.unary silu %x : (tensor<?x8xf32>) -> tensor<?x8xf32>
  %1 = graft.rms_norm %0 {epsilon = 0.0} : (tensor<?x8xf32>) -> tensor<?x8xf32>
  %2 = graft.mean %0 : (tensor<?x8xf32>) -> tensor<?x1xf32>
  return %1, %2 : tensor<?x8xf32>, tensor<?x1xf32>
}

// -----

// So do a softmax and a maximum, but a choice between elements does not.
// CHECK: %[[CHOSEN:.*]] = graft.select {{.*}} -> tensor<?x8xf32, #graft.sharding<tp dim 1
// CHECK: %[[ROWS:.*]] = graft.reshard %[[CHOSEN]] {{.*}} #graft.sharding<tp tokens / 2>>
// CHECK: graft.softmax %[[ROWS]]
// CHECK: graft.max %[[ROWS]]
!x = tensor<?x8xf32>
func.func @forward(%x: !x) -> (!x, tensor<?x1xf32>) {
  %0 = graft.unary silu %x : (!x) -> !x
  %1 = graft.select %0, %0, %x : (!x, !x, !x) -> !x
  %2 = graft.softmax %1 : (!x) -> !x
  %3 = graft.max %1 : (!x) -> tensor<?x1xf32>
  return %2, %3 : !x, tensor<?x1xf32>
}

// -----

// expected-error @+1 {{does not fit 'tensor<8xf32>' on 2 ranks}}
graft.parameter @gap : tensor<8xf32> {graft.sharding = #graft.sharding<tp dim 0 [0:3] [4:8]>}
func.func @forward() { return }

// -----

// expected-error @+1 {{does not fit 'tensor<8xf32>' on 2 ranks}}
graft.parameter @three : tensor<8xf32> {graft.sharding = #graft.sharding<tp dim 0 [0:3] [3:5] [5:8]>}
func.func @forward() { return }

// -----

func.func @forward(%x: tensor<8xf32>) -> tensor<f32> {
  // expected-error @+1 {{'graft.global_norm' op has no sharding rule}}
  %0 = graft.global_norm %x : tensor<8xf32>
  return %0 : tensor<f32>
}
