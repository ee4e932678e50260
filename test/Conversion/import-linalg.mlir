// RUN: graft-opt %s --graft-import-linalg='function=main' | FileCheck %s
// RUN: graft-opt %s --graft-import-linalg='function=main names=words,head.kernel frozen=words' \
// RUN:   | FileCheck %s --check-prefix=NAMED
// RUN: graft-opt %s --graft-import-linalg='function=moves' | FileCheck %s --check-prefix=MOVES
// RUN: graft-opt %s --graft-import-linalg='function=attends' --graft-raise \
// RUN:   | FileCheck %s --check-prefix=ATTENDS
// RUN: graft-opt %s --graft-import-linalg='function=resources weights=%t.safetensors' \
// RUN:   | FileCheck %s --check-prefix=RESOURCES
// RUN: grep -a -o '{"table":.*}}' %t.safetensors | FileCheck %s --check-prefix=HEADER
// RUN: graft-opt %s --graft-import-linalg='function=resources' -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNSAVED

// RUN: graft-opt %s --graft-import-linalg='function=positions frozen=table weights=%t.safetensors' \
// RUN:   | FileCheck %s --check-prefix=BUFFER
// RUN: graft-opt %s --graft-import-linalg='function=positions trained=table weights=%t.safetensors' \
// RUN:   | FileCheck %s --check-prefix=LEARNED
// RUN: not graft-opt %s --graft-import-linalg='function=positions' 2>&1 | FileCheck %s --check-prefix=UNDECIDED
// RUN: graft-opt %s --graft-import-linalg='function=heads names=qkv' 2>&1 | FileCheck %s --check-prefix=HEADS

// RUN: not graft-opt %s --graft-import-linalg 2>&1 | FileCheck %s --check-prefix=WHICH
// WHICH: there are 6 public functions; name one with the option function
// RUN: not graft-opt %s --graft-import-linalg='function=main names=a' 2>&1 | FileCheck %s --check-prefix=COUNT
// COUNT: names has 1 entries, but 2 arguments are weights
// RUN: not graft-opt %s --graft-import-linalg='function=main names=a,a' 2>&1 | FileCheck %s --check-prefix=TAKEN
// TAKEN: argument 2 cannot be named 'a'
// RUN: not graft-opt %s --graft-import-linalg='function=main frozen=a' 2>&1 | FileCheck %s --check-prefix=FROZEN
// FROZEN: the function uses no weight 'a'
// RUN: not graft-opt %s --graft-import-linalg='function=main weights=%t.none' 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: no weight came as a resource
// RUN: not graft-opt %s --graft-import-linalg='function=main' --graft-import-linalg 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWICE
// TWICE: this is a graph of Graft's already

#id = affine_map<(t, d) -> (t)>
#all = affine_map<(t, d) -> (t, d)>
!x = tensor<6x4xf32>
!pairs = tensor<6x6xf32>

// CHECK: graft.max_positions = 6
// CHECK: graft.parameter trainable @params.words.weight : tensor<4x4xf32> {keys = ["params.words.embedding", "params.words.weight"]}
// CHECK: graft.parameter trainable @arg2.weight : tensor<4x4xf32> {keys = ["arg2", "arg2.weight"]}
// CHECK: graft.embedding {{.*}} {module = "params.words"}
// CHECK: graft.matmul {{.*}} {module = "arg2"} : (tensor<?x4xf32>, tensor<4x4xf32>)
// CHECK: graft.cross_entropy

