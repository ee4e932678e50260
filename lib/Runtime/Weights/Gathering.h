#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_GATHERING_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_GATHERING_H

#include "graft/Runtime/Executor.h"

namespace graft::runtime {

enum class Held : uint8_t { Value, Gradient };

/// Returns the bytes of a parameter or of its gradient, or only of one `expert`. On a mesh, or with
/// an expert, it must be a float tensor. Throws `Error` if ranks that hold the same elements differ
/// in any bit.
using Gather = std::function<std::vector<std::byte>(const WholeParameter &whole, Held held,
                                                    std::optional<int64_t> expert)>;

/// All ranks call this. Rank 0 runs `lead`, and the others send it what it asks for meanwhile.
void gatherOnFirstRank(const Executor &executor, const std::function<void(const Gather &)> &lead);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_GATHERING_H
