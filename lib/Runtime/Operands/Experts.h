// The operands of routers and experts.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_EXPERTS_H
#define GRAFT_LIB_RUNTIME_OPERANDS_EXPERTS_H

#include "Ops.h"

namespace graft::runtime {

/// A choice along the last dim, for each of a token's `lines`.
struct ChoiceShape {
  int64_t lines, candidates, chosen;
};
/// `all` has the candidates, and may be one vector for all lines.
ChoiceShape readChoiceShape(const OperandReader &reader, const Operand &all, const Operand &chosen);
ChoiceShape readTopKShape(const OperandReader &reader, const ops::TopK &op);

/// Requires `routed` to have a row for each of `places`, and returns how many a token has.
int64_t readChoiceCount(const OperandReader &reader, const Operand &routed, const Operand &places);

/// Requires an offset for each of `experts` and one more, and at least one expert.
void requireOffsets(const OperandReader &reader, const Operand &offsets, int64_t experts);
[[noreturn]] void refuseOffsets(int64_t rows);

ops::GroupedMatmul readGroupedMatmul(OperandReader &reader);
/// Also those of `accumulate_grouped_weight_grad`, whose slot stands for the result.
ops::GroupedWeightGrad readGroupedWeightGrad(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_EXPERTS_H
