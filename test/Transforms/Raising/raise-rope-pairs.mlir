// RUN: graft-opt %s --graft-raise | FileCheck %s

// Each of these edits makes it something other than a rotary embedding.
// DEFINE: %{declines} = graft-opt --graft-raise | FileCheck %s --check-prefix=DECLINES
// The two members of a pair have different angles.
// RUN: sed 's/^!each = .*/!each = tensor<?x1x2xf32>/' %s | %{declines}
// RUN: sed 's/concat %%negated, %%even/concat %%odd, %%even/' %s | %{declines}
// RUN: sed 's/concat %%negated, %%even/concat %%negated, %%odd/' %s | %{declines}
// RUN: sed 's/%%pairs = graft.reshape %%part/%%pairs = graft.reshape %%front/' %s | %{declines}
// DECLINES-LABEL: @neighbours_at_the_end_of_each_head
// DECLINES-NOT: graft.rope
// DECLINES: return

// A table that can change is no rotary table.
// RUN: sed 's/graft.embedding %%table/graft.embedding %%learned/' %s | graft-opt --graft-raise \
// RUN:   | FileCheck %s --check-prefix=LEARNED
// LEARNED-LABEL: @neighbours_become_halves
// LEARNED-NOT: graft.rope

// RUN: sed 's/concat %%negated, %%even/concat %%odd, %%negated_even/' %s | graft-opt --graft-raise \
// RUN:   | FileCheck %s --check-prefix=INVERSE
// INVERSE: graft.rope inverse interleaved %arg0

!head = tensor<?x3x8xf32>
!part = tensor<?x3x4xf32>
!pairs = tensor<?x3x2x2xf32>
!member = tensor<?x3x2x1xf32>
!half = tensor<?x3x2xf32>
!angles = tensor<?x2xf32>
!each = tensor<?x2x1xf32>
!table = tensor<?x1x4xf32>
!columns = tensor<?x1x2xf32>

// CHECK-LABEL: @neighbours_at_the_end_of_each_head
// CHECK-NEXT: %[[F:.*]] = graft.constant dense<[1.000000e+00, 5.000000e-01]>
// CHECK-NEXT: %[[COS:.*]], %[[SIN:.*]] = graft.rotary_table %arg1, %[[F]]
// CHECK-NEXT: %[[Y:.*]] = graft.rope interleaved %arg0, %[[COS]], %[[SIN]] {start = 4 : i64}
// CHECK-NEXT: return %[[Y]]
func.func @neighbours_at_the_end_of_each_head(%q: !head, %positions: tensor<?xi32>) -> !head {
  %frequencies = graft.constant dense<[1.0, 0.5]> : tensor<2xf32>
  %float = graft.cast %positions : (tensor<?xi32>) -> tensor<?xf32>
  %column = graft.reshape %float : (tensor<?xf32>) -> tensor<?x1xf32>
  %angles = graft.mul %column, %frequencies : (tensor<?x1xf32>, tensor<2xf32>) -> !angles
  %each = graft.reshape %angles : (!angles) -> !each
  %twice = graft.broadcast %each : (!each) -> tensor<?x2x2xf32>
  %row = graft.reshape %twice : (tensor<?x2x2xf32>) -> !table
  %cos = graft.unary cos %row : (!table) -> !table
  %sin = graft.unary sin %row : (!table) -> !table

  %front = graft.slice %q {dim = 2, start = 0} : (!head) -> !part
  %part = graft.slice %q {dim = 2, start = 4} : (!head) -> !part
  %pairs = graft.reshape %part : (!part) -> !pairs
  %even = graft.slice %pairs {dim = 3, start = 0} : (!pairs) -> !member
  %odd = graft.slice %pairs {dim = 3, start = 1} : (!pairs) -> !member
  %negated = graft.unary neg %odd : (!member) -> !member
  %negated_even = graft.unary neg %even : (!member) -> !member
  %stacked = graft.concat %negated, %even {dim = 3} : (!member, !member) -> !pairs
  %swapped = graft.reshape %stacked : (!pairs) -> !part
  %straight = graft.mul %part, %cos : (!part, !table) -> !part
  %crossed = graft.mul %swapped, %sin : (!part, !table) -> !part
  %rotated = graft.add %straight, %crossed : (!part, !part) -> !part
  %y = graft.concat %front, %rotated {dim = 2} : (!part, !part) -> !head
  return %y : !head
}

// CHECK-LABEL: @neighbours_become_halves
// CHECK: %[[ROW:.*]] = graft.embedding
// CHECK-DAG: %[[SIN:.*]] = graft.slice %[[ROW]] {dim = 1 : i64, start = 0 : i64}
// CHECK-DAG: %[[COS:.*]] = graft.slice %[[ROW]] {dim = 1 : i64, start = 2 : i64}
// CHECK: %[[SORTED:.*]] = graft.transpose {{.*}} {permutation = array<i64: 0, 1, 3, 2>}
// CHECK-NEXT: %[[HALVES:.*]] = graft.reshape %[[SORTED]]
// CHECK-NEXT: %[[Y:.*]] = graft.rope %[[HALVES]], %[[COS]], %[[SIN]]
// CHECK-NEXT: return %[[Y]]
func.func @neighbours_become_halves(%q: !part, %positions: tensor<?xi32>, %learned: tensor<1x4xf32>) -> !part {
  %table = graft.constant dense<[[0.0, 0.1, 1.0, 0.9]]> : tensor<1x4xf32>
  %row = graft.embedding %table, %positions : (tensor<1x4xf32>, tensor<?xi32>) -> tensor<?x4xf32>
  %both = graft.reshape %row : (tensor<?x4xf32>) -> !table
  %sin = graft.slice %both {dim = 2, start = 0} : (!table) -> !columns
  %cos = graft.slice %both {dim = 2, start = 2} : (!table) -> !columns

  %pairs = graft.reshape %q : (!part) -> !pairs
  %even = graft.slice %pairs {dim = 3, start = 0} : (!pairs) -> !member
  %odd = graft.slice %pairs {dim = 3, start = 1} : (!pairs) -> !member
  %a = graft.reshape %even : (!member) -> !half
  %b = graft.reshape %odd : (!member) -> !half
  %a_cos = graft.mul %a, %cos : (!half, !columns) -> !half
  %b_sin = graft.mul %b, %sin : (!half, !columns) -> !half
  %b_cos = graft.mul %b, %cos : (!half, !columns) -> !half
  %a_sin = graft.mul %a, %sin : (!half, !columns) -> !half
  %front = graft.sub %a_cos, %b_sin : (!half, !half) -> !half
  %back = graft.add %b_cos, %a_sin : (!half, !half) -> !half
  %y = graft.concat %front, %back {dim = 2} : (!half, !half) -> !part
  return %y : !part
}
