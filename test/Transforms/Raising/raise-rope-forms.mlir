// RUN: graft-opt %s --graft-raise | FileCheck %s

// Each of these edits makes it something other than a rotary embedding.
// DEFINE: %{declines} = graft-opt --graft-raise | FileCheck %s --check-prefix=DECLINES
// RUN: sed 's/parameter @frequencies/parameter trainable @frequencies/' %s | %{declines}
// RUN: sed 's/sub %%a_cos, %%b_sin/sub %%b_sin, %%a_cos/' %s | %{declines}
// RUN: sed 's/add %%a_sin, %%b_cos/add %%a_cos, %%b_sin/' %s | %{declines}
// RUN: sed 's/mul %%b, %%cos/mul %%a, %%cos/' %s | %{declines}
// DECLINES-NOT: graft.rope
// DECLINES: return

// The rest of the head comes from elsewhere.
// RUN: sed 's/start = 4/start = 3/' %s | graft-opt --graft-raise | FileCheck %s --check-prefix=REST
// REST: graft.rope
// REST: graft.concat

!head = tensor<?x3x10xf32>
!start = tensor<?x3x4xf32>
!rest = tensor<?x3x6xf32>
!half = tensor<?x3x2xf32>
!angles = tensor<?x1x2xf32>

graft.parameter @frequencies : tensor<2xf32>

// CHECK-LABEL: @halves_of_the_start_of_each_head
// CHECK-NEXT: %[[F:.*]] = graft.read @frequencies
// CHECK-NEXT: %[[COS:.*]], %[[SIN:.*]] = graft.rotary_table %arg1, %[[F]]
// CHECK-NEXT: %[[Y:.*]] = graft.rope %arg0, %[[COS]], %[[SIN]]
// CHECK-NEXT: return %[[Y]]
func.func @halves_of_the_start_of_each_head(%q: !head, %positions: tensor<?xi32>) -> !head {
  %frequencies = graft.read @frequencies : tensor<2xf32>
  %float = graft.cast %positions : (tensor<?xi32>) -> tensor<?xf32>
  %column = graft.reshape %float : (tensor<?xf32>) -> tensor<?x1x1xf32>
  %angles = graft.mul %column, %frequencies : (tensor<?x1x1xf32>, tensor<2xf32>) -> !angles
  %cos = graft.unary cos %angles : (!angles) -> !angles
  %sin = graft.unary sin %angles : (!angles) -> !angles

  %start = graft.slice %q {dim = 2, start = 0} : (!head) -> !start
  %rest = graft.slice %q {dim = 2, start = 4} : (!head) -> !rest
  %a = graft.slice %start {dim = 2, start = 0} : (!start) -> !half
  %b = graft.slice %start {dim = 2, start = 2} : (!start) -> !half
  %a_cos = graft.mul %a, %cos : (!half, !angles) -> !half
  %b_sin = graft.mul %sin, %b : (!angles, !half) -> !half
  %a_sin = graft.mul %a, %sin : (!half, !angles) -> !half
  %b_cos = graft.mul %b, %cos : (!half, !angles) -> !half
  %front = graft.sub %a_cos, %b_sin : (!half, !half) -> !half
  %back = graft.add %a_sin, %b_cos : (!half, !half) -> !half
  %rotated = graft.concat %front, %back {dim = 2} : (!half, !half) -> !start
  %y = graft.concat %rotated, %rest {dim = 2} : (!start, !rest) -> !head
  return %y : !head
}
