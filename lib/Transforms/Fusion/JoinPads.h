#ifndef GRAFT_LIB_TRANSFORMS_FUSION_JOINPADS_H
#define GRAFT_LIB_TRANSFORMS_FUSION_JOINPADS_H

#include "graft/Dialect/Ops.h"

namespace graft {

/// Replaces a sum of adjacent `pad`s, which is the gradient of a split, with a `concat`.
void joinAdjacentPads(AddOp sum);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_FUSION_JOINPADS_H
