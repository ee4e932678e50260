// The operands of the losses.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_LOSSES_H
#define GRAFT_LIB_RUNTIME_OPERANDS_LOSSES_H

#include "LossFormula.h"
#include "Tables.h"

namespace graft::runtime {

struct CrossEntropyOperands {
  /// `correct` may be absent.
  Operand logits, labels, losses, correct;
  TablePart vocabulary;
  LossFormula formula;
};
CrossEntropyOperands readCrossEntropy(OperandReader &reader);

struct CrossEntropyGradOperands {
  Operand gradient, logits, labels, result;
  TablePart vocabulary;
  LossFormula formula;
};
CrossEntropyGradOperands readCrossEntropyGrad(OperandReader &reader);

/// One of the matmuls that a fused loss adds up. Either gradient may be absent.
struct HeadMatmul {
  Operand input, weight, inputGradient, weightGradient;

  explicit operator bool() const { return static_cast<bool>(input); }
};

struct FusedLossOperands {
  /// The bypass has the weight of the base, and adds to the same gradient.
  HeadMatmul base, adapter, bypass;
  /// The gradients are those of the sum of the losses, each times its token's weight if given.
  Operand labels, bias, gain, tokenWeights, losses, correct, biasGradient, gainGradient;
  TablePart vocabulary;
  LossFormula formula;
  /// At most the token capacity.
  int64_t chunk;

  /// Those that sum over the tokens. Some may be absent.
  std::array<const Operand *, 4> staticGradients() const {
    return {&base.weightGradient, &adapter.weightGradient, &biasGradient, &gainGradient};
  }
  bool needsGradient() const;
};
FusedLossOperands readFusedLoss(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_LOSSES_H
