// Tokens through a frozen head, a slab of the vocabulary at a time.
//
// The input's gradient is softmax(x · Wᵀ) · W - W[label], which is attention with the head as both
// keys and values. So an online softmax serves: a slab's logits become weights, and are multiplied
// out while they and the slab are still in cache. The sums are normalized at the end.

#include "Kernels/HeadPass.h"
#include "Matmul/Gemm.h"
#include "Matmul/Matmuls.h"

namespace graft::runtime::cpu {
namespace {

/// Enough for a tile or two on each thread. It is an odd number of cache lines, so that the logits
/// of neighbouring tokens fall into different sets.
constexpr int64_t slabClassesFor(int64_t threads) { return 512 * threads + 32; }

constexpr int64_t kMinSlabClasses = slabClassesFor(2), kMaxSlabClasses = slabClassesFor(8);

int64_t chooseClasses(ElementType factorType, int64_t threads) {
  // Matmuls of bf16 would finish a short slab before its logits had passed between the cores.
  if (factorType == ElementType::BF16)
    return kMaxSlabClasses;
  return std::clamp(slabClassesFor(threads), kMinSlabClasses, kMaxSlabClasses);
}

/// As many as make the expansion of the weight cheap, in no more room than a chunk would take.
int64_t chooseTokens(const KernelBuilder &builder, const FusedLossOperands &op) {
  constexpr int64_t kEnough = 1024;
  // Not the type that this CPU multiplies in, which may differ among the ranks.
  const int64_t bytes = elementBytes(op.base.input.type.element);
  const auto tokenBytesWith = [&](int64_t logits) {
    return logits * bytes + op.base.weight.dim(1) * (bytes + elementBytes(ElementType::F32));
  };
  // Ranks must agree, though their parts and their threads may differ.
  const int64_t ranks = op.vocabulary.isSplit ? builder.tensorGroup()->size() : 1;
  const int64_t classes = op.vocabulary.entries / ranks;
  const int64_t fitting =
      op.chunk * tokenBytesWith(classes) / tokenBytesWith(std::min(classes, kMaxSlabClasses));
  const int64_t aligned = fitting / kTokenAlignment * kTokenAlignment;
  return std::min({std::max(aligned, op.chunk), kEnough, builder.tokenCapacity()});
}

class StreamedHead {
public:
  StreamedHead(KernelBuilder &builder, const FusedLossOperands &op, int64_t maxTokens)
      : op(op), type(factorTypeFor(op.base.input.type.element)), width(op.base.weight.dim(1)),
        weight{op.base.weight, /*transposed=*/true, op.base.input.type.element}, reader(weight) {
    const int64_t slabClasses =
        std::min(chooseClasses(type, builder.threads()), op.vocabulary.rows);
    const int64_t paddedTokens = roundUp(maxTokens, kTokenAlignment);
    inputBuffer = builder.shared<std::byte>(paddedTokens * width * elementBytes(type));
    logitBuffer = builder.shared<std::byte>(paddedTokens * slabClasses * elementBytes(type));
    sumBuffer = builder.shared<float>(op.needsGradient() ? paddedTokens * width : 0);
    measureBuffer = builder.shared<Measure>(maxTokens);
    rowBuffer = builder.perThread<float>(std::max(slabClasses, width));
    // Only a cap's derivative needs the logits beside their weights.
    weightBuffer = op.formula.softcap != 0 ? builder.perThread<float>(slabClasses) : rowBuffer;
    if (op.vocabulary.isSplit)
      exchange.emplace(builder, maxTokens);

    std::vector<Weight> parts;
    forEachPiece(op.vocabulary.rows, slabClasses, [&](int64_t first, int64_t count) {
      parts.emplace_back(weight).rows = {first, count};
    });
    builder.planInTurn(parts, [&](const Weight &part) { planSlab(builder, part, maxTokens); });
  }

  void operator()(const SupervisedTokens &tokens, std::byte *workspace) const {
    const int64_t count = tokens.count();
    const Elements inputs(type, inputBuffer.in(workspace)), logits(type, logitBuffer.in(workspace));
    const Elements sums(sumBuffer.in(workspace));
    Measure *measures = measureBuffer.in(workspace);
    forEachRow(count, width, [&](int64_t row) {
      convert(Elements(op.base.input) + tokens.places[row] * width, inputs + row * width, width);
      measures[row] = kEmptyMeasure;
      if (op.needsGradient())
        (sums + row * width).clear(width);
    });

    for (const Slab &slab : slabs) {
      slab.toLogits({count, inputs, {}, logits}, workspace);
      forEachRow(count, slab.classes.count,
                 [&](int64_t row) { weigh(slab.classes, row, tokens.labels[row], workspace); });
      if (op.needsGradient())
        slab.toSums({count, logits, sums, sums}, workspace);
    }

    if (exchange) {
      for (int64_t row = 0; row < count; ++row)
        exchange->offer(row, measures[row], workspace);
      exchange->trade(count, workspace);
    }
    forEachRow(count, width, [&](int64_t row) {
      finish(tokens, row, exchange ? exchange->wholeOf(row, count, workspace) : measures[row],
             workspace);
    });
  }

private:
  struct Slab {
    /// In the whole vocabulary.
    Span classes;
    WeightMatmul toLogits, toSums;
  };