// NAMED: graft.parameter @words.weight :
// NAMED: graft.parameter trainable @head.weight :
// NAMED: graft.matmul {{.*}} {module = "head"}
func.func @main(%ids: tensor<6xi32>, %table: tensor<4x4xf32> loc("params['words']['embedding']"),
                %head: tensor<4x4xf32>) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %x = linalg.generic {indexing_maps = [#id, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<6xi32>) outs(%zeros : !x) {
  ^bb0(%id: i32, %_: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %entry = tensor.extract %table[%row, %column] : tensor<4x4xf32>
    linalg.yield %entry : f32
  } -> !x
  %y = linalg.matmul ins(%x, %head : !x, tensor<4x4xf32>) outs(%zeros : !x) -> !x
  return %y : !x
}

// MOVES: %[[X:.*]] = graft.embedding
// MOVES: %[[PART:.*]] = graft.slice %[[X]] {dim = 1 : i64, start = 1 : i64} {{.*}} -> tensor<?x2xf32>
// MOVES: %[[SOFT:.*]] = graft.softmax %[[PART]]
// MOVES: graft.concat %{{.*}}, %[[SOFT]], %{{.*}} {dim = 1 : i64} {{.*}} -> tensor<?x4xf32>
func.func @moves(%ids: tensor<6xi32>, %table: tensor<4x4xf32>) -> !x {
  %empty = tensor.empty() : !x
  %x = linalg.generic {indexing_maps = [#id, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<6xi32>) outs(%empty : !x) {
  ^bb0(%id: i32, %_: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %entry = tensor.extract %table[%row, %column] : tensor<4x4xf32>
    linalg.yield %entry : f32
  } -> !x
  %part = tensor.extract_slice %x[0, 1] [6, 2] [1, 1] : !x to tensor<6x2xf32>
  %soft = linalg.softmax dimension(1) ins(%part : tensor<6x2xf32>) outs(%part : tensor<6x2xf32>) -> tensor<6x2xf32>
  %one = arith.constant 1.0 : f32
  %y = tensor.pad %soft low[0, 1] high[0, 1] {
  ^bb0(%t: index, %d: index):
    tensor.yield %one : f32
  } : tensor<6x2xf32> to !x
  return %y : !x
}

// The scores have the keys along their rows, which only the softmax tells.
// ATTENDS: %[[X:.*]] = graft.embedding
// ATTENDS: graft.attention {{.*}} {scale = 1.000000e+00 : f64, window = 3 : i64}
func.func @attends(%ids: tensor<6xi32>, %table: tensor<4x4xf32>) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %x = linalg.generic {indexing_maps = [#id, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<6xi32>) outs(%zeros : !x) {
  ^bb0(%id: i32, %_: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %entry = tensor.extract %table[%row, %column] : tensor<4x4xf32>
    linalg.yield %entry : f32
  } -> !x
  %seen = arith.constant dense<[[1, 1, 1, 0, 0, 0], [0, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 0],
                                [0, 0, 0, 1, 1, 1], [0, 0, 0, 0, 1, 1], [0, 0, 0, 0, 0, 1]]> : tensor<6x6xi1>
  %none = arith.constant dense<0.0> : !pairs
  %masked = arith.constant dense<-1.0e30> : !pairs
  // The product widens these inside its loops.
  %narrow = arith.truncf %x : !x to tensor<6x4xbf16>
  %scores = linalg.contract
      indexing_maps = [affine_map<(k, q, d) -> (k, d)>, affine_map<(k, q, d) -> (q, d)>, affine_map<(k, q, d) -> (k, q)>]
      ins(%narrow, %narrow : tensor<6x4xbf16>, tensor<6x4xbf16>) outs(%none : !pairs) -> !pairs
  %visible = arith.select %seen, %scores, %masked : tensor<6x6xi1>, !pairs
  %weights = linalg.softmax dimension(0) ins(%visible : !pairs) outs(%none : !pairs) -> !pairs
  %y = linalg.contract
      indexing_maps = [affine_map<(k, q, d) -> (k, q)>, affine_map<(k, q, d) -> (k, d)>, affine_map<(k, q, d) -> (q, d)>]
      ins(%weights, %x : !pairs, !x) outs(%zeros : !x) -> !x
  return %y : !x
}

// RESOURCES-NOT: graft.max_positions
// RESOURCES: graft.parameter trainable @table.weight : tensor<2x2xf32>
// RESOURCES-NOT: dialect_resources
// HEADER: {"table":{"data_offsets":[0,8],"dtype":"BF16","shape":[2,2]}}
// UNSAVED: warning: a graph holds no weights
func.func @resources(%ids: tensor<?xi64>) -> tensor<?x2xbf16> {
  %table = arith.constant dense_resource<table> : tensor<2x2xbf16>
  %c0 = arith.constant 0 : index
  %length = tensor.dim %ids, %c0 : tensor<?xi64>
  %empty = tensor.empty(%length) : tensor<?x2xbf16>
  %x = linalg.generic {indexing_maps = [#id, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<?xi64>) outs(%empty : tensor<?x2xbf16>) {
  ^bb0(%id: i64, %_: bf16):
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 1 : index
    %entry = tensor.extract %table[%row, %column] : tensor<2x2xbf16>
    linalg.yield %entry : bf16
  } -> tensor<?x2xbf16>
  return %x : tensor<?x2xbf16>
}

// BUFFER: graft.parameter @table.weight
// LEARNED: graft.parameter trainable @table.weight
// UNDECIDED: name each of these in the option trained or frozen: table
func.func @positions(%ids: tensor<2xi32>) -> tensor<2x2xbf16> {
  %table = arith.constant dense_resource<table> : tensor<2x2xbf16>
  %numbers = arith.sitofp %ids : tensor<2xi32> to tensor<2xbf16>
  %x = linalg.broadcast ins(%numbers : tensor<2xbf16>) outs(%table : tensor<2x2xbf16>) dimensions = [1]
  %y = arith.addf %x, %table : tensor<2x2xbf16>
  return %y : tensor<2x2xbf16>
}

// HEADS: warning: matmuls reshape or slice 1 of the weights, such as 'qkv'
func.func @heads(%ids: tensor<6xi32>, %weight: tensor<4x2x2xf32>) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %numbers = arith.sitofp %ids : tensor<6xi32> to tensor<6xf32>
  %x = linalg.broadcast ins(%numbers : tensor<6xf32>) outs(%zeros : !x) dimensions = [1]
  %matrix = tensor.collapse_shape %weight [[0], [1, 2]] : tensor<4x2x2xf32> into tensor<4x4xf32>
  %y = linalg.matmul ins(%x, %matrix : !x, tensor<4x4xf32>) outs(%zeros : !x) -> !x
  return %y : !x
}

{-#
  dialect_resources: { builtin: { table: "0x02000000803F004040408040" } }
#-}
