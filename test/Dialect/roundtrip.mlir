// Every op and type, through the custom form, the generic form and bytecode.
// RUN: graft-opt %s | graft-opt | FileCheck %s
// RUN: graft-opt %s --mlir-print-op-generic | graft-opt | FileCheck %s
// RUN: graft-opt %s --emit-bytecode | graft-opt | FileCheck %s

!x = tensor<?x8xf32>
!wide = tensor<?x32xf32>
!vector = tensor<8xf32>
!indices = tensor<?xi32>
!query = tensor<?x4x8xbf16>
!key = tensor<?x2x8xbf16>
!table = tensor<?x4xf32>
!packed = tensor<32x8x!graft.quantized<nf4, block = 64, nested = 256>>

// CHECK: graft.parameter trainable @w : tensor<4x8xf32> {init_bound = 5.000000e-01 : f64, keys = ["a", "b"]}
graft.parameter trainable @w : tensor<4x8xf32> {keys = ["a", "b"], init_bound = 0.5}
// CHECK: graft.parameter @"odd \22name" : tensor<5x13x!graft.quantized<nf4, block = 64>> {transposed}
graft.parameter @"odd \"name" : tensor<5x13x!graft.quantized<nf4, block = 64>> {transposed}
// CHECK: graft.state @g : tensor<4x8xf32> is gradient of @w
graft.state @g : tensor<4x8xf32> is gradient of @w
graft.state @m : tensor<4x8xf32> is exp_avg of @w
graft.state @v : tensor<4x8xf32> is exp_avg_sq of @w
graft.state @copy : tensor<4x8xbf16> is compute_copy of @w

// CHECK-LABEL: @slots
func.func @slots(%rate: tensor<f32>, %step: tensor<i32>) {
  // CHECK: %[[W:.*]] = graft.read @w : tensor<4x8xf32>
  %w = graft.read @w : tensor<4x8xf32>
  // CHECK: graft.write %[[W]] to @copy : tensor<4x8xf32>
  graft.write %w to @copy : tensor<4x8xf32>
  // CHECK: graft.accumulate %[[W]] into @g : tensor<4x8xf32>
  graft.accumulate %w into @g : tensor<4x8xf32>
  // CHECK: %[[C:.*]] = graft.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
  %c = graft.constant dense<[1.0, 2.0]> : tensor<2xf32>
  // CHECK: %[[NORM:.*]] = graft.global_norm %[[W]], %[[C]] : tensor<4x8xf32>, tensor<2xf32>
  %norm = graft.global_norm %w, %c : tensor<4x8xf32>, tensor<2xf32>
  // CHECK: %[[FACTOR:.*]] = graft.clip_factor %[[NORM]] {max_norm = 1.0
  %factor = graft.clip_factor %norm {max_norm = 1.0}
  // CHECK: graft.adamw @w (@g, @m, @v) %arg0, %arg1, %[[FACTOR]] {beta1 = 9.0
  graft.adamw @w (@g, @m, @v) %rate, %step, %factor
      {beta1 = 0.9, beta2 = 0.999, epsilon = 1.0e-8, weight_decay = 0.0}
  return
}

