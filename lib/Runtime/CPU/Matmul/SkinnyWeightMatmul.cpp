// A matmul by a skinny weight. It passes over the activations once, a few tokens at a time, and
// packs nothing but the weight.

#include "Matmuls.h"

namespace graft::runtime::cpu {
namespace {

/// A task is a few register blocks of tokens.
class SkinnyWeightMatmul {
public:
  SkinnyWeightMatmul(KernelBuilder &builder, const WeightMatmulSpec &spec)
      : spec(spec), depth(spec.weight.inputs()), width(spec.weight.outputs()),
        weightBuffer(builder.shared<float>(depth * width)),
        storedBuffer(builder.perThread<float>(kPackedRows * spec.weight.storedColumns())),
        inputBuffer(builder.perThread<float>(kBlockTokens * depth)),
        sumBuffer(builder.perThread<float>(kBlockTokens * width)) {}

  void operator()(const WeightMatmulOperands &operands, std::byte *workspace) const {
    const float *weights = packWeight(workspace);
    forEachRange(operands.tokens, kTaskTokens, [&](int64_t start, int64_t length) {
      forEachPiece(length, kBlockTokens, [&](int64_t offset, int64_t count) {
        multiplyBlock(operands, weights, start + offset, count, workspace);
      });
    });
  }

private:
  static constexpr int64_t kBlockTokens = 6;
  static constexpr int64_t kTaskTokens = 8 * kBlockTokens;
  static constexpr int64_t kPackedRows = 16;
  /// Short runs keep one large term from swallowing many small ones.
  static constexpr int64_t kRunDepth = 256;

  /// As fp32 `[in, out]`.
  const float *packWeight(std::byte *workspace) const {
    const Weight &weight = spec.weight;
    WeightReader reader(weight);
    float *packed = weightBuffer.in(workspace);
    if (!weight.transposed) {
      if (weight.isStoredAs(ElementType::F32))
        return weight.elements().floats();
      reader.expand(0, depth * width, Elements(packed));
      return packed;
    }
    forEachPiece(width, kPackedRows, [&](int64_t first, int64_t count) {
      float *stored = storedBuffer.in(workspace);
      reader.expand(first * depth, count * depth, Elements(stored));
      simd().transpose(stored, depth, packed + first, width, count, depth);
    });
    return packed;
  }

  void multiplyBlock(const WeightMatmulOperands &operands, const float *weights, int64_t first,
                     int64_t count, std::byte *workspace) const {
    Elements result = operands.result + first * width;
    float *sums = result.target(sumBuffer.in(workspace));
    const float *addend = sums;
    if (spec.bias)
      startSums(spec, operands.addend, first, count, Elements(sums));
    else
      addend = (operands.addend + first * width).read(count * width, sums);
    const float *inputs =
        (operands.input + first * depth).read(count * depth, inputBuffer.in(workspace));
    forEachPiece(depth, kRunDepth, [&](int64_t step, int64_t steps) {
      simd().multiply({.rows = count,
                       .columns = width,
                       .depth = steps,
                       .lhs = inputs + step,
                       .lhsRowStride = depth,
                       .lhsDepthStride = 1,
                       .rhs = weights + step * width,
                       .rhsStride = width,
                       .addend = step == 0 ? addend : sums,
                       .result = sums,
                       .resultStride = width});
    });
    result.write(sums, count * width);
  }

  WeightMatmulSpec spec;
  int64_t depth, width;
  Scratch<float> weightBuffer, storedBuffer, inputBuffer, sumBuffer;
};

} // namespace

WeightMatmul planSkinnyWeightMatmul(KernelBuilder &builder, const WeightMatmulSpec &spec) {
  if (!isThin(spec.weight.inputs(), spec.weight.outputs()))
    return nullptr;
  return SkinnyWeightMatmul(builder, spec);
}

} // namespace graft::runtime::cpu
