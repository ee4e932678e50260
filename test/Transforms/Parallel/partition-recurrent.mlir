// RUN: graft-opt %s --graft-partition --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=graft.reshard
// RUN: graft-opt %s --graft-partition --graft-localize | FileCheck %s --check-prefix=RANKS

// The channels before a scan follow its heads, though an activation comes first. Each rank has its
// own values, and all of the one query and key that the heads share.
// CHECK: @projection : tensor<18x4xf32, #graft.sharding<tp dim 0 [0:4, 8:16] [4:14, 16:18]>>
// CHECK: @taps : tensor<14x4xf32, #graft.sharding<tp dim 0 [0:4, 8:14] [4:14]>>

// RANKS: graft.causal_conv {{.*}} -> tensor<?x10xf32>
// RANKS: graft.linear_attention {{.*}}first_head = 0 : i64, group = 4 : i64{{.*}} -> tensor<?x2x2xf32>
// RANKS: graft.linear_attention {{.*}}first_head = 2 : i64, group = 4 : i64{{.*}} -> tensor<?x2x2xf32>
!keys = tensor<?x1x3xf32>
!values = tensor<?x4x2xf32>
!gates = tensor<?x4xf32>
!mixed = tensor<?x14xf32>
graft.parameter @projection : tensor<18x4xf32>
graft.parameter @taps : tensor<14x4xf32>
func.func @forward(%x: tensor<?x4xf32>, %rows: !graft.rows) {
  %w = graft.read @projection : tensor<18x4xf32>
  %taps = graft.read @taps : tensor<14x4xf32>
  %all = graft.linear %x, %w : (tensor<?x4xf32>, tensor<18x4xf32>) -> tensor<?x18xf32>
  %0 = graft.slice %all {dim = 1, start = 0} : (tensor<?x18xf32>) -> !mixed
  %g = graft.slice %all {dim = 1, start = 14} : (tensor<?x18xf32>) -> !gates
  %1 = graft.causal_conv %0, %taps, %rows : (!mixed, tensor<14x4xf32>, !graft.rows) -> !mixed
  %2 = graft.unary silu %1 : (!mixed) -> !mixed
  %3 = graft.slice %2 {dim = 1, start = 0} : (!mixed) -> tensor<?x8xf32>
  %4 = graft.slice %2 {dim = 1, start = 8} : (!mixed) -> tensor<?x3xf32>
  %5 = graft.slice %2 {dim = 1, start = 11} : (!mixed) -> tensor<?x3xf32>
  %v = graft.reshape %3 : (tensor<?x8xf32>) -> !values
  %k = graft.reshape %4 : (tensor<?x3xf32>) -> !keys
  %q = graft.reshape %5 : (tensor<?x3xf32>) -> !keys
  %y = graft.linear_attention %q, %k, %v, %g, %g, %rows
      : (!keys, !keys, !values, !gates, !gates, !graft.rows) -> !values
  return
}
