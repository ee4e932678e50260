// RUN: graft-opt %plugin %s --own-swiglu=beta=2 | graft-opt %plugin | FileCheck %s
// RUN: graft-opt %plugin %s --own-swiglu --mlir-pass-statistics 2>&1 | FileCheck %s --check-prefix=COUNT

// COUNT: (S) 1 activations-replaced

!x = tensor<?x8xf32>

// CHECK-LABEL: @replaces_silu
// CHECK: own.swiglu %arg0, %arg1 {beta = 2.0
func.func @replaces_silu(%gate: !x, %up: !x) -> !x {
  %y = graft.gated silu %gate, %up : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @leaves_gelu
// CHECK: graft.gated gelu
func.func @leaves_gelu(%gate: !x, %up: !x) -> !x {
  %y = graft.gated gelu %gate, %up : (!x, !x) -> !x
  return %y : !x
}
