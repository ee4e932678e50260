// RUN: graft-opt %s --split-input-file --graft-plan-memory=token-capacity=30 --verify-diagnostics \
// RUN:   | FileCheck %s

// With 30 tokens padded to 32, a ?x8xf32 buffer has 1,024 bytes. Every plan is also proved by the
// pass itself, so these tests need only pin the sizes.

// A chain needs two buffers however long it is.
// CHECK-LABEL: module @chain attributes {graft.activation_bytes = 2048 : i64, graft.state_bytes = 256 : i64, graft.token_capacity = 30
!x = tensor<?x8xf32>
!w = tensor<8x8xf32>
module @chain {
  // CHECK: graft.parameter @w : tensor<8x8xf32> {graft.offset = 0 : i64}
  graft.parameter @w : !w
  func.func @evaluate(%x: !x) -> !x {
    %w = graft.read @w : !w
    %0 = graft.linear %x, %w : (!x, !w) -> !x
    %1 = graft.linear %0, %w : (!x, !w) -> !x
    %2 = graft.linear %1, %w : (!x, !w) -> !x
    return %2 : !x
  }
}

// -----

// CHECK-LABEL: module @in_place attributes {graft.activation_bytes = 1024 : i64, graft.state_bytes = 256 : i64
!x = tensor<?x8xf32>
module @in_place {
  func.func @evaluate(%x: !x) -> tensor<?x2x4xf32> {
    %two = graft.constant dense<2.0> : tensor<f32>
    %same = graft.constant dense<2.0> : tensor<f32>
    %0 = graft.mul %x, %two : (!x, tensor<f32>) -> !x
    %1 = graft.add %0, %same : (!x, tensor<f32>) -> !x
    %2 = graft.reshape %1 : (!x) -> tensor<?x2x4xf32>
    %3 = graft.rms_norm %2 {epsilon = 0.5} : (tensor<?x2x4xf32>) -> tensor<?x2x4xf32>
    return %3 : tensor<?x2x4xf32>
  }
}

// -----

// CHECK-LABEL: module @live_through_a_view attributes {graft.activation_bytes = 2048 : i64
!x = tensor<?x8xf32>
module @live_through_a_view {
  func.func @evaluate(%x: !x) -> tensor<?x2x4xf32> {
    %view = graft.reshape %x : (!x) -> tensor<?x2x4xf32>
    %0 = graft.unary neg %x : (!x) -> !x
    return %view : tensor<?x2x4xf32>
  }
}

// -----

// CHECK-LABEL: module @addend_is_the_input attributes {graft.activation_bytes = 2048 : i64
!x = tensor<?x8xf32>
!w = tensor<8x8xf32>
module @addend_is_the_input {
  graft.parameter @w : !w
  func.func @evaluate(%x: !x) -> !x {
    %w = graft.read @w : !w
    %0 = graft.linear %x, %w plus %x : (!x, !w, !x) -> !x
    return %0 : !x
  }
}

// -----

// CHECK-LABEL: module @weights_are_not_overwritten attributes {graft.activation_bytes = 256 : i64
module @weights_are_not_overwritten {
  graft.parameter @w : tensor<8xf32>
  func.func @evaluate() -> tensor<8xf32> {
    %w = graft.read @w : tensor<8xf32>
    %0 = graft.unary neg %w : (tensor<8xf32>) -> tensor<8xf32>
    return %0 : tensor<8xf32>
  }
}

// -----

// A saved value lives on into @backward, where it can be written over.
// CHECK-LABEL: module @saved attributes {graft.activation_bytes = 2560 : i64
!x = tensor<?x8xf32>
module @saved {
  // CHECK: @forward(%arg0: tensor<?x8xf32> {graft.offset = [[OFFSET:[0-9]+]] : i64})
  func.func @forward(%x: !x) -> (tensor<f32>, !x) {
    %0 = graft.unary exp %x : (!x) -> !x
    %1 = graft.sum %0 : (!x) -> tensor<f32>
    return %1, %x : tensor<f32>, !x
  }
  // CHECK: graft.mul {{.*}} {graft.offsets = array<i64: [[OFFSET]]>}
  func.func @backward(%scale: tensor<f32>, %x: !x) {
    %0 = graft.mul %x, %scale : (!x, tensor<f32>) -> !x
    return
  }
}

// -----

// Half a byte an element, a byte a block, and four bytes for each nested block and for the mean.
// CHECK-LABEL: module @packed attributes {{.*}}graft.state_bytes = 541184 : i64
module @packed {
  graft.parameter @w : tensor<1024x1024x!graft.quantized<nf4, block = 64, nested = 256>>
}

// -----

// CHECK-LABEL: module @past_32_bits attributes {graft.activation_bytes = 25769803776 : i64
module @past_32_bits {
  func.func @evaluate(%x: tensor<?x134217728xf32>) -> tensor<?x134217728xbf16> {
    %0 = graft.cast %x : (tensor<?x134217728xf32>) -> tensor<?x134217728xbf16>
    return %0 : tensor<?x134217728xbf16>
  }
}

// -----

graft.parameter @w : tensor<8xf32>
graft.state @g : tensor<8xf32> is gradient of @w
func.func @update(%x: tensor<8xf32>) -> tensor<f32> {
  %g = graft.read @g : tensor<8xf32>
  // expected-note @+1 {{it was changed here}}
  graft.accumulate %x into @g : tensor<8xf32>
  // expected-error @+1 {{uses a value whose slot has changed since}}
  %0 = graft.global_norm %g : tensor<8xf32>
  return %0 : tensor<f32>
}

// -----

// expected-error @+1 {{cannot plan an argument of type 'tensor<?x?xf32>'}}
func.func @evaluate(%x: tensor<?x?xf32>) {
  return
}

// -----

func.func @forward(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  return %x, %x : tensor<f32>, tensor<f32>
}
// expected-error @+1 {{@backward must take the types that @forward returns}}
func.func @backward(%x: tensor<f32>) {
  return
}
