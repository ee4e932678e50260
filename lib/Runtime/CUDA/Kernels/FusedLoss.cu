// The head and the loss together. The supervised tokens go through a chunk at a time; the gradient
// replaces the chunk's logits, and is multiplied out before the next chunk.
//
// The host sizes the chunks from `Rows::supervisedBound`, and never learns which tokens those are.
// The places after the last supervised token are filled as ignored ones, whose inputs and
// gradients are zeros.

#include "CUDA/Kernels.h"
#include "CUDA/Matmul/Linear.h"
#include "CUDA/Threads.h"
#include "Copies.h"
#include "Selection.h"
#include "Softmax.h"
#include "Weights.h"

namespace graft::runtime::cuda {
namespace {

/// A chunk's logits, or what else has a column for each class.
struct Chunk {
  Array values;
  int64_t rows, stride, classes;
};

/// Adds up each column, times the same elements of `factors` unless that is null.
__global__ void addColumns(Chunk chunk, Array factors, float *sums) {
  awaitEarlierKernels();
  const int64_t column = myItem();
  if (column >= chunk.classes)
    return;
  float sum = 0;
  for (int64_t row = 0; row < chunk.rows; ++row) {
    const int64_t index = row * chunk.stride + column;
    sum += chunk.values.load(index) * (factors ? factors.load(index) : 1);
  }
  sums[column] += sum;
}

/// result = chunk * gain + bias. The bias may be null, and the result the chunk.
__global__ void applyGain(Chunk chunk, Array gain, Array bias, Array result) {
  awaitEarlierKernels();
  const Place place = myPlace(chunk.rows, chunk.classes);
  if (place.count == 0)
    return;
  const int64_t first = place.row * chunk.stride + place.column;
  const Pack values = chunk.values.loadPack(first, place.count);
  const Pack gains = gain.loadPack(place.column, place.count);
  const Pack biases = bias ? bias.loadPack(place.column, place.count) : Pack{};
  result.storePack(first, place.count, makePack([&](int index) {
                     return values.values[index] * gains.values[index] + biases.values[index];
                   }));
}

/// The supervised tokens that go through at once.
struct Tokens {
  const int32_t *indices;
  int64_t count;

  int64_t padded() const { return roundUp(count, kTokenAlignment); }
};

/// What all matmuls of one loss share.
struct MatmulSetup {
  /// That of a chunk's inputs and logits.
  ElementType type;
  /// Of the logits' rows. Packs need them aligned, as rows of 50,257 would not be.
  int64_t stride;
  int64_t chunk;
  Scratch<std::byte> gemmScratch;
};

/// One matmul in the logits, with its gradients. `weights` is its expanded weight.
class Product {
public:
  Product(KernelBuilder &builder, const MatmulSetup &setup, const HeadMatmul &op,
          const Operand &bias)
      : context(&builder.context()), op(op), type(setup.type), width(op.weight.dim(1)),
        toLogits(builder,
                 {GemmSpec::Form::Linear, type, type, width, op.weight.dim(0), width, setup.stride},
                 bias, setup.chunk, setup.gemmScratch) {
    const auto planGradient = [&](GemmSpec::Form form) {
      return Gemm(builder,
                  {form, type, ElementType::F32, op.weight.dim(0), width, setup.stride, width},
                  setup.chunk, setup.gemmScratch);
    };
    if (op.inputGradient)
      toInputGradient = planGradient(GemmSpec::Form::Matmul);
    if (op.weightGradient)
      toWeightGradient = planGradient(GemmSpec::Form::Outer);
    const int64_t paddedChunk = roundUp(setup.chunk, kTokenAlignment);
    inputBuffer = builder.scratch<std::byte>(paddedChunk * width * elementBytes(type));
    gradientBuffer = builder.scratch<float>(op.inputGradient ? paddedChunk * width : 0);
  }

  void clearInputGradient(int64_t tokens) const {
    if (op.inputGradient)
      clearBytes(context->getStream(), op.inputGradient.data,
                 tokens * width * elementBytes(ElementType::F32));
  }

  /// `addend` is null, or the logits.
  void multiply(Tokens tokens, const void *weights, std::byte *logits, const std::byte *addend,
                std::byte *workspace) const {
    std::byte *inputs = inputBuffer.in(workspace);
    gatherRows(context->getStream(), Array(op.input), tokens.indices, tokens.count,
               Array(type, inputs), tokens.padded(), width);
    toLogits.run(tokens.count, {inputs, weights, logits, addend}, workspace);
  }

  /// The padding rows of `gradient` must be zeros.
  void differentiate(Tokens tokens, const void *weights, const std::byte *gradient,
                     std::byte *workspace) const {
    if (op.inputGradient) {
      float *gradients = gradientBuffer.in(workspace);
      toInputGradient.run(tokens.count, {gradient, weights, gradients}, workspace);
      scatterRows(context->getStream(), Array(gradients), tokens.indices, Array(op.inputGradient),
                  tokens.count, width);
    }
    if (op.weightGradient)
      toWeightGradient.run(
          tokens.count,
          {gradient, inputBuffer.in(workspace), op.weightGradient.data, op.weightGradient.data},
          workspace);
  }

private:
  Context *context;
  HeadMatmul op;
  ElementType type;
  int64_t width;
  BiasedGemm toLogits;
  Gemm toInputGradient, toWeightGradient;
  Scratch<std::byte> inputBuffer;
  Scratch<float> gradientBuffer;
};

class FusedLoss {
public:
  explicit FusedLoss(KernelBuilder &builder)
      : context(&builder.context()), op(readFusedLoss(builder)),
        setup{op.base.input.type.element, roundUp(op.vocabulary.rows, kPackElements), op.chunk,
              Gemm::reserveScratch(builder)},
        weight(builder, op.base.weight, setup.type),
        softmax(builder, op.vocabulary, op.formula, op.chunk),
        base(builder, setup, op.base, op.gain ? Operand{} : op.bias) {
    if (op.adapter) {
      adapterWeight.emplace(builder, op.adapter.weight, setup.type);
      adapter.emplace(builder, setup, op.adapter, Operand{});
    }
    if (op.bypass)
      bypass.emplace(builder, setup, op.bypass, Operand{});
    tokenBuffer = builder.scratch<int32_t>(builder.tokenCapacity());
    labelBuffer = builder.scratch<int32_t>(builder.tokenCapacity());
    const int64_t chunkBytes = roundUp(op.chunk, kTokenAlignment) * rowBytes();
    logitBuffer = builder.scratch<std::byte>(chunkBytes);
    sumBuffer = op.gainGradient ? builder.scratch<std::byte>(chunkBytes) : logitBuffer;
  }