// CHECK-LABEL: @product_into_a_slot
func.func @product_into_a_slot(%dy: !table, %x: !x) {
  // CHECK: graft.accumulate_weight_grad %arg0, %arg1 into @g : tensor<?x4xf32>, tensor<?x8xf32>
  graft.accumulate_weight_grad %dy, %x into @g : !table, !x
  return
}

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: !x, %w: !vector, %i: !indices, %rows: !graft.rows) {
  // CHECK: graft.add %arg0, %arg1 : (tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x8xbf16>
  %0 = graft.add %x, %w : (!x, !vector) -> tensor<?x8xbf16>
  // CHECK: graft.sub %arg1, %arg0
  %1 = graft.sub %w, %x : (!vector, !x) -> !x
  // CHECK: graft.mul %arg0, %arg0
  %2 = graft.mul %x, %x : (!x, !x) -> !x
  // CHECK: graft.div %arg1, %arg1
  %3 = graft.div %w, %w : (!vector, !vector) -> !vector
  // CHECK: graft.pow %arg0 {exponent = 2.0
  %4 = graft.pow %x {exponent = 2.0} : (!x) -> !x
  // CHECK: graft.cast %arg2 : (tensor<?xi32>) -> tensor<?xf32>
  %5 = graft.cast %i : (!indices) -> tensor<?xf32>
  // CHECK: graft.unary gelu_tanh %arg0
  %6 = graft.unary gelu_tanh %x : (!x) -> !x
  // CHECK: graft.unary_grad rsqrt %arg0, %arg0
  %7 = graft.unary_grad rsqrt %x, %x : (!x, !x) -> !x
  // CHECK: graft.gated silu %arg0, %arg0
  %8 = graft.gated silu %x, %x : (!x, !x) -> !x
  // CHECK: graft.gated_grad gelu %arg0, %arg0, %arg0
  %9:2 = graft.gated_grad gelu %x, %x, %x : (!x, !x, !x) -> (!x, !x)
  // CHECK: graft.dropout %arg0, %arg3 {probability = 5.000000e-01 : f64, site = 3 : i64}
  %10 = graft.dropout %x, %rows {probability = 0.5, site = 3} : (!x, !graft.rows) -> !x
  return
}

// CHECK-LABEL: @shapes
func.func @shapes(%x: !x) {
  // CHECK: %[[HEADS:.*]] = graft.reshape %arg0 : (tensor<?x8xf32>) -> tensor<?x2x4xf32>
  %0 = graft.reshape %x : (!x) -> tensor<?x2x4xf32>
  // CHECK: graft.transpose %[[HEADS]] {permutation = array<i64: 0, 2, 1>}
  %1 = graft.transpose %0 {permutation = array<i64: 0, 2, 1>} : (tensor<?x2x4xf32>) -> tensor<?x4x2xf32>
  // CHECK: graft.slice %arg0 {dim = 1 : i64, start = 4 : i64}
  %2 = graft.slice %x {dim = 1, start = 4} : (!x) -> !table
  // CHECK: graft.pad %arg0 {dim = 1 : i64, start = 24 : i64}
  %3 = graft.pad %x {dim = 1, start = 24} : (!x) -> !wide
  // CHECK: graft.concat %arg0, %arg0 {dim = 1 : i64}
  %4 = graft.concat %x, %x {dim = 1} : (!x, !x) -> tensor<?x16xf32>
  // CHECK: %[[SUM:.*]] = graft.sum %arg0 : (tensor<?x8xf32>) -> tensor<8xf32>
  %5 = graft.sum %x : (!x) -> !vector
  // CHECK: graft.broadcast %[[SUM]]
  %6 = graft.broadcast %5 : (!vector) -> !x
  // CHECK: graft.mean %arg0 : (tensor<?x8xf32>) -> tensor<?x1xf32>
  %7 = graft.mean %x : (!x) -> tensor<?x1xf32>
  return
}

// CHECK-LABEL: @attention_with_extras
func.func @attention_with_extras(%q: tensor<?x2x4xf32>, %v: tensor<?x2x6xf32>, %b: tensor<?x2xf32>,
                                 %s: tensor<2xf32>, %rows: !graft.rows) {
  // CHECK: graft.attention %arg0, %arg0, %arg1, %arg4 bias %arg2 sinks %arg3 {chunk = 8 : i64, scale
  %y, %lse = graft.attention %q, %q, %v, %rows bias %b sinks %s {scale = 0.5, chunk = 8}
      : (tensor<?x2x4xf32>, tensor<?x2x4xf32>, tensor<?x2x6xf32>, !graft.rows, tensor<?x2xf32>, tensor<2xf32>)
      -> (tensor<?x2x6xf32>, tensor<?x2xf32>)
  // CHECK: graft.attention_grad {{.*}}, %arg4 bias %arg2 wrt ["value"]
  %0 = graft.attention_grad %y, %q, %q, %v, %y, %lse, %rows bias %b wrt ["value"] {scale = 0.5}
      : (tensor<?x2x6xf32>, tensor<?x2x4xf32>, tensor<?x2x4xf32>, tensor<?x2x6xf32>, tensor<?x2x6xf32>,
         tensor<?x2xf32>, !graft.rows, tensor<?x2xf32>) -> tensor<?x2x6xf32>
  // CHECK: graft.by_key %arg2, %arg4
  %1 = graft.by_key %b, %rows : (tensor<?x2xf32>, !graft.rows) -> tensor<?x2x8xf32>
  return
}

