// Chooses each matmul's loops, and runs those on oneDNN. Operands that it can't take as they are
// go through the workspace.

#include "Matmuls.h"

#include "Gemm.h"
#include "PanelMatmul.h"

namespace graft::runtime::cpu {
namespace {

/// An activation in the type that oneDNN takes.
class Factor {
public:
  Factor(KernelBuilder &builder, ElementType type, ElementType factorType, int64_t maxTokens,
         int64_t width)
      : factorType(factorType), width(width),
        buffer(builder.shared<std::byte>(type == factorType
                                             ? 0
                                             : roundUp(maxTokens, kTokenAlignment) * width *
                                                   elementBytes(factorType))) {}

  /// Clears the padding rows, since a sum over tokens includes them.
  Elements prepare(Elements source, int64_t tokens, std::byte *workspace) const {
    Elements factor = source;
    if (source.type != factorType) {
      factor = {factorType, buffer.in(workspace)};
      convertInParallel(source, factor, tokens * width);
    }
    (factor + tokens * width).clear((roundUp(tokens, kTokenAlignment) - tokens) * width);
    return factor;
  }

private:
  ElementType factorType;
  int64_t width;
  Scratch<std::byte> buffer;
};

/// A weight that must be expanded is taken in tiles of its stored rows. Those are columns of the
/// result for a transposed weight, and otherwise a part of the depth.
class LargeWeightMatmul {
public:
  LargeWeightMatmul(KernelBuilder &builder, const WeightMatmulSpec &spec)
      : spec(spec), factorType(factorTypeFor(spec.weight.inputType)),
        input(builder, spec.inputType, factorType, spec.maxTokens, spec.weight.inputs()) {
    constexpr int64_t kTileElements = int64_t{1} << 22;
    const Weight &weight = spec.weight;
    int64_t tileRows = weight.storedRows();
    if (!weight.isStoredAs(factorType)) {
      tileRows = std::min(tileRows, roundUp(ceilDiv(kTileElements, weight.storedColumns()), 64));
      tileBuffer =
          builder.shared<std::byte>(tileRows * weight.storedColumns() * elementBytes(factorType));
    }

    // A narrow result must be rounded only once.
    bool splitsDepth = !weight.transposed && tileRows < weight.storedRows();
    bool sumsInResult = spec.resultType == factorType && !spec.bias && !splitsDepth;
    sumType = sumsInResult ? spec.resultType : ElementType::F32;
    if (sumType != spec.resultType)
      sumBuffer =
          builder.shared<float>(roundUp(spec.maxTokens, kTokenAlignment) * weight.outputs());

    int64_t scratchBytes = 0;
    forEachPiece(weight.storedRows(), tileRows, [&](int64_t first, int64_t count) {
      tiles.push_back({first, count, Gemm(builder.plans(), shapeOf(first, count), spec.maxTokens)});
      scratchBytes = std::max(scratchBytes, tiles.back().gemm.scratchBytes());
    });
    scratch = builder.shared<std::byte>(scratchBytes);
  }

  void operator()(const WeightMatmulOperands &operands, std::byte *workspace) const {
    int64_t tokens = operands.tokens;
    if (tokens == 0)
      return;
    int64_t width = spec.weight.outputs();
    Elements lhs = input.prepare(operands.input, tokens, workspace);
    Elements sums =
        sumType == spec.resultType ? operands.result : Elements(sumBuffer.in(workspace));
    if (spec.bias || (spec.hasAddend && operands.addend.data != sums.data))
      forEachRange(tokens, ceilDiv(kTaskElements, width), [&](int64_t first, int64_t count) {
        startSums(spec, operands.addend, first, count, sums + first * width);
      });

    for (const Tile &tile : tiles) {
      bool transposed = spec.weight.transposed;
      tile.gemm.run(tokens, lhs + (transposed ? 0 : tile.firstRow), expand(tile, workspace),
                    sums + (transposed ? tile.firstRow : 0), scratch.in(workspace));
    }
    if (sumType != spec.resultType)
      convertInParallel(sums, operands.result, tokens * width);
  }

private:
  struct Tile {
    int64_t firstRow, rows;
    Gemm gemm;
  };

