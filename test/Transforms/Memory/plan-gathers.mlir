// RUN: graft-opt %s --graft-plan-memory=token-capacity=32 -split-input-file | FileCheck %s

// Weights that one matmul reads as a single matrix are gathered end to end, in its order.
// CHECK-LABEL: func.func @evaluate
// CHECK: graft.wait {{.*}} {graft.offsets = array<i64: [[#UP:]],
// CHECK-SAME: {{[0-9]+}}, [[#UP - 1024]]>}
module attributes {graft.mesh = #graft.mesh<dp = 2>} {
  func.func @evaluate(%x: tensor<?x8xf32>, %up: tensor<8x8xf32>, %other: tensor<12x8xf32>,
                      %gate: tensor<16x8xf32>) -> (tensor<?x32xf32>, tensor<?x16xf32>, tensor<24x8xf32>) {
    %0 = graft.start all_gather over dp %up, %other, %gate : tensor<8x8xf32>, tensor<12x8xf32>, tensor<16x8xf32>
    %1:3 = graft.wait %0 : tensor<16x8xf32>, tensor<24x8xf32>, tensor<32x8xf32>
    %2:2 = graft.joint_matmul(%x, %x) by(%1#2, %1#0)
        {transposed, terms = array<i64: 1, 1>, scales = [1.0, 1.0], modules = []}
        : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<32x8xf32>, tensor<16x8xf32>) -> (tensor<?x32xf32>, tensor<?x16xf32>)
    return %2#0, %2#1, %1#1 : tensor<?x32xf32>, tensor<?x16xf32>, tensor<24x8xf32>
  }
}

// -----

// Four rows among three ranks arrive as six, beside a part of two.
// CHECK: graft.activation_bytes = 2048
module attributes {graft.mesh = #graft.mesh<dp = 3>} {
  func.func @evaluate(%part: tensor<2x64xf32>) -> tensor<4x64xf32> {
    %0 = graft.start all_gather over dp %part : tensor<2x64xf32>
    %1 = graft.wait %0 : tensor<4x64xf32>
    return %1 : tensor<4x64xf32>
  }
}