// CHECK-LABEL: @attention_written_out
func.func @attention_written_out(%q: tensor<?x1x4xf32>, %rows: !graft.rows) {
  // CHECK: graft.scores %arg0, %arg0, %arg1
  %0 = graft.scores %q, %q, %rows
      : (tensor<?x1x4xf32>, tensor<?x1x4xf32>, !graft.rows) -> tensor<?x1x8xf32>
  %1 = graft.reshape %0 : (tensor<?x1x8xf32>) -> !x
  // CHECK: graft.by_distance %arg1 {starts = array<i64: 0>, values = array<f32: 0xFF800000, 1.0
  %2 = graft.by_distance %rows {starts = array<i64: 0>, values = array<f32: 0xFF800000, 1.0>}
      : (!graft.rows) -> !x
  // CHECK: graft.select %2, %1, %2
  %3 = graft.select %2, %1, %2 : (!x, !x, !x) -> !x
  // CHECK: graft.max %3 : (tensor<?x8xf32>) -> tensor<?x1xf32>
  %4 = graft.max %3 : (!x) -> tensor<?x1xf32>
  // CHECK: graft.softmax %0
  %5 = graft.softmax %0 : (tensor<?x1x8xf32>) -> tensor<?x1x8xf32>
  // CHECK: graft.mix %5, %arg0, %arg1
  %6 = graft.mix %5, %q, %rows
      : (tensor<?x1x8xf32>, tensor<?x1x4xf32>, !graft.rows) -> tensor<?x1x4xf32>
  return
}

// CHECK-LABEL: @products
// CHECK-SAME: tensor<32x8x!graft.quantized<nf4, block = 64, nested = 256>>
func.func @products(%x: !x, %w: !packed, %b: tensor<32xf32>, %y: !wide, %i: !indices) {
  // CHECK: graft.linear %arg0, %arg1 bias %arg2 plus %arg3 {module = "up"}
  %0 = graft.linear %x, %w bias %b plus %y {module = "up"} : (!x, !packed, tensor<32xf32>, !wide) -> !wide
  // CHECK: graft.linear %arg0, %arg1 plus %arg3 :
  %1 = graft.linear %x, %w plus %y : (!x, !packed, !wide) -> !wide
  // CHECK: graft.matmul %arg3, %arg1 plus %arg0
  %2 = graft.matmul %y, %w plus %x : (!wide, !packed, !x) -> !x
  // CHECK: %[[TABLE:.*]] = graft.weight_grad %arg3, %arg0
  %3 = graft.weight_grad %y, %x : (!wide, !x) -> tensor<32x8xf32>
  // CHECK: graft.embedding %[[TABLE]], %arg4 {padding_index = 31 : i64}
  %4 = graft.embedding %3, %i {padding_index = 31} : (tensor<32x8xf32>, !indices) -> !x
  // CHECK: graft.embedding_grad %arg0, %arg4
  %5 = graft.embedding_grad %x, %i : (!x, !indices) -> tensor<32x8xf32>
  return
}

!fp6 = tensor<32x8x!graft.quantized<fp6, block = 128>>
// CHECK-LABEL: @quantization
func.func @quantization(%w: tensor<32x8xf32>, %i: !indices) {
  // CHECK: %[[PACKED:.*]] = graft.quantize %arg0 {seed = 7 : i64} {{.*}}<fp6, block = 128>>
  %0 = graft.quantize %w {seed = 7} : (tensor<32x8xf32>) -> !fp6
  // CHECK: graft.dequantize %[[PACKED]]
  %1 = graft.dequantize %0 : (!fp6) -> tensor<32x8xbf16>
  // CHECK: graft.embedding %[[PACKED]], %arg1
  %2 = graft.embedding %0, %i : (!fp6, !indices) -> !x
  return
}

