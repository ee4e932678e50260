// The rules of an op in which consecutive heads share a key head. `heads` is an operand that has
// all heads in dim 1, and the op has the attributes `first_head` and `group`.

#ifndef GRAFT_LIB_DIALECT_OPS_HEADGROUPS_H
#define GRAFT_LIB_DIALECT_OPS_HEADGROUPS_H

#include "OpRules.h"

#include "graft/Support/Layout.h"

namespace graft {

inline int64_t headsOf(mlir::Value value) { return shapeOf(value)[1]; }

template <typename Op> bool hasKeyHeadsFor(Op op, mlir::Value heads) {
  const int64_t keyHeads = headsOf(op.getKey());
  const std::optional<int64_t> group = op.getGroup();
  if (!group)
    return headsOf(heads) % keyHeads == 0;
  return (op.getFirstHead().value_or(0) % *group + headsOf(heads) - 1) / *group + 1 == keyHeads;
}

template <typename Op> int64_t findGroupSize(Op op, mlir::Value heads) {
  return op.getGroup().value_or(ceilDiv(headsOf(heads), headsOf(op.getKey())));
}

/// The first static dim of every tensor counts heads, or key heads.
template <typename Op> Factor &describeHeadGroups(Op op, ShardingRule &rule, mlir::Value heads) {
  llvm::SmallVector<FactorDim> dims;
  for (unsigned tensor = 0; tensor < rule.countTensors(); ++tensor) {
    const mlir::Value value = rule.getTensor(tensor);
    if (llvm::isa<RowsType>(value.getType()))
      continue;
    const int64_t dim = hasTokenDim(value.getType()) ? 1 : 0;
    const int64_t group = shapeOf(value)[dim] == headsOf(heads) ? 1 : findGroupSize(op, heads);
    const int64_t phase = op.getFirstHead().value_or(0) % group;
    dims.insert(value == heads ? dims.begin() : dims.end(),
                {.tensor = tensor, .dim = dim, .group = group, .phase = phase});
  }
  Factor &factor = rule.addFactor(dims);
  factor.needsIntervals = true;
  return factor;
}

template <typename Op>
void adaptHeadGroups(Op op, mlir::Value heads, mlir::Operation *local, int64_t rank) {
  if (std::optional<int64_t> first = findFirstIndex(heads, 1, rank)) {
    llvm::cast<Op>(local).setFirstHead(op.getFirstHead().value_or(0) + *first);
    llvm::cast<Op>(local).setGroup(findGroupSize(op, heads));
  }
}

} // namespace graft

#endif // GRAFT_LIB_DIALECT_OPS_HEADGROUPS_H
