// RUN: graft-opt %s --inline --graft-import-linalg | FileCheck %s
// CHECK: graft.unary log1p

func.func private @layer(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = math.log1p %x : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

func.func @main(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %empty = tensor.empty() : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%empty : tensor<4x4xf32>) dimensions = [1]
  %y = call @layer(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
