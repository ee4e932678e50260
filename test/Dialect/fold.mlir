// RUN: graft-opt %s --canonicalize | FileCheck %s

!x = tensor<?x8xf32>
!narrow = tensor<?x8xbf16>
!scalar = tensor<f32>

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: !x, %rows: !graft.rows) -> !x {
  %zero = graft.constant dense<0.0> : tensor<f32>
  %one = graft.constant dense<1.0> : tensor<f32>
  %0 = graft.add %zero, %x : (!scalar, !x) -> !x
  %1 = graft.sub %0, %zero : (!x, !scalar) -> !x
  %2 = graft.mul %one, %1 : (!scalar, !x) -> !x
  %3 = graft.div %2, %one : (!x, !scalar) -> !x
  %4 = graft.pow %3 {exponent = 1.0} : (!x) -> !x
  %5 = graft.cast %4 : (!x) -> !x
  %6 = graft.unary neg %5 : (!x) -> !x
  %7 = graft.unary neg %6 : (!x) -> !x
  %8 = graft.dropout %7, %rows {probability = 0.0, site = 0} : (!x, !graft.rows) -> !x
  %9 = graft.transpose %8 {permutation = array<i64: 0, 1>} : (!x) -> !x
  %10 = graft.slice %9 {dim = 1, start = 0} : (!x) -> !x
  %11 = graft.pad %10 {dim = 1, start = 0} : (!x) -> !x
  %12 = graft.concat %11 {dim = 1} : (!x) -> !x
  %13 = graft.broadcast %12 : (!x) -> !x
  %14 = graft.sum %13 : (!x) -> !x
  %15 = graft.mean %14 : (!x) -> !x
  %max = graft.max %15 : (!x) -> !x
  %16 = graft.reshape %max : (!x) -> tensor<?x2x4xf32>
  %17 = graft.reshape %16 : (tensor<?x2x4xf32>) -> !x
  return %17 : !x
}

// CHECK-LABEL: @not_identities
// CHECK: graft.sub
// CHECK: graft.div
// CHECK: graft.transpose
// CHECK: graft.mul {{.*}} -> tensor<?x2x2xbf16>
func.func @not_identities(%x: tensor<?x2x2xf32>) -> tensor<?x2x2xbf16> {
  %zero = graft.constant dense<0.0> : tensor<f32>
  %one = graft.constant dense<1.0> : tensor<f32>
  %0 = graft.sub %zero, %x : (!scalar, tensor<?x2x2xf32>) -> tensor<?x2x2xf32>
  %1 = graft.div %one, %0 : (!scalar, tensor<?x2x2xf32>) -> tensor<?x2x2xf32>
  %2 = graft.transpose %1 {permutation = array<i64: 0, 2, 1>} : (tensor<?x2x2xf32>) -> tensor<?x2x2xf32>
  %3 = graft.mul %2, %one : (tensor<?x2x2xf32>, !scalar) -> tensor<?x2x2xbf16>
  return %3 : tensor<?x2x2xbf16>
}

// CHECK-LABEL: @detour_through_fp32
// CHECK-NEXT: return %arg0
func.func @detour_through_fp32(%x: !narrow) -> !narrow {
  %0 = graft.cast %x : (!narrow) -> !x
  %1 = graft.cast %0 : (!x) -> !narrow
  return %1 : !narrow
}

// CHECK-LABEL: @rounding_stays
// CHECK-COUNT-2: graft.cast
func.func @rounding_stays(%x: !x) -> !x {
  %0 = graft.cast %x : (!x) -> !narrow
  %1 = graft.cast %0 : (!narrow) -> !x
  return %1 : !x
}

// CHECK-LABEL: @reshaped_constant
// CHECK-NEXT: %[[C:.*]] = graft.constant {{.*}} : tensor<1x2xf32>
// CHECK-NEXT: return %[[C]]
func.func @reshaped_constant() -> tensor<1x2xf32> {
  %0 = graft.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %1 = graft.reshape %0 : (tensor<2xf32>) -> tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}
