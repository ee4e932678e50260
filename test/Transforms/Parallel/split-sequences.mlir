// RUN: graft-opt %s --split-input-file --graft-split-sequences=cp=2 --mlir-print-local-scope | FileCheck %s

// A tensor-parallel rank's heads 3 to 5, in groups of 2. Heads 3 and 4 need both key heads, and the
// last key head's gradient has a term from each rank.

!q = tensor<?x3x4xf32>
!kv = tensor<?x2x4xf32>
!lse = tensor<?x3xf32>

// CHECK-LABEL: module @cp0
// CHECK:       graft.attention_grad {{.*}} {first_head = 3 : i64, group = 2 : i64
// CHECK-SAME:  -> tensor<?x2x4xf32, #graft.extent<context x 2>>
// CHECK-LABEL: module @cp1
// CHECK:       %[[TERM:.*]] = graft.attention_grad {{.*}} {first_head = 5 : i64, group = 2 : i64
// CHECK-SAME:  -> tensor<?x1x4xf32, #graft.extent<context x 2>>
// CHECK-NEXT:  graft.start all_to_all over cp %[[TERM]]
// CHECK-NEXT:  %[[TERMS:.*]]:2 = graft.wait {{.*}} : tensor<?x2x4xf32>, tensor<?x1x4xf32>
// CHECK-NEXT:  %[[LAST:.*]] = graft.pad %[[TERMS]]#1 {dim = 1 : i64, start = 1 : i64}
// CHECK-NEXT:  graft.add %[[TERMS]]#0, %[[LAST]]
func.func @evaluate(%q: !q, %kv: !kv, %lse: !lse, %rows: !graft.rows) -> !kv {
  %dk = graft.attention_grad %q, %q, %kv, %kv, %q, %lse, %rows wrt ["key"] {scale = 0.5, first_head = 3, group = 2}
      : (!q, !q, !kv, !kv, !q, !lse, !graft.rows) -> !kv
  return %dk : !kv
}

// -----

// A weight is cut where it lies, and its gradient stays a partial sum. What one mixer gives the next
// is not sent.

!x = tensor<?x5xf32>
!w = tensor<5x3xf32>

// CHECK-LABEL: module @cp1
// CHECK:       graft.start all_to_all over cp {{.*}} : tensor<?x3xf32>, tensor<?x2xf32>
// CHECK-NEXT:  %[[X:.*]] = graft.wait
// CHECK-NEXT:  %[[W:.*]] = graft.slice %arg1 {dim = 0 : i64, start = 3 : i64}
// CHECK-NEXT:  %[[Y:.*]] = graft.causal_conv %[[X]], %[[W]]
// CHECK-NEXT:  %[[DW:.*]] = graft.causal_conv_grad %[[Y]], %[[X]]
// CHECK-NEXT:  %[[TERM:.*]] = graft.pad %[[DW]] {dim = 0 : i64, start = 3 : i64}
// CHECK-NEXT:  return %[[TERM]]
func.func @evaluate(%x: !x, %w: !w, %rows: !graft.rows) -> !w {
  %y = graft.causal_conv %x, %w, %rows : (!x, !w, !graft.rows) -> !x
  %dw = graft.causal_conv_grad %y, %x, %rows : (!x, !x, !graft.rows) -> !w
  return %dw : !w
}

// -----

// A rank without a channel of its own repeats one, and its results do not count.

!x = tensor<?x1xf32>
!w = tensor<1x3xf32>

// CHECK-LABEL: module @cp1
// CHECK:       %[[Y:.*]] = graft.causal_conv
// CHECK-NEXT:  graft.start all_to_all over cp %[[Y]]
// CHECK-NEXT:  %[[GIVEN:.*]]:2 = graft.wait
// CHECK:       %[[ZEROS:.*]] = graft.{{broadcast|constant}} {{.*}}tensor<1x3xf32>
// CHECK-NEXT:  return %[[GIVEN]]#0, %[[ZEROS]]
func.func @evaluate(%x: !x, %w: !w, %rows: !graft.rows) -> (!x, !w) {
  %y = graft.causal_conv %x, %w, %rows : (!x, !w, !graft.rows) -> !x
  %dw = graft.causal_conv_grad %y, %x, %rows : (!x, !x, !graft.rows) -> !w
  return %y, %dw : !x, !w
}
