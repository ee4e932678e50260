// DEFINE: %{opt} = graft-opt --load-dialect-plugin=%test_plugin.so
// DEFINE: %{translate} = graft-translate --load-dialect-plugin=%test_plugin.so --graft-to-program

// A pass names the interface that it lacks.
// RUN: %refused %{opt} %s --graft-autodiff 2>&1 | FileCheck %s --check-prefix=DERIVATIVE
// DERIVATIVE: error: 'test.mixer' op has no derivative rule{{.*}} DifferentiableOpInterface
// RUN: %refused %{opt} %s --graft-partition 2>&1 | FileCheck %s --check-prefix=SHARDING
// SHARDING: error: 'test.bare' op has no sharding rule{{.*}} ShardableOpInterface
// RUN: %refused %{opt} %s --graft-add-evaluate=only --graft-split-sequences 2>&1 | FileCheck %s --check-prefix=CONTEXT
// CONTEXT: error: 'test.mixer' op mixes tokens, so context parallelism needs a sharding rule that divides its 2 heads

// A token mixer's heads limit the mesh.
// RUN: %refused %{opt} %s --graft-partition=tp=3 2>&1 | FileCheck %s --check-prefix=HEADS
// HEADS: tp can be at most 2

// An instruction keeps the op's dialect, its cost, and all of its attributes and properties.
// RUN: %{opt} %s --graft-add-evaluate=only --graft-plan-memory -o %t
// RUN: %{translate} %t | FileCheck %s
// CHECK: {"attributes":{"count":7,"function":"own","modules":[true,255,-3,"inf",[1,2],[0.5]]},"inputs":[null,{{[0-9]+}}],{{.*}}"op":"test.bare"
// CHECK: {"attributes":{"count":2,"operand_counts":[1,2]},"inputs":[{{[0-9]+,[0-9]+,[0-9]+}}],{{.*}}"op":"test.bare"
// CHECK: "cost":{"flops_per_pair":32{{.*}}"op":"test.mixer"

// RUN: sed 's/function = "own"/function = [f32]/' %t | %refused %{translate} 2>&1 | FileCheck %s --check-prefix=KIND
// KIND: error: 'test.bare' op has "function" = [f32], but a program holds only numbers

// RUN: %{opt} %s --graft-draw=output=- -o /dev/null | FileCheck %s --check-prefix=PICTURE
// PICTURE: test.bare

!ids = tensor<?xi32>
!x = tensor<?x8xf32>

graft.parameter trainable @table : tensor<8x8xf32>

func.func @forward(%tokens: !ids, %positions: !ids, %labels: !ids, %rows: !graft.rows) -> tensor<f32> {
  %table = graft.read @table : tensor<8x8xf32>
  %x = graft.embedding %table, %tokens : (tensor<8x8xf32>, !ids) -> !x
  %y = "test.bare"(%rows, %x) <{operandSegmentSizes = array<i32: 1, 0, 1>, function = "own",
      modules = [true, 255 : ui8, -3 : si16, 0x7F800000 : f32, array<i32: 1, 2>, array<f32: 0.5>]}>
      : (!graft.rows, !x) -> !x
  %z = "test.bare"(%rows, %x, %y, %y) <{operandSegmentSizes = array<i32: 1, 1, 2>, count = 2}>
      : (!graft.rows, !x, !x, !x) -> !x
  %mixed = "test.mixer"(%z, %rows) : (!x, !graft.rows) -> !x
  %loss = graft.cross_entropy %mixed, %labels : (!x, !ids) -> tensor<f32>
  return %loss : tensor<f32>
}
