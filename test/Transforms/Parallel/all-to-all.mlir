// RUN: graft-opt %s --graft-localize | FileCheck %s

// Between a share of the tokens and uneven parts of a dim, a rank sends only what its peer lacks.

!shares = tensor<?x5xf32, #graft.sharding<tp tokens / 2>>
!parts = tensor<?x5xf32, #graft.sharding<tp dim 1 [0:2] [2:5]>>

// CHECK-LABEL: module @tp1
// CHECK:       %[[FIRST:.*]] = graft.slice %arg0 {dim = 1 : i64, start = 0 : i64}
// CHECK-NEXT:  %[[SECOND:.*]] = graft.slice %arg0 {dim = 1 : i64, start = 2 : i64}
// CHECK-NEXT:  graft.start all_to_all over tp %[[FIRST]], %[[SECOND]]
// CHECK-NEXT:  %[[PART:.*]] = graft.wait {{.*}} : tensor<?x3xf32>
// CHECK-NEXT:  graft.start all_to_all over tp %[[PART]]
// CHECK-NEXT:  %[[SHARES:.*]]:2 = graft.wait {{.*}} : tensor<?x2xf32, #tokens>, tensor<?x3xf32, #tokens>
// CHECK-NEXT:  graft.concat %[[SHARES]]#0, %[[SHARES]]#1
module attributes {graft.mesh = #graft.mesh<tp = 2>} {
  func.func @there_and_back(%x: !shares) -> !shares {
    %0 = graft.reshard %x : (!shares) -> !parts
    %1 = graft.reshard %0 : (!parts) -> !shares
    return %1 : !shares
  }
}
