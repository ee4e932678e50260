// What graft-plan-memory, and graft-translate after it, prove about the ranks of a mesh.
// RUN: graft-opt %s --split-input-file --graft-plan-memory --verify-diagnostics | FileCheck %s

// Until the wait, nothing may take the place of the input, the output or the staging buffer.
// CHECK-LABEL: func.func @in_flight
// CHECK-SAME: %arg0: tensor<64xf32> {graft.offset = 512
// CHECK-NEXT: graft.start {{.*}} {graft.offsets = array<i64: 0>}
// CHECK-NEXT: graft.unary neg %arg0 {graft.offsets = array<i64: 1024>}
// CHECK-NEXT: graft.wait {{.*}} {graft.offsets = array<i64: 768>}
module attributes {graft.mesh = #graft.mesh<dp = 2>} {
  func.func @in_flight(%x: tensor<64xf32>) -> tensor<64xf32> {
    %transfer = graft.start all_reduce over dp %x : tensor<64xf32>
    %0 = graft.unary neg %x : (tensor<64xf32>) -> tensor<64xf32>
    %sum = graft.wait %transfer : tensor<64xf32>
    return %sum : tensor<64xf32>
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<dp = 2>} {
  graft.parameter trainable @w : tensor<8xf32>
  graft.state @g : tensor<8xf32> is gradient of @w
  func.func @cleared_in_flight() {
    %g = graft.read @g : tensor<8xf32>
    %transfer = graft.start all_reduce over dp %g : tensor<8xf32>
    // expected-note @+1 {{it was changed here}}
    graft.clear @g
    // expected-error @+1 {{uses a value whose slot has changed since}}
    %sum = graft.wait %transfer : tensor<8xf32>
    return
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<tp = 2>} {
  module attributes {graft.tp_index = 0 : i64} {
    func.func @swapped(%x: tensor<8xf32>, %y: tensor<4xf32>) {
      // expected-error @+1 {{would wait forever for the rank at stage 0, tp index 1}}
      %0 = graft.start all_reduce over tp %x : tensor<8xf32>
      %1 = graft.start all_reduce over tp %y : tensor<4xf32>
      %2 = graft.wait %0 : tensor<8xf32>
      %3 = graft.wait %1 : tensor<4xf32>
      return
    }
  }
  module attributes {graft.tp_index = 1 : i64} {
    func.func @swapped(%x: tensor<8xf32>, %y: tensor<4xf32>) {
      // expected-note @+1 {{that rank issues this instead}}
      %1 = graft.start all_reduce over tp %y : tensor<4xf32>
      %0 = graft.start all_reduce over tp %x : tensor<8xf32>
      %2 = graft.wait %0 : tensor<8xf32>
      %3 = graft.wait %1 : tensor<4xf32>
      return
    }
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<pp = 2>} {
  module attributes {graft.stage = 0 : i64} {}
  module attributes {graft.stage = 1 : i64} {
    func.func @alone(%x: tensor<f32>) {
      // expected-error @+1 {{would wait forever for the rank at stage 0, tp index 0}}
      %0 = graft.start all_reduce over all %x : tensor<f32>
      %1 = graft.wait %0 : tensor<f32>
      return
    }
  }
}

// -----

module attributes {graft.mesh = #graft.mesh<pp = 2>} {
  module attributes {graft.stage = 0 : i64} {
    func.func @evaluate(%x: tensor<f32>) {
      // expected-error @+1 {{spans stages, which @evaluate can reach only through its ports}}
      %0 = graft.start all_reduce over pp %x : tensor<f32>
      %1 = graft.wait %0 : tensor<f32>
      return
    }
  }
  module attributes {graft.stage = 1 : i64} {}
}

// -----

module attributes {graft.mesh = #graft.mesh<pp = 2>} {
  module attributes {graft.stage = 0 : i64} {
    // expected-error @+1 {{what @evaluate of stage 0 sends is not what the neighbouring virtual stage takes}}
    func.func @evaluate(%x: tensor<?x8xf32>) -> tensor<?x8xf32> { return %x : tensor<?x8xf32> }
  }
  module attributes {graft.stage = 1 : i64} {
    // expected-note @+1 {{that is @evaluate}}
    func.func @evaluate(%x: tensor<?x8xbf16>) { return }
  }
}

// -----

// expected-error @+1 {{the mesh needs a module for each of its 2 stages}}
module attributes {graft.mesh = #graft.mesh<pp = 2>} {
  module attributes {graft.stage = 1 : i64} {}
}

// -----

module attributes {graft.mesh = #graft.mesh<dp = 2>} {
  // expected-error @+1 {{is not this rank's part of 'tensor<9xf32>'}}
  graft.parameter @w : tensor<4xf32> {whole = tensor<9xf32>, gathered = tensor<9xf32>}
}