// CHECK-LABEL: @norms
func.func @norms(%x: !x, %w: !vector) {
  // CHECK: graft.rms_norm %arg0 weight %arg1 {epsilon
  %0 = graft.rms_norm %x weight %w {epsilon = 1.0e-5} : (!x, !vector) -> !x
  // CHECK: graft.layer_norm %arg0 bias %arg1 {epsilon
  %1 = graft.layer_norm %x bias %w {epsilon = 1.0e-5} : (!x, !vector) -> !x
  // CHECK: graft.rms_norm_grad %arg0, %arg0 weight %arg1 plus %arg0 {epsilon
  %2 = graft.rms_norm_grad %x, %x weight %w plus %x {epsilon = 1.0e-5} : (!x, !x, !vector, !x) -> !x
  // CHECK: graft.layer_norm_grad %arg0, %arg0 {epsilon
  %3 = graft.layer_norm_grad %x, %x {epsilon = 1.0e-5} : (!x, !x) -> !x
  return
}

// CHECK-LABEL: @attention
func.func @attention(%q: !query, %k: !key, %i: !indices, %f: tensor<4xf32>, %rows: !graft.rows) {
  // CHECK: %[[COS:.*]], %[[SIN:.*]] = graft.rotary_table %arg2, %arg3 {scale
  %cos, %sin = graft.rotary_table %i, %f {scale = 1.0} : (!indices, tensor<4xf32>) -> (!table, !table)
  // CHECK: graft.rope inverse interleaved %arg0, %[[COS]], %[[SIN]]
  %0 = graft.rope inverse interleaved %q, %cos, %sin : (!query, !table, !table) -> !query
  // CHECK: %[[Y:.*]], %[[LSE:.*]] = graft.attention %arg0, %arg1, %arg1, %arg4 {scale = 5.000000e-01 : f64, window = 7 : i64}
  %y, %lse = graft.attention %q, %k, %k, %rows {scale = 0.5, window = 7}
      : (!query, !key, !key, !graft.rows) -> (!query, !table)
  // CHECK: graft.attention_grad %arg0, %arg0, %arg1, %arg1, %[[Y]], %[[LSE]], %arg4 wrt ["query", "value"]
  %1:2 = graft.attention_grad %q, %q, %k, %k, %y, %lse, %rows wrt ["query", "value"] {scale = 0.5}
      : (!query, !query, !key, !key, !query, !table, !graft.rows) -> (!query, !key)
  return
}

// CHECK-LABEL: @losses
func.func @losses(%x: !x, %w: !packed, %b: tensor<32xf32>, %labels: !indices) {
  // CHECK: %[[SUM:.*]] = graft.cross_entropy %arg0, %arg3
  %sum = graft.cross_entropy %x, %labels : (!x, !indices) -> tensor<f32>
  // CHECK: graft.metric "rewards/margins" %[[SUM]] per sequences : tensor<f32>
  graft.metric "rewards/margins" %sum per sequences : tensor<f32>
  // CHECK: %[[LOSSES:.*]], %{{.*}} = graft.cross_entropy %arg0, %arg3
  %0:2 = graft.cross_entropy %x, %labels : (!x, !indices) -> (tensor<?xf32>, tensor<?xf32>)
  // CHECK: graft.cross_entropy_grad %[[LOSSES]], %arg0, %arg3
  %1 = graft.cross_entropy_grad %0#0, %x, %labels : (tensor<?xf32>, !x, !indices) -> !x
  // CHECK: graft.linear_cross_entropy %arg0, %arg1, %arg3 bias %arg2 weighted %[[LOSSES]] {chunk = 64 : i64, wrt = ["input", "bias"]}
  %2:4 = graft.linear_cross_entropy %x, %w, %labels bias %b weighted %0#0 {chunk = 64, wrt = ["input", "bias"]}
      : (!x, !packed, !indices, tensor<32xf32>, tensor<?xf32>)
      -> (tensor<?xf32>, tensor<?xf32>, !x, tensor<32xf32>)
  return
}

// CHECK-LABEL: @extents
func.func @extents(%x: !x, %labels: !indices,
                   %part: tensor<?x8xf32, #graft.extent<selected tile 8, #graft.sharding<tp tokens / 2>>>) {
  // CHECK: graft.select_tokens %arg0, %arg1 {{.*}} -> tensor<?x8xf32, #selected>
  %0 = graft.select_tokens %x, %labels : (!x, !indices) -> tensor<?x8xf32, #graft.extent<selected>>
  return
}
