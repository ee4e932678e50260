// An embedding, two blocks of attention and a gated MLP, and a head.

!ids = tensor<?xi32>
!x = tensor<?x8xf32>
!heads = tensor<?x2x4xf32>
!wide = tensor<?x32xf32>
!table = tensor<50x8xf32>
!square = tensor<8x8xf32>
!in = tensor<32x8xf32>
!out = tensor<8x32xf32>

module attributes {graft.vocabulary = 50 : i64} {
  graft.parameter trainable @embed.weight : !table
  graft.parameter trainable @h0.q.weight : !square
  graft.parameter trainable @h0.o.weight : !square
  graft.parameter trainable @h0.gate.weight : !in
  graft.parameter trainable @h0.up.weight : !in
  graft.parameter trainable @h0.down.weight : !out
  graft.parameter trainable @h1.q.weight : !square
  graft.parameter trainable @h1.o.weight : !square
  graft.parameter trainable @h1.gate.weight : !in
  graft.parameter trainable @h1.up.weight : !in
  graft.parameter trainable @h1.down.weight : !out
  graft.parameter trainable @head.weight : !table

  func.func @forward(%tokens: !ids, %positions: !ids, %labels: !ids, %rows: !graft.rows)
      -> tensor<f32> {
    %table = graft.read @embed.weight : !table
    %x0 = graft.embedding %table, %tokens {module = "embed"} : (!table, !ids) -> !x

    %wq0 = graft.read @h0.q.weight : !square
    %p0 = graft.linear %x0, %wq0 {module = "h0.q"} : (!x, !square) -> !x
    %q0 = graft.reshape %p0 : (!x) -> !heads
    %a0:2 = graft.attention %q0, %q0, %q0, %rows {scale = 0.5}
        : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x2xf32>)
    %j0 = graft.reshape %a0#0 : (!heads) -> !x
    %wo0 = graft.read @h0.o.weight : !square
    %m0 = graft.linear %j0, %wo0 {module = "h0.o"} : (!x, !square) -> !x
    %wg0 = graft.read @h0.gate.weight : !in
    %g0 = graft.linear %m0, %wg0 {module = "h0.gate"} : (!x, !in) -> !wide
    %wu0 = graft.read @h0.up.weight : !in
    %u0 = graft.linear %m0, %wu0 {module = "h0.up"} : (!x, !in) -> !wide
    %h0 = graft.gated silu %g0, %u0 : (!wide, !wide) -> !wide
    %wd0 = graft.read @h0.down.weight : !out
    %d0 = graft.linear %h0, %wd0 {module = "h0.down"} : (!wide, !out) -> !x
    %x1 = graft.add %x0, %d0 : (!x, !x) -> !x

    %wq1 = graft.read @h1.q.weight : !square
    %p1 = graft.linear %x1, %wq1 {module = "h1.q"} : (!x, !square) -> !x
    %q1 = graft.reshape %p1 : (!x) -> !heads
    %a1:2 = graft.attention %q1, %q1, %q1, %rows {scale = 0.5}
        : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x2xf32>)
    %j1 = graft.reshape %a1#0 : (!heads) -> !x
    %wo1 = graft.read @h1.o.weight : !square
    %m1 = graft.linear %j1, %wo1 {module = "h1.o"} : (!x, !square) -> !x
    %wg1 = graft.read @h1.gate.weight : !in
    %g1 = graft.linear %m1, %wg1 {module = "h1.gate"} : (!x, !in) -> !wide
    %wu1 = graft.read @h1.up.weight : !in
    %u1 = graft.linear %m1, %wu1 {module = "h1.up"} : (!x, !in) -> !wide
    %h1 = graft.gated silu %g1, %u1 : (!wide, !wide) -> !wide
    %wd1 = graft.read @h1.down.weight : !out
    %d1 = graft.linear %h1, %wd1 {module = "h1.down"} : (!wide, !out) -> !x
    %x2 = graft.add %x1, %d1 : (!x, !x) -> !x

    %head = graft.read @head.weight : !table
    %logits = graft.linear %x2, %head {module = "head"} : (!x, !table) -> tensor<?x50xf32>
    %loss = graft.cross_entropy %logits, %labels : (tensor<?x50xf32>, !ids) -> tensor<f32>
    return %loss : tensor<f32>
  }
}