  void planSlab(KernelBuilder &builder, const Weight &part, int64_t maxTokens) {
    Slab &slab = slabs.emplace_back();
    slab.classes = {op.vocabulary.first + part.rows.first, part.rows.count};
    WeightMatmulSpec spec{.weight = part,
                          .bias = Elements(op.bias) + part.rows.first,
                          .hasAddend = false,
                          .inputType = type,
                          .resultType = type,
                          .maxTokens = maxTokens};
    slab.toLogits = planWeightMatmul(builder, spec);
    spec.weight.transposed = false;
    spec.bias = {};
    spec.hasAddend = true;
    spec.resultType = ElementType::F32;
    if (op.needsGradient())
      slab.toSums = planWeightMatmul(builder, spec);
  }

  /// Replaces a token's logits of one slab by their weights in its sums.
  void weigh(Span classes, int64_t row, int32_t label, std::byte *workspace) const {
    const Elements products = Elements(type, logitBuffer.in(workspace)) + row * classes.count;
    const float *logits = readLogits(op.formula, products, classes.count, rowBuffer.in(workspace));
    float *weights = op.needsGradient() ? products.target(weightBuffer.in(workspace)) : nullptr;
    const double correction = extendMeasure(measureBuffer.in(workspace)[row], op.formula, classes,
                                            label, logits, weights);
    if (!weights)
      return;

    float *sums = sumBuffer.in(workspace) + row * width;
    if (correction != 1)
      simd().scale(sums, static_cast<float>(correction), sums, width);
    if (const float cap = op.formula.softcap; cap != 0) {
      const LogitSlope ofCap{.perWeight = 1, .uniform = 0, .atLabel = 0, .inverseCap = 1 / cap};
      simd().logitGradient(ofCap, weights, logits, weights, classes.count);
    }
    // Its probability less one is added at the end. Rounded apart, the two would not cancel.
    if (label >= classes.first && label < classes.end())
      weights[label - classes.first] = 0;
    products.write(weights, classes.count);
  }

  void finish(const SupervisedTokens &tokens, int64_t row, const Measure &whole,
              std::byte *workspace) const {
    const double logTotal = std::log(whole.total);
    tokens.outcomes[row] = {
        static_cast<float>(op.formula.lossOf(whole, logTotal, op.vocabulary.entries)),
        whole.isCorrect()};
    if (!op.needsGradient())
      return;

    const LogitSlope slope =
        op.formula.slopeOf(whole, logTotal, op.vocabulary.entries, tokens.weights[row]);
    const double ownShare = std::exp(measureBuffer.in(workspace)[row].largest - whole.largest);
    float *sums = sumBuffer.in(workspace) + row * width;
    simd().scale(sums, static_cast<float>(slope.perWeight * ownShare), sums, width);
    if (const int32_t label = tokens.labels[row]; op.vocabulary.holds(label)) {
      float *term = rowBuffer.in(workspace);
      reader.expand((label - op.vocabulary.first) * width, width, Elements(term));
      const float factor = slope.at(static_cast<float>(std::exp(whole.labelLogit - whole.largest)),
                                    static_cast<float>(whole.labelLogit), /*isLabel=*/true);
      simd().scale(term, factor, term, width);
      addTo(sums, Elements(term), width);
    }
    convert(Elements(sums), Elements(op.base.inputGradient) + tokens.places[row] * width, width);
  }

  FusedLossOperands op;
  /// That of the inputs and logits in the workspace.
  ElementType type;
  int64_t width;
  Weight weight;
  WeightReader reader;
  std::vector<Slab> slabs;
  /// Only for a split vocabulary.
  std::optional<MeasureExchange> exchange;
  Scratch<std::byte> inputBuffer, logitBuffer;
  Scratch<float> sumBuffer, rowBuffer, weightBuffer;
  Scratch<Measure> measureBuffer;
};

} // namespace

bool canStreamHead(const FusedLossOperands &op) {
  return !op.adapter && !op.bypass && !op.gain && !op.base.weightGradient && !op.biasGradient &&
         op.formula.smoothing == 0;
}

HeadPass planStreamedHead(KernelBuilder &builder, const FusedLossOperands &op) {
  const int64_t maxTokens = chooseTokens(builder, op);
  return {maxTokens, StreamedHead(builder, op, maxTokens)};
}

} // namespace graft::runtime::cpu
