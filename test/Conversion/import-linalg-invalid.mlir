// RUN: graft-opt %s --split-input-file --graft-import-linalg --verify-diagnostics

// expected-error @+1 {{must use one tensor of integers, the token ids, but uses 2}}
func.func @with_a_mask(%ids: tensor<4xi32>, %mask: tensor<4xi32>) -> tensor<4xi32> {
  %0 = arith.muli %ids, %mask : tensor<4xi32>
  return %0 : tensor<4xi32>
}

// -----

// expected-error @+1 {{export it for one sequence of several tokens}}
func.func @batch(%ids: tensor<2x4xi32>) -> tensor<2x4xi32> {
  return %ids : tensor<2x4xi32>
}

// -----

// expected-error @+1 {{must first return the logits of each token; Graft adds the loss}}
func.func @no_logits(%ids: tensor<4xi32>) -> tensor<4xf32> {
  %0 = arith.sitofp %ids : tensor<4xi32> to tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @unknown_function(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  // expected-error @+1 {{cannot import this math.atan: it has no counterpart among Graft's ops}}
  %y = math.atan %x : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @in_a_body(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  %y = linalg.map ins(%x : tensor<4x4xf32>) outs(%zeros : tensor<4x4xf32>) (%in: f32, %_: f32) {
    // expected-error @+1 {{cannot import this math.atan}}
    %angle = math.atan %in : f32
    linalg.yield %angle : f32
  }
  return %y : tensor<4x4xf32>
}

// -----

func.func @shift(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  // expected-error @+1 {{cannot import this tensor.extract_slice: it moves data between tokens}}
  %earlier = tensor.extract_slice %x[0, 0] [3, 4] [1, 1] : tensor<4x4xf32> to tensor<3x4xf32>
  %y = tensor.insert_slice %earlier into %zeros[1, 0] [3, 4] [1, 1] : tensor<3x4xf32> into tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @softmax_over_tokens(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  // expected-error @+1 {{cannot import this linalg.softmax: it moves data between tokens}}
  %y = linalg.softmax dimension(0) ins(%x : tensor<4x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @tokens_as_features(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  // expected-error @+1 {{cannot import this linalg.matmul: it moves data between tokens}}
  %y = linalg.matmul ins(%zeros, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @product(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  %ones = arith.constant dense<1.0> : tensor<4xf32>
  // expected-error @+1 {{it reduces by arith.mulf, and not by a sum, a maximum or a minimum}}
  %all = linalg.reduce { arith.mulf } ins(%x : tensor<4x4xf32>) outs(%ones : tensor<4xf32>) dimensions = [1]
  %y = linalg.broadcast ins(%all : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  return %y : tensor<4x4xf32>
}

// -----

func.func @elided(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  // expected-error @+1 {{whose resource has been elided}}
  %counts = arith.constant dense_resource<__elided__> : tensor<4x4xi32>
  %factors = arith.sitofp %counts : tensor<4x4xi32> to tensor<4x4xf32>
  %y = arith.mulf %x, %factors : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @call(%tokens: tensor<4xi32>) -> tensor<4x4xf32> {
  %ids = arith.sitofp %tokens : tensor<4xi32> to tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %x = linalg.broadcast ins(%ids : tensor<4xf32>) outs(%zeros : tensor<4x4xf32>) dimensions = [1]
  // expected-error @+1 {{cannot import this func.call: it must be inlined first, as --inline does}}
  %y = call @layer(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
func.func private @layer(tensor<4x4xf32>) -> tensor<4x4xf32>

// -----

!x = tensor<?x4xf32>
func.func @all_but_the_last(%tokens: tensor<?xi32>) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %length = tensor.dim %tokens, %c0 : tensor<?xi32>
  %fewer = arith.subi %length, %c1 : index
  %ids = arith.sitofp %tokens : tensor<?xi32> to tensor<?xf32>
  %empty = tensor.empty(%length) : !x
  %x = linalg.broadcast ins(%ids : tensor<?xf32>) outs(%empty : !x) dimensions = [1]
  // expected-error @+1 {{it moves data between tokens}}
  %y = tensor.extract_slice %x[0, 0] [%fewer, 4] [1, 1] : !x to !x
  return %y : !x
}

// -----

!x = tensor<?x4xf32>
func.func @one_more(%tokens: tensor<?xi32>) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %length = tensor.dim %tokens, %c0 : tensor<?xi32>
  %fewer = arith.subi %length, %c1 : index
  %ids = arith.sitofp %tokens : tensor<?xi32> to tensor<?xf32>
  %empty = tensor.empty(%length) : !x
  %x = linalg.broadcast ins(%ids : tensor<?xf32>) outs(%empty : !x) dimensions = [1]
  // expected-error @+1 {{it moves data between tokens}}
  %y = tensor.pad %x low[0, 0] high[1, 0] {
  ^bb0(%t: index, %d: index):
    %zero = arith.constant 0.0 : f32
    tensor.yield %zero : f32
  } : !x to !x
  return %y : !x
}

// -----

!x = tensor<?x4xf32>
func.func @into_all_but_the_last(%tokens: tensor<?xi32>) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %length = tensor.dim %tokens, %c0 : tensor<?xi32>
  %fewer = arith.subi %length, %c1 : index
  %ids = arith.sitofp %tokens : tensor<?xi32> to tensor<?xf32>
  %empty = tensor.empty(%length) : !x
  %x = linalg.broadcast ins(%ids : tensor<?xf32>) outs(%empty : !x) dimensions = [1]
  // expected-error @+1 {{it moves data between tokens}}
  %y = tensor.insert_slice %empty into %x[0, 0] [%fewer, 4] [1, 1] : !x into !x
  return %y : !x
}
