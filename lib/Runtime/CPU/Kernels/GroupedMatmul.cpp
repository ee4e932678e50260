// Matmuls of each expert's rows, and their gradients.

#include "Kernels.h"
#include "Matmul/Matmuls.h"
#include "Matmul/PanelMatmul.h"
#include "Operands/Experts.h"

namespace graft::runtime::cpu {

static std::span<const int32_t> checkOffsets(const Operand &operand, const Rows &rows) {
  const std::span<const int32_t> offsets(operand.as<int32_t>(), operand.dim(0));
  if (offsets.front() != 0 || offsets.back() != rows.tokens() || !std::ranges::is_sorted(offsets))
    refuseOffsets(rows.tokens());
  return offsets;
}

/// Always on Graft's own loops, since oneDNN would need a plan for each size of a group.
Launch buildGroupedMatmul(KernelBuilder &builder) {
  const ops::GroupedMatmul op = readGroupedMatmul(builder);
  const int64_t experts = op.weight.dim(0), matrixRows = op.weight.dim(1);
  Tensor stacked = op.weight;
  stacked.type.shape = {experts * matrixRows, op.weight.dim(2)};
  std::vector<SumSpec> specs;
  specs.reserve(experts);
  for (int64_t expert = 0; expert < experts; ++expert)
    specs.push_back(
        {{{stacked, op.transposed, op.input.type.element, {expert * matrixRows, matrixRows}}},
         Elements(op.bias) + expert * op.result.dim(1),
         /*scale=*/1});
  const PanelMatmul product =
      planPanelMatmul(builder, specs, builder.tokenCapacity(), op.offsets.as<int32_t>());
  return [=](const Rows &rows, std::byte *workspace) {
    checkOffsets(op.offsets, rows);
    const Elements input(op.input);
    const SumOperands sum{{&input, 1}, Elements(op.addend), Elements(op.result)};
    product(rows.tokens(), {&sum, 1}, workspace);
  };
}

static Launch buildGroupedOuterProduct(KernelBuilder &builder, bool accumulates) {
  constexpr int64_t kMaxCopiedRows = 1024;
  const ops::GroupedWeightGrad op = readGroupedWeightGrad(builder);
  const ElementType type = op.lhs.type.element;
  const int64_t lhsWidth = op.lhs.dim(1), rhsWidth = op.rhs.dim(1);
  // A large matmul clears the rows after its last, which are the next expert's, so it gets copies.
  const bool copies = !isThin(lhsWidth, rhsWidth);
  const int64_t pieceRows =
      std::min(builder.paddedCapacity(), copies ? kMaxCopiedRows : kMaxTokenCapacity);
  const OuterProduct product = planOuterProduct(builder, {type, lhsWidth, rhsWidth, pieceRows});
  const int64_t columnBytes = copies ? pieceRows * elementBytes(type) : 0;
  auto lhsBuffer = builder.shared<std::byte>(columnBytes * lhsWidth);
  auto rhsBuffer = builder.shared<std::byte>(columnBytes * rhsWidth);

  return [=](const Rows &rows, std::byte *workspace) {
    const auto take = [&](const Operand &factor, Span piece, Scratch<std::byte> buffer) {
      const Elements source = Elements(factor) + piece.first * factor.dim(1);
      if (!copies)
        return source;
      const Elements copy(type, buffer.in(workspace));
      convertInParallel(source, copy, piece.count * factor.dim(1));
      return copy;
    };
    const std::span<const int32_t> offsets = checkOffsets(op.offsets, rows);
    for (int64_t expert = 0; expert < op.result.dim(0); ++expert) {
      float *result = op.result.as<float>() + expert * lhsWidth * rhsWidth;
      const int64_t count = offsets[expert + 1] - offsets[expert];
      if (count == 0 && !accumulates)
        clearInParallel(Elements(result), lhsWidth * rhsWidth);
      forEachPiece(count, pieceRows, [&](int64_t first, int64_t length) {
        const Span piece{offsets[expert] + first, length};
        product({length, take(op.lhs, piece, lhsBuffer), take(op.rhs, piece, rhsBuffer), result,
                 accumulates || first > 0},
                workspace);
      });
    }
  };
}

Launch buildGroupedWeightGrad(KernelBuilder &builder) {
  return buildGroupedOuterProduct(builder, /*accumulates=*/false);
}

Launch buildAccumulateGroupedWeightGrad(KernelBuilder &builder) {
  return buildGroupedOuterProduct(builder, /*accumulates=*/true);
}

Launch buildGroupedSum(KernelBuilder &builder) {
  const ops::GroupedSum op(builder);
  const int64_t experts = op.result.dim(0), width = op.result.dim(1);
  requireOffsets(builder, op.offsets, experts);
  return [=](const Rows &rows, std::byte *) {
    const std::span<const int32_t> offsets = checkOffsets(op.offsets, rows);
    forEachTask(experts, [&](int64_t expert) {
      float *sums = op.result.as<float>() + expert * width;
      std::fill_n(sums, width, 0.0F);
      for (int64_t row = offsets[expert]; row < offsets[expert + 1]; ++row)
        addTo(sums, Elements(op.input) + row * width, width);
    });
  };
}

} // namespace graft::runtime::cpu
