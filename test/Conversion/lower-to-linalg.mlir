// RUN: graft-opt %s --split-input-file --graft-lower-to-linalg \
// RUN:   | mlir-opt --split-input-file --mlir-print-local-scope | FileCheck %s

// test/EndToEnd/test_lowering.py checks the numbers. Stock mlir-opt, above, knows no op of Graft's.

graft.parameter trainable @w : tensor<4x8xf32> {keys = ["stored.w"], transposed}
graft.state @w.gradient : tensor<4x8xf32> is gradient of @w
graft.state @w.copy : tensor<4x8xbf16> is compute_copy of @w

// CHECK-LABEL: func @a_read_is_one_argument(
// CHECK-SAME: %[[X:[^:]*]]: tensor<?x8xf32>,
// CHECK-SAME: %[[W:[^:]*]]: tensor<4x8xf32> {graft.keys = ["stored.w"], graft.slot = "w", graft.transposed})
// CHECK: %[[TOKENS:.*]] = tensor.dim %[[X]]
// CHECK: tensor.empty(%[[TOKENS]]) : tensor<?x4xf32>
// CHECK: linalg.generic {{.*}}["parallel", "parallel", "reduction"]} ins(%[[X]], %[[W]] :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK-NEXT: linalg.yield
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %[[W]] :
func.func @a_read_is_one_argument(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %0 = graft.read @w : tensor<4x8xf32>
  %1 = graft.linear %x, %0 : (tensor<?x8xf32>, tensor<4x8xf32>) -> tensor<?x4xf32>
  %2 = graft.read @w : tensor<4x8xf32>
  %3 = graft.matmul %1, %2 : (tensor<?x4xf32>, tensor<4x8xf32>) -> tensor<?x8xf32>
  return %3 : tensor<?x8xf32>
}

// CHECK-LABEL: func @a_changed_state_is_a_result(
// CHECK-SAME: %[[TERM:[^:]*]]: tensor<4x8xf32>, %[[OLD:[^:]*]]: tensor<4x8xf32> {graft.slot = "w.gradient"})
// CHECK-SAME: -> (tensor<4x8xf32> {graft.slot = "w.gradient"}, tensor<4x8xbf16> {graft.slot = "w.copy"})
// CHECK: %[[ONCE:.*]] = linalg.generic {{.*}} ins(%[[OLD]], %[[TERM]] :
// CHECK: %[[TWICE:.*]] = linalg.generic {{.*}} ins(%[[ONCE]], %[[TERM]] :
// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} ins(%[[TERM]] :
// CHECK: arith.truncf
// CHECK: return %[[TWICE]], %[[COPY]]
func.func @a_changed_state_is_a_result(%term: tensor<4x8xf32>) {
  graft.accumulate %term into @w.gradient : tensor<4x8xf32>
  graft.accumulate %term into @w.gradient : tensor<4x8xf32>
  graft.write %term to @w.copy : tensor<4x8xf32>
  return
}

