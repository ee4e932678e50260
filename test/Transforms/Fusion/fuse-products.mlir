// RUN: graft-opt %s --split-input-file --graft-fuse-products | FileCheck %s
// RUN: graft-opt %s --split-input-file --graft-fuse-products -o %t.once
// RUN: graft-opt %t.once --split-input-file --graft-fuse-products | FileCheck %s

!x = tensor<?x8xf32>
!r = tensor<?x2xf32>
!w = tensor<8x8xf32>
!a = tensor<2x8xf32>
!b = tensor<8x2xf32>

// Three layers, two of them with adapters, are two matmuls. What needs the first has to wait.
// CHECK-LABEL: func.func @forward
// CHECK-SAME:    (%[[X:.*]]: tensor<?x8xf32>, %[[W:.*]]: tensor<8x8xf32>, %[[A:.*]]: tensor<2x8xf32>, %[[B:.*]]: tensor<8x2xf32>, %[[BIAS:.*]]: tensor<8xf32>)
// CHECK:      %[[R:.*]]:2 = graft.joint_matmul(%[[X]], %[[X]]) by(%[[A]], %[[A]])
// CHECK-SAME:   scales = [2.000000e+00, 1.000000e+00], terms = array<i64: 1, 1>, transposed
// CHECK-NEXT: %[[Y:.*]]:3 = graft.joint_matmul(%[[X]], %[[R]]#0, %[[X]], %[[X]], %[[R]]#1)
// CHECK-SAME:   by(%[[W]], %[[B]], %[[W]], %[[W]], %[[B]]) bias(%[[BIAS]])
// CHECK-SAME:   biased = array<i64: 1>, modules = ["q", "k", "v"], {{.*}} terms = array<i64: 2, 1, 2>
// CHECK-NEXT: %[[Q:.*]] = graft.unary silu %[[Y]]#0
// CHECK-NEXT: return %[[Q]], %[[Y]]#1, %[[Y]]#2
func.func @forward(%x: !x, %w: !w, %a: !a, %b: !b, %bias: tensor<8xf32>) -> (!x, !x, !x) {
  %two = graft.constant dense<2.0> : tensor<f32>
  %q0 = graft.linear %x, %w {module = "q"} : (!x, !w) -> !x
  %q1 = graft.linear %x, %a : (!x, !a) -> !r
  %q2 = graft.mul %q1, %two : (!r, tensor<f32>) -> !r
  %q3 = graft.linear %q2, %b plus %q0 : (!r, !b, !x) -> !x
  %q = graft.unary silu %q3 : (!x) -> !x
  %k = graft.linear %x, %w bias %bias {module = "k"} : (!x, !w, tensor<8xf32>) -> !x
  %v0 = graft.linear %x, %w {module = "v"} : (!x, !w) -> !x
  %v1 = graft.linear %x, %a : (!x, !a) -> !r
  %v = graft.linear %v1, %b plus %v0 : (!r, !b, !x) -> !x
  return %q, %k, %v : !x, !x, !x
}

// -----

!x = tensor<?x8xf32>
!w = tensor<8x8xf32>

// CHECK-LABEL: func.func @backward
// CHECK-NEXT: %[[SUM:.*]] = graft.joint_matmul(%arg0, %arg1) by(%arg3, %arg3) plus(%arg2)
// CHECK-SAME:   added = array<i64: 0>, scales = [1.000000e+00], terms = array<i64: 2>}
// CHECK-NEXT: return %[[SUM]]
func.func @backward(%dq: !x, %dk: !x, %rest: !x, %w: !w) -> !x {
  %0 = graft.matmul %dq, %w plus %rest : (!x, !w, !x) -> !x
  %1 = graft.matmul %dk, %w plus %0 : (!x, !w, !x) -> !x
  return %1 : !x
}

// -----

!x = tensor<?x8xf32>
!w = tensor<8x8xf32>

// A partial sum that something else sees stays, as does a matmul that needs its sibling.
// CHECK-LABEL: func.func @evaluate
// CHECK-NOT: graft.joint_matmul
func.func @evaluate(%x: !x, %w: !w) -> (!x, !x) {
  %0 = graft.linear %x, %w : (!x, !w) -> !x
  %1 = graft.linear %x, %w plus %0 : (!x, !w, !x) -> !x
  return %0, %1 : !x, !x
}
