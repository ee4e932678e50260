// `linear`, `matmul`, and both forms of `weight_grad`.

#include "Linear.h"

#include "CUDA/Kernels.h"
#include "CUDA/Kernels/Copies.h"
#include "CUDA/Kernels/Weights.h"
#include "CUDA/Threads.h"
#include "Operands/Matmuls.h"
#include "SkinnyBatch.h"

namespace graft::runtime::cuda {
namespace {

__global__ void addBias(Array product, Array bias, Array addend, Array result, int64_t tokens,
                        int64_t width, int64_t stride) {
  awaitEarlierKernels();
  const auto [token, column, count] = myPlace(tokens, width);
  if (count == 0)
    return;
  const int64_t first = token * stride + column;
  const Pack products = product.loadPack(first, count);
  const Pack biases = bias.loadPack(column, count);
  const Pack addends = addend ? addend.loadPack(first, count) : Pack{};
  result.storePack(first, count, makePack([&](int index) {
                     return products.values[index] + biases.values[index] + addends.values[index];
                   }));
}

Launch buildGemm(KernelBuilder &builder, bool isLinear) {
  const MatmulOperands op = readMatmul(builder, isLinear);
  const ElementType type = op.input.type.element;
  const WeightFactor weight(builder, op.weight, type);
  const GemmSpec spec{.form = isLinear ? GemmSpec::Form::Linear : GemmSpec::Form::Matmul,
                      .factorType = type,
                      .resultType = type,
                      .depth = op.input.dim(1),
                      .columns = op.result.dim(1),
                      .lhsStride = op.input.dim(1),
                      .resultStride = op.result.dim(1)};
  const BiasedGemm gemm(builder, spec, op.bias, builder.tokenCapacity(),
                        Gemm::reserveScratch(builder));
  return [=](const Rows &rows, std::byte *workspace) {
    if (rows.tokens() > 0)
      gemm.run(rows.tokens(),
               {op.input.data, weight.expand(workspace), op.result.data, op.addend.data},
               workspace);
  };
}

/// What lies past the tokens could be anything, and would be summed too.
void clearPadding(cudaStream_t stream, const Operand &factor, int64_t tokens) {
  const int64_t rowBytes = factor.dim(1) * elementBytes(factor.type.element);
  clearBytes(stream, factor.data + tokens * rowBytes,
             (roundUp(tokens, kTokenAlignment) - tokens) * rowBytes);
}

/// An adapter's gradient, whichever of the two factors has its rank.
std::optional<Launch> planSkinnyWeightGrad(KernelBuilder &builder, const WeightGradOperands &op,
                                           bool accumulates) {
  const bool isRankMajor = op.lhs.dim(1) < op.rhs.dim(1);
  const Operand &wide = isRankMajor ? op.rhs : op.lhs;
  const Operand &narrow = isRankMajor ? op.lhs : op.rhs;
  if (wide.type.element != ElementType::BF16 || !isSkinny(narrow.dim(1), wide.dim(1)))
    return std::nullopt;
  const SkinnyMatmul product{narrow.data, op.result.data, static_cast<int>(narrow.dim(1)),
                             isRankMajor, accumulates};
  const Scratch<float> partialSums = SkinnyBatch::reservePartialSums(builder);
  return [=, &batch = builder.skinnyGemms()](const Rows &rows, std::byte *workspace) {
    batch.add(SkinnyInput::of(wide.data, rows.tokens(), wide.dim(1), SkinnyDepth::Tokens), product,
              partialSums.in(workspace));
  };
}

Launch buildOuterProduct(KernelBuilder &builder, bool accumulates) {
  const WeightGradOperands op(builder);
  if (std::optional<Launch> skinny = planSkinnyWeightGrad(builder, op, accumulates))
    return *skinny;
  const GemmSpec spec{.form = GemmSpec::Form::Outer,
                      .factorType = op.lhs.type.element,
                      .resultType = ElementType::F32,
                      .depth = op.lhs.dim(1),
                      .columns = op.rhs.dim(1),
                      .lhsStride = op.lhs.dim(1),
                      .resultStride = op.rhs.dim(1)};
  const Gemm gemm(builder, spec, builder.tokenCapacity(), Gemm::reserveScratch(builder));
  return [=, &context = builder.context()](const Rows &rows, std::byte *workspace) {
    if (rows.tokens() == 0) {
      if (!accumulates)
        clear(context.getStream(), op.result);
      return;
    }
    clearPadding(context.getStream(), op.lhs, rows.tokens());
    clearPadding(context.getStream(), op.rhs, rows.tokens());
    gemm.run(rows.tokens(),
             {op.lhs.data, op.rhs.data, op.result.data, accumulates ? op.result.data : nullptr},
             workspace);
  };
}

} // namespace

BiasedGemm::BiasedGemm(KernelBuilder &builder, GemmSpec spec, const Operand &bias,
                       int64_t maxTokens, Scratch<std::byte> gemmScratch)
    : context(&builder.context()), spec(spec), bias(bias) {
  spec.hasBias =
      bias && bias.type.element == ElementType::F32 && spec.resultType == ElementType::F32;
  if (bias && !spec.hasBias) {
    spec.resultType = ElementType::F32;
    unrounded = builder.scratch<float>(roundUp(maxTokens, kTokenAlignment) * spec.resultStride);
  }
  gemm = Gemm(builder, spec, maxTokens, gemmScratch);
}

void BiasedGemm::run(int64_t tokens, GemmArguments arguments, std::byte *workspace) const {
  if (!unrounded) {
    arguments.bias = bias.data;
    gemm.run(tokens, arguments, workspace);
    return;
  }
  float *product = unrounded->in(workspace);
  gemm.run(tokens, {arguments.lhs, arguments.rhs, product}, workspace);
  launch(addBias, overPacks(tokens, spec.columns), context->getStream(), Array(product),
         Array(bias), Array(spec.resultType, const_cast<void *>(arguments.addend)),
         Array(spec.resultType, arguments.result), tokens, spec.columns, spec.resultStride);
}

Launch buildLinear(KernelBuilder &builder) { return buildGemm(builder, /*isLinear=*/true); }

Launch buildMatmul(KernelBuilder &builder) { return buildGemm(builder, /*isLinear=*/false); }

Launch buildWeightGrad(KernelBuilder &builder) {
  return buildOuterProduct(builder, /*accumulates=*/false);
}

Launch buildAccumulateWeightGrad(KernelBuilder &builder) {
  return buildOuterProduct(builder, /*accumulates=*/true);
}

} // namespace graft::runtime::cuda
