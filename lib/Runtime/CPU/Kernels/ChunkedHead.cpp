// A chunk of tokens through any head. The gradient replaces the chunk's logits, and is multiplied
// out before the next chunk.

#include "Kernels/HeadPass.h"
#include "Matmul/Gemm.h"
#include "Matmul/Matmuls.h"
#include "Softmax.h"

namespace graft::runtime::cpu {
namespace {

using Tokens = std::span<const int32_t>;

/// One matmul in the logits, with its gradients. `type` is that of a chunk's inputs and logits.
class Product {
public:
  Product(KernelBuilder &builder, const HeadMatmul &op, ElementType type, int64_t chunk,
          const Operand &bias, bool adds)
      : op(op), type(type), width(op.weight.dim(1)), adds(adds) {
    int64_t paddedChunk = roundUp(chunk, kTokenAlignment);
    inputBuffer = builder.shared<std::byte>(paddedChunk * width * elementBytes(type));
    gradientBuffer = builder.shared<float>(op.inputGradient ? paddedChunk * width : 0);

    WeightMatmulSpec spec{.weight = {op.weight, /*transposed=*/true, op.input.type.element},
                          .bias = Elements(bias),
                          .hasAddend = adds,
                          .inputType = type,
                          .resultType = type,
                          .maxTokens = chunk};
    toLogits = planWeightMatmul(builder, spec);
    spec.weight.transposed = false;
    spec.bias = {};
    spec.hasAddend = false;
    spec.resultType = ElementType::F32;
    if (op.inputGradient)
      toInputGradient = planWeightMatmul(builder, spec);
    if (op.weightGradient)
      toWeightGradient = planOuterProduct(builder, {type, op.weight.dim(0), width, chunk});
  }

  void multiply(Tokens tokens, Elements logits, std::byte *workspace) const {
    Elements inputs(type, inputBuffer.in(workspace));
    forEachRow(std::ssize(tokens), width, [&](int64_t row) {
      convert(Elements(op.input) + tokens[row] * width, inputs + row * width, width);
    });
    toLogits({std::ssize(tokens), inputs, adds ? logits : Elements(), logits}, workspace);
  }

  void differentiate(Tokens tokens, Elements gradient, std::byte *workspace) const {
    int64_t count = std::ssize(tokens);
    if (op.inputGradient) {
      Elements gradients(gradientBuffer.in(workspace));
      toInputGradient({count, gradient, {}, gradients}, workspace);
      forEachRow(count, width, [&](int64_t row) {
        convert(gradients + row * width, Elements(op.inputGradient) + tokens[row] * width, width);
      });
    }
    if (op.weightGradient)
      toWeightGradient({count, gradient, Elements(type, inputBuffer.in(workspace)),
                        op.weightGradient.as<float>(), /*accumulates=*/true},
                       workspace);
  }

private:
  HeadMatmul op;
  ElementType type;
  int64_t width;
  /// Whether it is added to what the logits hold.
  bool adds;
  WeightMatmul toLogits, toInputGradient;
  OuterProduct toWeightGradient;
  Scratch<std::byte> inputBuffer;
  Scratch<float> gradientBuffer;
};

class ChunkedHead {
public:
  ChunkedHead(KernelBuilder &builder, const FusedLossOperands &op)
      : op(op), classes(op.vocabulary.rows), type(factorTypeFor(op.base.input.type.element)),
        softmax(builder, op.vocabulary, op.formula, op.chunk),
        base(builder, op.base, type, op.chunk, op.gain ? Operand{} : op.bias, /*adds=*/false) {
    if (op.adapter)
      adapter.emplace(builder, op.adapter, type, op.chunk, Operand{}, /*adds=*/true);
    if (op.bypass)
      bypass.emplace(builder, op.bypass, type, op.chunk, Operand{}, /*adds=*/true);
    int64_t chunkBytes = roundUp(op.chunk, kTokenAlignment) * classes * elementBytes(type);
    logitBuffer = builder.shared<std::byte>(chunkBytes);
    sumBuffer = op.gainGradient ? builder.shared<std::byte>(chunkBytes) : logitBuffer;
  }

  void operator()(const SupervisedTokens &tokens, std::byte *workspace) const {
    Elements logits(type, logitBuffer.in(workspace));
    formLogits(tokens.places, logits, workspace);
    softmax.run({.labels = tokens.labels,
                 .logits = logits,
                 .outcomes = tokens.outcomes,
                 .gradient = op.needsGradient() ? logits : Elements(),
                 .factors = tokens.weights},
                workspace);
    if (op.needsGradient())
      differentiate(tokens.places, logits, workspace);
  }

private:
  /// result = chunk * gain + bias. The bias may be null, and the result the chunk.
  void applyGain(int64_t rows, Elements chunk, Elements bias, Elements result) const {
    forEachRow(rows, classes, [&](int64_t row) {
      forEachPiece(classes, kStageElements, [&](int64_t first, int64_t length) {
        Stage values, vector;
        int64_t start = row * classes + first;
        simd().combine(Arithmetic::Mul, (chunk + start).read(length, values.data()),
                       (Elements(op.gain) + first).read(length, vector.data()), values.data(),
                       length);
        if (bias)
          addTo(values.data(), bias + first, length);
        (result + start).write(values.data(), length);
      });
    });
  }

  /// Adds up each column of `chunk`, times the same elements of `factors` unless that is null.
  void addColumns(int64_t rows, Elements chunk, Elements factors, const Operand &sums) const {
    forEachRange(classes, kStageElements, [&](int64_t first, int64_t length) {
      for (int64_t start = first; start < rows * classes; start += classes) {
        Stage terms, other;
        (chunk + start).widenTo(terms.data(), length);
        if (factors)
          simd().combine(Arithmetic::Mul, terms.data(),
                         (factors + start).read(length, other.data()), terms.data(), length);
        addTo(sums.as<float>() + first, Elements(terms.data()), length);
      }
    });
  }

  void formLogits(Tokens tokens, Elements logits, std::byte *workspace) const {
    Elements sums(type, sumBuffer.in(workspace));
    base.multiply(tokens, sums, workspace);
    if (adapter)
      adapter->multiply(tokens, sums, workspace);
    if (op.gain)
      applyGain(std::ssize(tokens), sums, Elements(op.bias), logits);
    if (bypass)
      bypass->multiply(tokens, logits, workspace);
  }

  void differentiate(Tokens tokens, Elements gradient, std::byte *workspace) const {
    int64_t rows = std::ssize(tokens);
    if (op.biasGradient)
      addColumns(rows, gradient, {}, op.biasGradient);
    if (bypass)
      bypass->differentiate(tokens, gradient, workspace);
    if (op.gainGradient)
      addColumns(rows, gradient, Elements(type, sumBuffer.in(workspace)), op.gainGradient);
    if (op.gain)
      applyGain(rows, gradient, {}, gradient);
    base.differentiate(tokens, gradient, workspace);
    if (adapter)
      adapter->differentiate(tokens, gradient, workspace);
  }

  FusedLossOperands op;
  int64_t classes;
  /// That of a chunk's inputs and logits.
  ElementType type;
  Softmax softmax;
  Product base;
  std::optional<Product> adapter, bypass;
  /// The sums before the gain have a buffer of their own only if its gradient needs them.
  Scratch<std::byte> logitBuffer, sumBuffer;
};

} // namespace

HeadPass planChunkedHead(KernelBuilder &builder, const FusedLossOperands &op) {
  return {op.chunk, ChunkedHead(builder, op)};
}

} // namespace graft::runtime::cpu
