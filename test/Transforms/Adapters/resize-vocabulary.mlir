// RUN: graft-opt %s -split-input-file -verify-diagnostics --graft-resize-vocabulary=size=12 | FileCheck %s

// CHECK: graft.vocabulary = 12
// CHECK-NEXT: @embed.weight : tensor<12x4xf32> {resized}
// CHECK-NEXT: @places.weight : tensor<10x4xf32>{{$}}
// CHECK-NEXT: @head.weight : tensor<12x4xf32> {resized}
// CHECK-NEXT: @head.bias : tensor<12xf32> {resized}
// CHECK: graft.unary tanh {{.*}} -> tensor<?x12xf32>
module attributes {graft.vocabulary = 10 : i64} {
  graft.parameter trainable @embed.weight : tensor<10x4xf32>
  graft.parameter trainable @places.weight : tensor<10x4xf32>
  graft.parameter trainable @head.weight : tensor<10x4xf32>
  graft.parameter trainable @head.bias : tensor<10xf32>
  func.func @forward(%tokens: tensor<?xi32>, %positions: tensor<?xi32>, %labels: tensor<?xi32>, %rows: !graft.rows) -> tensor<f32> {
    %table = graft.read @embed.weight : tensor<10x4xf32>
    %places = graft.read @places.weight : tensor<10x4xf32>
    %w = graft.read @head.weight : tensor<10x4xf32>
    %b = graft.read @head.bias : tensor<10xf32>
    %x = graft.embedding %table, %tokens {module = "embed"} : (tensor<10x4xf32>, tensor<?xi32>) -> tensor<?x4xf32>
    %p = graft.embedding %places, %positions {module = "places"} : (tensor<10x4xf32>, tensor<?xi32>) -> tensor<?x4xf32>
    %h = graft.add %x, %p : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
    %z = graft.linear %h, %w bias %b {module = "head"} : (tensor<?x4xf32>, tensor<10x4xf32>, tensor<10xf32>) -> tensor<?x10xf32>
    %capped = graft.unary tanh %z : (tensor<?x10xf32>) -> tensor<?x10xf32>
    %loss = graft.cross_entropy %capped, %labels : (tensor<?x10xf32>, tensor<?xi32>) -> tensor<f32>
    return %loss : tensor<f32>
  }
}

// -----

graft.parameter trainable @embed.weight : tensor<10x4xf32>
func.func @forward(%tokens: tensor<?xi32>, %positions: tensor<?xi32>, %labels: tensor<?xi32>, %rows: !graft.rows) -> tensor<f32> {
  %table = graft.read @embed.weight : tensor<10x4xf32>
  %x = graft.embedding %table, %tokens {module = "embed"} : (tensor<10x4xf32>, tensor<?xi32>) -> tensor<?x4xf32>
  %z = graft.linear %x, %table {module = "head"} : (tensor<?x4xf32>, tensor<10x4xf32>) -> tensor<?x10xf32>
  // expected-error @+1 {{takes the logits, so the vocabulary cannot be resized}}
  %some = graft.slice %z {dim = 1, start = 0} : (tensor<?x10xf32>) -> tensor<?x8xf32>
  %loss = graft.cross_entropy %some, %labels : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<f32>
  return %loss : tensor<f32>
}
