// A graph that has `quantize` and `dequantize` of its own goes through the whole pipeline.

// RUN: graft-opt %s --graft-train-pipeline='dtype=bfloat16' \
// RUN:   | graft-translate --graft-to-program | FileCheck %s
// RUN: graft-opt %s --graft-train-pipeline='tp=2 dp=2 zero=3' \
// RUN:   | graft-translate --graft-to-program | FileCheck %s

// CHECK-DAG: "op":{{ ?}}"quantize"
// CHECK-DAG: "op":{{ ?}}"dequantize"
// CHECK-DAG: "seed":{{ ?}}7

!x = tensor<?x8xf32>
!square = tensor<8x8xf32>
!table = tensor<50x8xf32>
!fp8 = tensor<8x8x!graft.quantized<fp8, block = 32>>
!fp6 = tensor<50x8x!graft.quantized<fp6, block = 32>>
!indices = tensor<?xi32>

module attributes {graft.vocabulary = 50 : i64} {
  graft.parameter @embed.weight : !fp6
  graft.parameter @first.weight : !square
  graft.parameter @second.weight : !square
  graft.parameter @head.weight : !table

  func.func @forward(%tokens: !indices, %positions: !indices, %labels: !indices, %rows: !graft.rows)
      -> tensor<f32> {
    %packed = graft.read @embed.weight : !fp6
    %table = graft.dequantize %packed : (!fp6) -> !table
    %x0 = graft.embedding %table, %tokens {module = "embed"} : (!table, !indices) -> !x
    %w1 = graft.read @first.weight : !square
    %x1 = graft.linear %x0, %w1 {module = "first"} : (!x, !square) -> !x
    %w2 = graft.read @second.weight : !square
    %rounded = graft.quantize %w2 {seed = 7} : (!square) -> !fp8
    %x2 = graft.linear %x1, %rounded : (!x, !fp8) -> !x
    %head = graft.read @head.weight : !table
    %logits = graft.linear %x2, %head {module = "head"} : (!x, !table) -> tensor<?x50xf32>
    %loss = graft.cross_entropy %logits, %labels : (tensor<?x50xf32>, !indices) -> tensor<f32>
    return %loss : tensor<f32>
  }
}