// CHECK-LABEL: func @a_cleared_state_is_no_argument() ->
// CHECK: %[[ZEROS:.*]] = linalg.fill
// CHECK: return %[[ZEROS]], %[[ZEROS]]
func.func @a_cleared_state_is_no_argument() -> tensor<4x8xf32> {
  graft.clear @w.gradient
  %0 = graft.read @w.gradient : tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// -----

!packed = tensor<4x64x!graft.quantized<nf4, block = 64>>
graft.parameter @w : !packed

// 128 bytes of codes and four scales. The weight is rounded to bf16, and the sum is fp32.
// CHECK-LABEL: func @a_weight_stays_packed(
// CHECK-SAME: tensor<144xi8> {graft.block = 64 : i64, graft.format = "nf4", graft.nested = 0 : i64,
// CHECK-SAME: graft.shape = array<i64: 4, 64>, graft.slot = "w"}
// CHECK: arith.bitcast %{{.*}} : i32 to f32
// CHECK: arith.constant dense<[-1.000000e+00, {{.*}} : tensor<16xf32>
// CHECK: } -> tensor<4x64xbf16>
// CHECK: } -> tensor<?x4xf32>
// CHECK: } -> tensor<?x4xbf16>
func.func @a_weight_stays_packed(%x: tensor<?x64xbf16>) -> tensor<?x4xbf16> {
  %w = graft.read @w : !packed
  %y = graft.linear %x, %w : (tensor<?x64xbf16>, !packed) -> tensor<?x4xbf16>
  return %y : tensor<?x4xbf16>
}

// CHECK-LABEL: func @dequantize(
// CHECK-SAME: %{{.*}}: tensor<144xi8>)
// CHECK: arith.mulf
// CHECK: } -> tensor<4x64xf32>
func.func @dequantize(%w: !packed) -> tensor<4x64xf32> {
  %0 = graft.dequantize %w : (!packed) -> tensor<4x64xf32>
  return %0 : tensor<4x64xf32>
}

// -----

// CHECK-LABEL: func @rows_are_positions(
// CHECK-SAME: %[[ROWS:[^:]*]]: tensor<?xi32>) -> (tensor<?x2xf32>, tensor<?xi32>)
// CHECK: tensor.dim %[[ROWS]]
// CHECK: return %{{.*}}, %[[ROWS]]
func.func @rows_are_positions(%rows: !graft.rows) -> (tensor<?x2xf32>, !graft.rows) {
  %one = graft.constant dense<1.0> : tensor<f32>
  %ones = graft.broadcast %one : (tensor<f32>) -> tensor<?x2xf32>
  %same = graft.dropout %ones, %rows {probability = 0.0, site = 0} : (tensor<?x2xf32>, !graft.rows) -> tensor<?x2xf32>
  return %same, %rows : tensor<?x2xf32>, !graft.rows
}

// CHECK-LABEL: func @other_ops_stay(
// CHECK: %[[ABS:.*]] = math.absf
// CHECK: tensor.collapse_shape %[[ABS]] {{\[}}[0], [1, 2]]
// CHECK: tensor.expand_shape %{{.*}} {{\[}}[0], [1, 2]] {{.*}} into tensor<?x3x2xf32>
func.func @other_ops_stay(%x: tensor<?x2x3xf32>) -> tensor<?x3x2xf32> {
  %0 = math.absf %x : tensor<?x2x3xf32>
  %1 = graft.reshape %0 : (tensor<?x2x3xf32>) -> tensor<?x3x2xf32>
  return %1 : tensor<?x3x2xf32>
}

// -----

graft.parameter @w : tensor<8xf32>

// CHECK-LABEL: func @the_inputs_of_masks_come_before_the_slots(
// CHECK-SAME: tensor<i64> {graft.input = "seed"}, %{{.*}}: tensor<i32> {graft.input = "step"},
// CHECK-SAME: tensor<?xi32> {graft.input = "examples"}, %{{.*}}: tensor<8xf32> {graft.slot = "w"})
// CHECK: arith.constant 1073741824 : i32
// CHECK-NEXT: arith.cmpi uge
func.func @the_inputs_of_masks_come_before_the_slots(%rows: !graft.rows) -> tensor<?x8xf32> {
  %w = graft.read @w : tensor<8xf32>
  %x = graft.broadcast %w : (tensor<8xf32>) -> tensor<?x8xf32>
  %y = graft.dropout %x, %rows {probability = 0.25, site = 0} : (tensor<?x8xf32>, !graft.rows) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: func @tokens_from_nowhere(
// CHECK-SAME: %[[ROWS:[^: ]*]]: tensor<?xi32> {graft.input = "rows"})
// CHECK: tensor.dim %[[ROWS]]
func.func @tokens_from_nowhere(%x: tensor<f32>) -> tensor<?xf32> {
  %y = graft.broadcast %x : (tensor<f32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
