// RUN: graft-opt %s --graft-fuse-additions | FileCheck %s

!x = tensor<?x8xf32>
!w = tensor<8x8xf32>
!part = tensor<?x2xf32>
!narrow = tensor<?x8xbf16>
!w16 = tensor<8x8xbf16>

// CHECK-LABEL: @residual_base_and_adapter
// CHECK-NEXT: %[[BASE:.*]] = graft.linear %arg0, %arg1 plus %arg2
// CHECK-NEXT: %[[SUM:.*]] = graft.matmul %arg0, %arg1 plus %[[BASE]]
// CHECK-NEXT: return %[[SUM]]
func.func @residual_base_and_adapter(%x: !x, %w: !w, %residual: !x) -> !x {
  %0 = graft.linear %x, %w : (!x, !w) -> !x
  %1 = graft.matmul %x, %w : (!x, !w) -> !x
  %2 = graft.add %0, %1 : (!x, !x) -> !x
  %3 = graft.add %residual, %2 : (!x, !x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @narrow_adapter_comes_before_the_residual
// CHECK-NEXT: %[[BASE:.*]] = graft.linear %arg0, %arg1 {module
// CHECK-NEXT: %[[SUM:.*]] = graft.linear %arg0, %arg1 plus %[[BASE]]
// CHECK-NEXT: graft.add %arg2, %[[SUM]]
func.func @narrow_adapter_comes_before_the_residual(%x: !narrow, %w: !w16, %residual: !narrow)
    -> !narrow {
  %0 = graft.linear %x, %w {module = "down"} : (!narrow, !w16) -> !narrow
  %1 = graft.linear %x, %w : (!narrow, !w16) -> !narrow
  %2 = graft.add %0, %1 : (!narrow, !narrow) -> !narrow
  %3 = graft.add %residual, %2 : (!narrow, !narrow) -> !narrow
  return %3 : !narrow
}

// CHECK-LABEL: @addend_comes_later
// CHECK-NEXT: %[[LATER:.*]] = graft.unary
// CHECK-NEXT: %[[SUM:.*]] = graft.rms_norm_grad %arg0, %arg0 plus %[[LATER]]
// CHECK-NEXT: return %[[SUM]]
func.func @addend_comes_later(%x: !x) -> !x {
  %0 = graft.rms_norm_grad %x, %x {epsilon = 0.5} : (!x, !x) -> !x
  %1 = graft.unary neg %x : (!x) -> !x
  %2 = graft.add %0, %1 : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL: @declines
// CHECK-NOT: plus
// CHECK-COUNT-4: graft.add
func.func @declines(%x: !x, %w: !w, %column: tensor<?x1xf32>) -> (!x, !x, !x, !x, tensor<?x8xbf16>) {
  %used = graft.linear %x, %w : (!x, !w) -> !x
  %doubled = graft.linear %x, %w : (!x, !w) -> !x
  %broadcast = graft.linear %x, %w : (!x, !w) -> !x
  %rounded = graft.linear %x, %w : (!x, !w) -> !x
  %0 = graft.add %used, %x : (!x, !x) -> !x
  %1 = graft.add %doubled, %doubled : (!x, !x) -> !x
  %2 = graft.add %broadcast, %column : (!x, tensor<?x1xf32>) -> !x
  %3 = graft.add %rounded, %x : (!x, !x) -> tensor<?x8xbf16>
  return %used, %0, %1, %2, %3 : !x, !x, !x, !x, tensor<?x8xbf16>
}

// CHECK-LABEL: @gradient_of_a_split
// CHECK-NEXT: %[[JOINED:.*]] = graft.concat %arg0, %arg1, %arg2 {dim = 1
// CHECK-NEXT: return %[[JOINED]]
func.func @gradient_of_a_split(%q: tensor<?x4xf32>, %k: !part, %v: !part) -> !x {
  %0 = graft.pad %v {dim = 1, start = 6} : (!part) -> !x
  %1 = graft.pad %k {dim = 1, start = 4} : (!part) -> !x
  %2 = graft.add %0, %1 : (!x, !x) -> !x
  %3 = graft.pad %q {dim = 1, start = 0} : (tensor<?x4xf32>) -> !x
  %4 = graft.add %2, %3 : (!x, !x) -> !x
  return %4 : !x
}

// CHECK-LABEL: @overlapping_pads
// CHECK-NOT: graft.concat
// CHECK: graft.add
func.func @overlapping_pads(%a: !part) -> !x {
  %0 = graft.pad %a {dim = 1, start = 0} : (!part) -> !x
  %1 = graft.pad %a {dim = 1, start = 1} : (!part) -> !x
  %2 = graft.add %0, %1 : (!x, !x) -> !x
  return %2 : !x
}
