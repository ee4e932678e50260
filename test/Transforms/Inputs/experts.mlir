// Two blocks, in each of which a token takes two of five experts.
!x = tensor<?x8xf32>
!heads = tensor<?x2x4xf32>
!ids = tensor<?x2xi32>
!rows = tensor<?x8xf32, #graft.extent<routed x 2>>
!wide = tensor<?x16xf32, #graft.extent<routed x 2>>

graft.parameter trainable @table.weight : tensor<9x8xf32>
graft.parameter @l0.in.weight : tensor<8x8xf32>
graft.parameter @l0.out.weight : tensor<8x8xf32>
graft.parameter trainable @l0.gate.weight : tensor<5x8xf32>
graft.parameter trainable @l0.experts.up_proj : tensor<5x16x8xf32>
graft.parameter trainable @l0.experts.down_proj : tensor<5x8x16xf32>
graft.parameter @l1.in.weight : tensor<8x8xf32>
graft.parameter @l1.out.weight : tensor<8x8xf32>
graft.parameter trainable @l1.gate.weight : tensor<5x8xf32>
graft.parameter trainable @l1.experts.up_proj : tensor<5x16x8xf32>
graft.parameter trainable @l1.experts.down_proj : tensor<5x8x16xf32>

func.func @forward(%tokens: tensor<?xi32>, %positions: tensor<?xi32>, %labels: tensor<?xi32>,
                   %rows: !graft.rows) -> tensor<f32> {
  %table = graft.read @table.weight : tensor<9x8xf32>
  %x = graft.embedding %table, %tokens {module = "table"} : (tensor<9x8xf32>, tensor<?xi32>) -> !x

  %in0 = graft.read @l0.in.weight : tensor<8x8xf32>
  %projected0 = graft.linear %x, %in0 {module = "l0.in"} : (!x, tensor<8x8xf32>) -> !x
  %heads0 = graft.reshape %projected0 : (!x) -> !heads
  %mixed0, %lse0 = graft.attention %heads0, %heads0, %heads0, %rows {scale = 1.0}
      : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x2xf32>)
  %joined0 = graft.reshape %mixed0 : (!heads) -> !x
  %out0 = graft.read @l0.out.weight : tensor<8x8xf32>
  %x0 = graft.linear %joined0, %out0 {module = "l0.out"} : (!x, tensor<8x8xf32>) -> !x
  %router0 = graft.read @l0.gate.weight : tensor<5x8xf32>
  %scores0 = graft.linear %x0, %router0 : (!x, tensor<5x8xf32>) -> tensor<?x5xf32>
  %ids0 = graft.top_k %scores0 : (tensor<?x5xf32>) -> !ids
  %chosen0 = graft.gather %scores0, %ids0 : (tensor<?x5xf32>, !ids) -> tensor<?x2xf32>
  %places0, %offsets0 = graft.sort_choices %ids0 : (!ids) -> (!ids, tensor<6xi32>)
  %sent0 = graft.dispatch %x0, %places0 : (!x, !ids) -> !rows
  %up0 = graft.read @l0.experts.up_proj : tensor<5x16x8xf32>
  %wide0 = graft.grouped_matmul %sent0, %up0, %offsets0 {transposed, parameter = "l0.experts.up_proj"}
      : (!rows, tensor<5x16x8xf32>, tensor<6xi32>) -> !wide
  %active0 = graft.unary relu %wide0 : (!wide) -> !wide
  %down0 = graft.read @l0.experts.down_proj : tensor<5x8x16xf32>
  %narrow0 = graft.grouped_matmul %active0, %down0, %offsets0 {transposed, parameter = "l0.experts.down_proj"}
      : (!wide, tensor<5x8x16xf32>, tensor<6xi32>) -> !rows
  %weights0 = graft.softmax %chosen0 : (tensor<?x2xf32>) -> tensor<?x2xf32>
  %combined0 = graft.combine %narrow0, %places0 times %weights0 : (!rows, !ids, tensor<?x2xf32>) -> !x
  %y0 = graft.add %x, %combined0 : (!x, !x) -> !x

  %in1 = graft.read @l1.in.weight : tensor<8x8xf32>
  %projected1 = graft.linear %y0, %in1 {module = "l1.in"} : (!x, tensor<8x8xf32>) -> !x
  %heads1 = graft.reshape %projected1 : (!x) -> !heads
  %mixed1, %lse1 = graft.attention %heads1, %heads1, %heads1, %rows {scale = 1.0}
      : (!heads, !heads, !heads, !graft.rows) -> (!heads, tensor<?x2xf32>)
  %joined1 = graft.reshape %mixed1 : (!heads) -> !x
  %out1 = graft.read @l1.out.weight : tensor<8x8xf32>
  %x1 = graft.linear %joined1, %out1 {module = "l1.out"} : (!x, tensor<8x8xf32>) -> !x
  %router1 = graft.read @l1.gate.weight : tensor<5x8xf32>
  %scores1 = graft.linear %x1, %router1 : (!x, tensor<5x8xf32>) -> tensor<?x5xf32>
  %ids1 = graft.top_k %scores1 : (tensor<?x5xf32>) -> !ids
  %chosen1 = graft.gather %scores1, %ids1 : (tensor<?x5xf32>, !ids) -> tensor<?x2xf32>
  %places1, %offsets1 = graft.sort_choices %ids1 : (!ids) -> (!ids, tensor<6xi32>)
  %sent1 = graft.dispatch %x1, %places1 : (!x, !ids) -> !rows
  %up1 = graft.read @l1.experts.up_proj : tensor<5x16x8xf32>
  %wide1 = graft.grouped_matmul %sent1, %up1, %offsets1 {transposed, parameter = "l1.experts.up_proj"}
      : (!rows, tensor<5x16x8xf32>, tensor<6xi32>) -> !wide
  %active1 = graft.unary relu %wide1 : (!wide) -> !wide
  %down1 = graft.read @l1.experts.down_proj : tensor<5x8x16xf32>
  %narrow1 = graft.grouped_matmul %active1, %down1, %offsets1 {transposed, parameter = "l1.experts.down_proj"}
      : (!wide, tensor<5x8x16xf32>, tensor<6xi32>) -> !rows
  %weights1 = graft.softmax %chosen1 : (tensor<?x2xf32>) -> tensor<?x2xf32>
  %combined1 = graft.combine %narrow1, %places1 times %weights1 : (!rows, !ids, tensor<?x2xf32>) -> !x
  %y1 = graft.add %y0, %combined1 : (!x, !x) -> !x

  %logits = graft.linear %y1, %table {module = "head"} : (!x, tensor<9x8xf32>) -> tensor<?x9xf32>
  %loss = graft.cross_entropy %logits, %labels : (tensor<?x9xf32>, tensor<?xi32>) -> tensor<f32>
  return %loss : tensor<f32>
}
