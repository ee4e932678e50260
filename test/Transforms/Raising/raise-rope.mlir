// RUN: graft-opt %s --graft-raise | FileCheck %s

// Each of these edits makes it something other than a rotary embedding.
// DEFINE: %{declines} = graft-opt --graft-raise | FileCheck %s --check-prefix=DECLINES
// RUN: sed 's/unary neg/unary exp/' %s | %{declines}
// RUN: sed 's/unary sin/unary cos/' %s | %{declines}
// RUN: sed 's/start = 2/start = 1/' %s | %{declines}
// RUN: sed 's/concat %%negated, %%first/concat %%first, %%negated/' %s | %{declines}
// RUN: sed 's/mul %%sin, %%scale/div %%sin, %%scale/' %s | %{declines}
// RUN: sed 's/mul %%float, %%frequencies/mul %%float, %%learned/' %s | %{declines}
// RUN: sed 's/mul %%q, %%cos_heads/mul %%k, %%cos_heads/' %s | %{declines}
// DECLINES-NOT: graft.rope
// DECLINES: return

!q = tensor<?x3x4xf32>
!half = tensor<?x3x2xf32>
!angles = tensor<?x2xf32>
!table = tensor<?x4xf32>
!heads = tensor<?x1x4xf32>

// CHECK-LABEL: @rope
// CHECK-NEXT: %[[F:.*]] = graft.constant dense<[1.000000e+00, 5.000000e-01]>
// CHECK-NEXT: %[[COS:.*]], %[[SIN:.*]] = graft.rotary_table %arg2, %[[F]] {scale = 1.500000e+00 : f64}
// CHECK-NEXT: %[[Y:.*]] = graft.rope %arg0, %[[COS]], %[[SIN]]
// CHECK-NEXT: return %[[Y]]
func.func @rope(%q: !q, %k: !q, %positions: tensor<?xi32>, %learned: tensor<2xf32>) -> !q {
  %frequencies = graft.constant dense<[1.0, 0.5]> : tensor<2xf32>
  %scale = graft.constant dense<1.5> : tensor<f32>
  %column = graft.reshape %positions : (tensor<?xi32>) -> tensor<?x1xi32>
  %float = graft.cast %column : (tensor<?x1xi32>) -> tensor<?x1xf32>
  %angles = graft.mul %float, %frequencies : (tensor<?x1xf32>, tensor<2xf32>) -> !angles
  %both = graft.concat %angles, %angles {dim = 1} : (!angles, !angles) -> !table
  %cos = graft.unary cos %both : (!table) -> !table
  %sin = graft.unary sin %both : (!table) -> !table
  %cos_scaled = graft.mul %cos, %scale : (!table, tensor<f32>) -> !table
  %sin_scaled = graft.mul %sin, %scale : (!table, tensor<f32>) -> !table
  %cos_heads = graft.reshape %cos_scaled : (!table) -> !heads
  %sin_heads = graft.reshape %sin_scaled : (!table) -> !heads

  %straight = graft.mul %q, %cos_heads : (!q, !heads) -> !q
  %first = graft.slice %q {dim = 2, start = 0} : (!q) -> !half
  %second = graft.slice %q {dim = 2, start = 2} : (!q) -> !half
  %negated = graft.unary neg %second : (!half) -> !half
  %swapped = graft.concat %negated, %first {dim = 2} : (!half, !half) -> !q
  %rotated = graft.mul %swapped, %sin_heads : (!q, !heads) -> !q
  %y = graft.add %straight, %rotated : (!q, !q) -> !q
  return %y : !q
}
