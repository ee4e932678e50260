// RUN: graft-opt %s --split-input-file --graft-fuse-accumulation --verify-diagnostics | FileCheck %s
// RUN: echo 'module {}' | not graft-opt --graft-fuse-accumulation 2>&1 | FileCheck %s --check-prefix=EARLY

// EARLY: graft-fuse-accumulation needs {{.*}}; run these in this order: {{.*}}--graft-adamw

!x = tensor<?x8xbf16>
!x_tile = tensor<?x8xbf16, #graft.extent<tokens tile 32>>
!y = tensor<?x4xbf16>
!y_tile = tensor<?x4xbf16, #graft.extent<tokens tile 32>>
!w = tensor<4x8xf32>
graft.parameter trainable @w : !w
graft.state @g : !w is gradient of @w
graft.state @narrow : tensor<4x8xbf16> is compute_copy of @w
func.func @update() {
  return
}

// CHECK-LABEL: @stays_where_the_product_was
// CHECK-NEXT: graft.accumulate_weight_grad %arg0, %arg1 into @g : tensor<?x4xbf16>, tensor<?x8xbf16>
// CHECK-NEXT: %[[SUM:.*]] = graft.add
// CHECK-NEXT: graft.accumulate_weight_grad %arg0, %[[SUM]] into @g
// CHECK-NEXT: graft.accumulate %arg2 into @g
// CHECK-NEXT: return
func.func @stays_where_the_product_was(%dy: !y, %x: !x, %other: !w) {
  %0 = graft.weight_grad %dy, %x : (!y, !x) -> !w
  %1 = graft.add %x, %x : (!x, !x) -> !x
  %2 = graft.weight_grad %dy, %1 : (!y, !x) -> !w
  graft.accumulate %other into @g : !w
  graft.accumulate %2 into @g : !w
  graft.accumulate %0 into @g : !w
  return
}

// CHECK-LABEL: @in_tiles
// CHECK: graft.for_tiles
// CHECK-NOT: graft.weight_grad
// CHECK: graft.accumulate_weight_grad
// CHECK-NEXT: graft.yield
func.func @in_tiles(%dy: !y, %x: !x) {
  graft.for_tiles 32 (%dy, %x) : (!y, !x) -> () {
  ^bb0(%dy_tile: !y_tile, %x_tile: !x_tile):
    %0 = graft.weight_grad %dy_tile, %x_tile : (!y_tile, !x_tile) -> !w
    graft.accumulate %0 into @g : !w
    graft.yield
  }
  return
}

// CHECK-LABEL: @product_has_another_use
// CHECK-NEXT: graft.weight_grad
func.func @product_has_another_use(%dy: !y, %x: !x) -> !w {
  %0 = graft.weight_grad %dy, %x : (!y, !x) -> !w
  graft.accumulate %0 into @g : !w
  return %0 : !w
}

// CHECK-LABEL: @state_is_cleared_between
// CHECK-NEXT: graft.weight_grad
func.func @state_is_cleared_between(%dy: !y, %x: !x) {
  %0 = graft.weight_grad %dy, %x : (!y, !x) -> !w
  graft.clear @g
  graft.accumulate %0 into @g : !w
  return
}

// CHECK-LABEL: @state_is_read_between
// CHECK-NEXT: graft.weight_grad
func.func @state_is_read_between(%dy: !y, %x: !x) -> !w {
  %0 = graft.weight_grad %dy, %x : (!y, !x) -> !w
  %1 = graft.read @g : !w
  %2 = graft.add %1, %1 : (!w, !w) -> !w
  graft.accumulate %0 into @g : !w
  return %2 : !w
}

// CHECK-LABEL: @state_is_narrow
// CHECK-NEXT: graft.weight_grad
func.func @state_is_narrow(%dy: !y, %x: !x) {
  %0 = graft.weight_grad %dy, %x : (!y, !x) -> !w
  graft.accumulate %0 into @narrow : !w
  return
}

// -----

graft.parameter trainable @w : tensor<4x8xf32>
// expected-note @+1 {{declared here}}
graft.state @g : tensor<4x8xf32> is gradient of @w
func.func @transposed(%dy: tensor<?x4xf32>, %x: tensor<?x8xf32>) {
  // expected-error @+1 {{adds 'tensor<8x4xf32>', but @g holds 'tensor<4x8xf32>'}}
  graft.accumulate_weight_grad %x, %dy into @g : tensor<?x8xf32>, tensor<?x4xf32>
  return
}
