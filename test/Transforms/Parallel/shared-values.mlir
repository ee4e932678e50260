// Three blocks attend to the first one's keys, and each takes its own part of a second embedding.

// A port has the block's output, the keys and the parts still to come. The head gets only the first.
// RUN: graft-opt %s --graft-autodiff --graft-pipeline=pp=4 | FileCheck %s --check-prefix=PORTS
// RUN: graft-opt %s --graft-autodiff --graft-recompute --graft-pipeline=pp=4 \
// RUN:   | FileCheck %s --check-prefix=PORTS
// PORTS-LABEL: module @stage1
// PORTS: @forward({{.*}}%arg4: tensor<?x28xf32>) -> (tensor<?x20xf32>,
// PORTS: @backward(%arg0: tensor<?x20xf32>, {{.*}}) -> tensor<?x28xf32>
// PORTS-LABEL: module @stage2
// PORTS: @forward({{.*}}%arg4: tensor<?x20xf32>) -> (tensor<?x8xf32>,

// Under tensor parallelism they travel as shares of the tokens.
// RUN: graft-opt %s --graft-autodiff --graft-partition --graft-pipeline=pp=4 \
// RUN:   | FileCheck %s --check-prefix=SHARES
// SHARES-LABEL: module @stage1
// SHARES: @forward({{.*}}%arg4: tensor<?x28xf32, #tokens>) -> (tensor<?x20xf32, #tokens>,

// The first two blocks are computed again, but not the keys.
// RUN: graft-opt %s --graft-autodiff --graft-recompute | FileCheck %s --check-prefix=AGAIN
// AGAIN-LABEL: func.func @backward
// AGAIN-NOT: module = "h.2.q"
// AGAIN: module = "h.1.q"
// AGAIN-NOT: module = "h.0.k"
// AGAIN: module = "h.0.q"
// AGAIN-NOT: module = "h.0.k"

!x = tensor<?x8xf32>
!parts = tensor<?x24xf32>
!heads = tensor<?x2x4xf32>
!keys = tensor<?x1x4xf32>
!square = tensor<8x8xf32>
!narrow = tensor<4x8xf32>
!table = tensor<9x8xf32>
!indices = tensor<?xi32>

module attributes {graft.vocabulary = 9 : i64} {
  graft.parameter trainable @embed.weight : !table
  graft.parameter trainable @parts.weight : tensor<9x24xf32>
  graft.parameter trainable @h.0.k.weight : !narrow
  graft.parameter trainable @h.0.q.weight : !square
  graft.parameter trainable @h.1.q.weight : !square
  graft.parameter trainable @h.2.q.weight : !square

  func.func @forward(%tokens: !indices, %positions: !indices, %labels: !indices, %rows: !graft.rows)
      -> tensor<f32> {
    %table = graft.read @embed.weight : !table
    %x0 = graft.embedding %table, %tokens : (!table, !indices) -> !x
    %second = graft.read @parts.weight : tensor<9x24xf32>
    %parts = graft.embedding %second, %tokens : (tensor<9x24xf32>, !indices) -> !parts

    %part0 = graft.slice %parts {dim = 1, start = 0} : (!parts) -> !x
    %wq0 = graft.read @h.0.q.weight : !square
    %q0 = graft.linear %x0, %wq0 {module = "h.0.q"} : (!x, !square) -> !x
    %qh0 = graft.reshape %q0 : (!x) -> !heads
    %wk = graft.read @h.0.k.weight : !narrow
    %k = graft.linear %x0, %wk {module = "h.0.k"} : (!x, !narrow) -> tensor<?x4xf32>
    %kh = graft.reshape %k : (tensor<?x4xf32>) -> !keys
    %a0:2 = graft.attention %qh0, %kh, %kh, %rows {scale = 0.5}
        : (!heads, !keys, !keys, !graft.rows) -> (!heads, tensor<?x2xf32>)
    %m0 = graft.reshape %a0#0 : (!heads) -> !x
    %g0 = graft.mul %m0, %part0 : (!x, !x) -> !x
    %x1 = graft.add %x0, %g0 : (!x, !x) -> !x

    %part1 = graft.slice %parts {dim = 1, start = 8} : (!parts) -> !x
    %wq1 = graft.read @h.1.q.weight : !square
    %q1 = graft.linear %x1, %wq1 {module = "h.1.q"} : (!x, !square) -> !x
    %qh1 = graft.reshape %q1 : (!x) -> !heads
    %a1:2 = graft.attention %qh1, %kh, %kh, %rows {scale = 0.5}
        : (!heads, !keys, !keys, !graft.rows) -> (!heads, tensor<?x2xf32>)
    %m1 = graft.reshape %a1#0 : (!heads) -> !x
    %g1 = graft.mul %m1, %part1 : (!x, !x) -> !x
    %x2 = graft.add %x1, %g1 : (!x, !x) -> !x

    %part2 = graft.slice %parts {dim = 1, start = 16} : (!parts) -> !x
    %wq2 = graft.read @h.2.q.weight : !square
    %q2 = graft.linear %x2, %wq2 {module = "h.2.q"} : (!x, !square) -> !x
    %qh2 = graft.reshape %q2 : (!x) -> !heads
    %a2:2 = graft.attention %qh2, %kh, %kh, %rows {scale = 0.5}
        : (!heads, !keys, !keys, !graft.rows) -> (!heads, tensor<?x2xf32>)
    %m2 = graft.reshape %a2#0 : (!heads) -> !x
    %g2 = graft.mul %m2, %part2 : (!x, !x) -> !x
    %x3 = graft.add %x2, %g2 : (!x, !x) -> !x

    %logits = graft.linear %x3, %table {module = "head"} : (!x, !table) -> tensor<?x9xf32>
    %loss = graft.cross_entropy %logits, %labels : (tensor<?x9xf32>, !indices) -> tensor<f32>
    return %loss : tensor<f32>
  }
}
