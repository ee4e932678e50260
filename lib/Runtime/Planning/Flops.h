// What a rank computes in a step.

#ifndef GRAFT_LIB_RUNTIME_PLANNING_FLOPS_H
#define GRAFT_LIB_RUNTIME_PLANNING_FLOPS_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Program.h"

#include <set>

namespace graft::runtime::planning {

/// Of matrix products and attention, for each token, as if all had a label.
struct Flops {
  double forward = 0;
  double backward = 0;
  /// The fused loss, which forms its gradients in the forward pass. It is in neither of those.
  double loss = 0;
};

Flops countFlops(const Program &program, int64_t rowTokens);

/// Of one call on the micro-batch `rows`. The instruction's kernel must have been made.
double countFlops(const Program &program, const Instruction &instruction, const Rows &rows);

/// Counts the matrix FLOPs that a step cannot do without, as docs/guide/profiling.md defines them.
class NecessaryFlops {
public:
  explicit NecessaryFlops(const Program &program);

  /// Of one call on the micro-batch `rows`. The instruction's kernel must have been made.
  double count(FunctionKind kind, const Instruction &instruction, const Rows &rows) const;

private:
  bool repeatsForward(const Instruction &instruction) const;

  const Program &program;
  /// The modules whose forward product is a `matmul`, so that their gradient is a `linear`.
  std::set<std::string_view> matmulModules;
};

} // namespace graft::runtime::planning

#endif // GRAFT_LIB_RUNTIME_PLANNING_FLOPS_H
