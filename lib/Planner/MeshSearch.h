// Chooses a mesh for a number of devices. Estimates give the order, and compiling says what fits.

#ifndef GRAFT_LIB_PLANNER_MESHSEARCH_H
#define GRAFT_LIB_PLANNER_MESHSEARCH_H

#include "Prober.h"

namespace graft::planner {

/// The best few, without those that are known not to fit. The first is the one to take. If none
/// fits without offload, that is the smallest, and the only one.
std::vector<RankedMesh> rankMeshes(Prober &prober);

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_MESHSEARCH_H
