// RUN: graft-opt %s --graft-plan-memory=token-capacity=8 --mlir-print-debuginfo \
// RUN:   | graft-translate --graft-to-program | FileCheck %s

// CHECK:      "buffers": [
// CHECK-NEXT:   {"arena":"state","block":64,"nested":256,"offset":0,"shape":[8,8],"type":"nf4"}
// CHECK:        {"arena":"activations","offset":{{[0-9]+}},"shape":[-1,8],"type":"bf16"}
// CHECK:      "constants": [
// CHECK-NEXT:   "values":[0.5,"-inf","nan",
// CHECK:      "format": "graft-program"
// CHECK:      "arguments": {
// CHECK-NEXT:   "labels": [[#LABELS:]],
// CHECK-NEXT:   "tokens": [[#TOKENS:]]
// CHECK:      "instructions": [
// CHECK-NEXT:   {"attributes":{},"inputs":[1,[[#TOKENS]]],"location":"a \"quoted\"\nname","op":"embedding","outputs":{{\[}}[[#X:]]]}
// CHECK-NEXT:   {"attributes":{"function":"gelu_tanh"},"inputs":{{\[}}[[#X]]],"location":"{{.*}}program.mlir:{{[0-9]+}}","op":"unary","outputs":{{\[}}[[#Y:]]]}
// CHECK-NEXT:   "cost":{"flops_per_token":128{{(.0)?}}},"inputs":{{\[}}[[#X]],0,null,[[#Y]]],{{.*}}"op":"linear","outputs":{{\[}}[[#Y]]]}
// CHECK-NEXT:   {"attributes":{"probability":0.25,"site":7},"inputs":{{\[}}[[#Y]]],{{.*}}"op":"dropout"
// CHECK-NEXT:   "inputs":{{\[}}[[#Y]],[[#LABELS]]],{{.*}}"op":"cross_entropy","outputs":{{\[}}[[#LOSSES:]]]}
// CHECK-NEXT:   "inputs":{{\[}}[[#LOSSES]]],{{.*}}"op":"sum","outputs":{{\[}}[[#LOSS:]]]}
// CHECK-NEXT:   "inputs":{{\[}}[[#LOSS]]],{{.*}}"metric":0,"op":"metric"
// CHECK:      "results": {
// CHECK-NEXT:   "loss": [[#LOSS]]
// CHECK:      "linear_modules": [
// CHECK-NEXT:   "proj"
// CHECK-NEXT: ]
// CHECK:      "objective": {
// CHECK-NEXT:   "columns": ["labels","tokens"],
// CHECK-NEXT:   "metrics": [{"name":"loss_per_token","normalizer":"tokens"}],
// CHECK-NEXT:   "normalizer": "sequences"
// CHECK:      "parameters": [
// CHECK-NEXT:   {"buffer":0,"keys":["a","b"],"name":"w","state":{},"trainable":false,"transposed":true}
// CHECK-NEXT:   {"buffer":1,"init_bound":0.5,"keys":["table"],"name":"table"
// CHECK:      "token_capacity": 8
// CHECK:      "version": 3
// CHECK:      "vocabulary": 8

!x = tensor<?x8xbf16>
!indices = tensor<?xi32>
!packed = tensor<8x8x!graft.quantized<nf4, block = 64, nested = 256>>

module attributes {graft.vocabulary = 8,
                   graft.objective = #graft.objective<[labels, tokens] per sequences>} {
  graft.parameter @w : !packed {keys = ["a", "b"], transposed}
  graft.parameter @table : tensor<8x8xf16> {init_bound = 0.5}

  func.func @evaluate(%labels: !indices, %tokens: !indices, %rows: !graft.rows) -> tensor<f32> {
    %odd = graft.constant dense<[0.5, 0xFF800000, 0x7FC00000, 1.0]> : tensor<4xf32>
    %w = graft.read @w : !packed
    %table = graft.read @table : tensor<8x8xf16>
    %0 = graft.embedding %table, %tokens {module = "embed"}
        : (tensor<8x8xf16>, !indices) -> !x loc("a \"quoted\"\nname")
    %1 = graft.unary gelu_tanh %0 : (!x) -> !x
    %2 = graft.linear %0, %w plus %1 {module = "proj"} : (!x, !packed, !x) -> !x
    %3 = graft.dropout %2, %rows {probability = 0.25, site = 7} : (!x, !graft.rows) -> !x
    %losses = graft.cross_entropy %3, %labels : (!x, !indices) -> tensor<?xf32>
    %loss = graft.sum %losses : (tensor<?xf32>) -> tensor<f32>
    graft.metric "loss_per_token" %loss per tokens : tensor<f32>
    return %loss : tensor<f32>
  }
}