  GemmShape shapeOf(int64_t firstRow, int64_t rows) const {
    const Weight &weight = spec.weight;
    return {.rows = kTokenDim,
            .columns = weight.transposed ? rows : weight.outputs(),
            .depth = weight.transposed ? weight.inputs() : rows,
            .factorType = factorType,
            .resultType = sumType,
            .lhsStride = weight.inputs(),
            .rhsStride = weight.storedColumns(),
            .resultStride = weight.outputs(),
            .rhsTransposed = weight.transposed,
            .accumulates = spec.bias || spec.hasAddend || (!weight.transposed && firstRow > 0)};
  }

  Elements expand(const Tile &tile, std::byte *workspace) const {
    const Weight &weight = spec.weight;
    if (weight.isStoredAs(factorType))
      return weight.elements();
    Elements expanded(factorType, tileBuffer.in(workspace));
    WeightReader reader(weight);
    int64_t start = tile.firstRow * weight.storedColumns();
    forEachRange(tile.rows * weight.storedColumns(), kTaskElements,
                 [&](int64_t first, int64_t count) {
                   reader.expand(start + first, count, expanded + first);
                 });
    return expanded;
  }

  WeightMatmulSpec spec;
  ElementType factorType, sumType;
  Factor input;
  std::vector<Tile> tiles;
  Scratch<std::byte> tileBuffer, scratch;
  Scratch<float> sumBuffer;
};

OuterProduct planLargeOuterProduct(KernelBuilder &builder, const OuterProductSpec &spec) {
  ElementType factorType = factorTypeFor(spec.type);
  Factor lhs(builder, spec.type, factorType, spec.maxTokens, spec.lhsWidth);
  Factor rhs(builder, spec.type, factorType, spec.maxTokens, spec.rhsWidth);
  GemmShape shape{.rows = spec.lhsWidth,
                  .columns = spec.rhsWidth,
                  .depth = kTokenDim,
                  .factorType = factorType,
                  .resultType = ElementType::F32,
                  .lhsStride = spec.lhsWidth,
                  .rhsStride = spec.rhsWidth,
                  .resultStride = spec.rhsWidth,
                  .lhsTransposed = true,
                  .accumulates = true};
  Gemm gemm(builder.plans(), shape, spec.maxTokens);
  auto scratch = builder.shared<std::byte>(gemm.scratchBytes());
  return [=](const OuterProductOperands &operands, std::byte *workspace) {
    Elements result(operands.result);
    if (!operands.accumulates)
      clearInParallel(result, spec.lhsWidth * spec.rhsWidth);
    gemm.run(operands.tokens, lhs.prepare(operands.lhs, operands.tokens, workspace),
             rhs.prepare(operands.rhs, operands.tokens, workspace), result, scratch.in(workspace));
  };
}

} // namespace

void startSums(const WeightMatmulSpec &spec, Elements addend, int64_t first, int64_t count,
               Elements sums) {
  int64_t width = spec.weight.outputs();
  addend = addend + first * width;
  if (addend && addend.data != sums.data)
    convert(addend, sums, count * width);
  for (int64_t row = 0; spec.bias && row < count; ++row) {
    if (addend)
      addTo(sums.floats() + row * width, spec.bias, width);
    else
      convert(spec.bias, sums + row * width, width);
  }
}

WeightMatmul planWeightMatmul(KernelBuilder &builder, const WeightMatmulSpec &spec) {
  if (builder.needsLibrary())
    return LargeWeightMatmul(builder, spec);
  if (prefersPanels(spec.weight.inputType)) {
    PanelMatmul panels =
        planPanelMatmul(builder, {{{spec.weight}, spec.bias, /*scale=*/1}}, spec.maxTokens);
    return [panels](const WeightMatmulOperands &operands, std::byte *workspace) {
      SumOperands sum{{&operands.input, 1}, operands.addend, operands.result};
      panels(operands.tokens, {&sum, 1}, workspace);
    };
  }
  if (WeightMatmul thin = planSkinnyWeightMatmul(builder, spec))
    return thin;
  return LargeWeightMatmul(builder, spec);
}

OuterProduct planOuterProduct(KernelBuilder &builder, const OuterProductSpec &spec) {
  if (OuterProduct thin = planSkinnyOuterProduct(builder, spec))
    return thin;
  return planLargeOuterProduct(builder, spec);
}

} // namespace graft::runtime::cpu