  void operator()(const Rows &rows, std::byte *workspace) const {
    const int64_t places = rows.selectedTokens();
    listSupervised(context->getStream(), op.labels.as<int32_t>(), rows.tokens(),
                   tokenBuffer.in(workspace), labelBuffer.in(workspace), places);
    for (const Operand *perToken : {&op.losses, &op.correct})
      clearBytes(context->getStream(), perToken->data,
                 rows.tokens() * elementBytes(ElementType::F32));
    base.clearInputGradient(rows.tokens());
    if (adapter)
      adapter->clearInputGradient(rows.tokens());
    if (bypass)
      bypass->clearInputGradient(rows.tokens());
    for (const Operand *gradient : op.staticGradients())
      clear(context->getStream(), *gradient);

    Weights weights;
    if (places > 0)
      weights = {weight.expand(workspace),
                 adapterWeight ? adapterWeight->expand(workspace) : nullptr};
    for (int64_t first = 0; first < places; first += op.chunk)
      runChunk(first, std::min(op.chunk, places - first), weights, workspace);
  }

private:
  struct Weights {
    const void *base = nullptr;
    const void *adapter = nullptr;
  };

  int64_t rowBytes() const { return setup.stride * elementBytes(setup.type); }
  Chunk chunkAt(std::byte *data, Tokens tokens) const {
    return {Array(setup.type, data), tokens.count, setup.stride, op.vocabulary.rows};
  }

  void runChunk(int64_t first, int64_t count, Weights weights, std::byte *workspace) const {
    const Tokens tokens{tokenBuffer.in(workspace) + first, count};
    const Array logits(setup.type, logitBuffer.in(workspace));
    formLogits(tokens, weights, workspace);
    softmax.run(count,
                {logits, setup.stride, labelBuffer.in(workspace) + first, op.losses.as<float>(),
                 op.correct.as<float>(), op.needsGradient() ? logits : Array(),
                 op.tokenWeights.as<float>(), tokens.indices},
                workspace);
    if (op.needsGradient())
      differentiate(tokens, weights, workspace);
  }

  void formLogits(Tokens tokens, Weights weights, std::byte *workspace) const {
    std::byte *sums = sumBuffer.in(workspace);
    std::byte *logits = logitBuffer.in(workspace);
    base.multiply(tokens, weights.base, sums, nullptr, workspace);
    if (adapter)
      adapter->multiply(tokens, weights.adapter, sums, sums, workspace);
    if (op.gain)
      launch(applyGain, overPacks(tokens.count, op.vocabulary.rows), context->getStream(),
             chunkAt(sums, tokens), Array(op.gain), Array(op.bias), Array(setup.type, logits));
    if (bypass)
      bypass->multiply(tokens, weights.base, logits, logits, workspace);
  }

  void differentiate(Tokens tokens, Weights weights, std::byte *workspace) const {
    std::byte *gradient = logitBuffer.in(workspace);
    const Chunk chunk = chunkAt(gradient, tokens);
    if (op.base.weightGradient || op.adapter.weightGradient)
      clearBytes(context->getStream(), gradient + tokens.count * rowBytes(),
                 (tokens.padded() - tokens.count) * rowBytes());
    if (op.biasGradient)
      launch(addColumns, overItems(chunk.classes), context->getStream(), chunk, Array(),
             op.biasGradient.as<float>());
    if (bypass)
      bypass->differentiate(tokens, weights.base, gradient, workspace);
    if (op.gainGradient)
      launch(addColumns, overItems(chunk.classes), context->getStream(), chunk,
             Array(setup.type, sumBuffer.in(workspace)), op.gainGradient.as<float>());
    if (op.gain)
      launch(applyGain, overPacks(chunk.rows, chunk.classes), context->getStream(), chunk,
             Array(op.gain), Array(), chunk.values);
    base.differentiate(tokens, weights.base, gradient, workspace);
    if (adapter)
      adapter->differentiate(tokens, weights.adapter, gradient, workspace);
  }

  Context *context;
  FusedLossOperands op;
  MatmulSetup setup;
  WeightFactor weight;
  std::optional<WeightFactor> adapterWeight;
  Softmax softmax;
  Product base;
  std::optional<Product> adapter, bypass;
  Scratch<int32_t> tokenBuffer, labelBuffer;
  /// The sums before the gain have a buffer of their own only if its gradient needs them.
  Scratch<std::byte> logitBuffer, sumBuffer;
};

} // namespace

Launch buildLinearCrossEntropy(KernelBuilder &builder) { return FusedLoss(builder); }

} // namespace graft::runtime::cuda
