#ifndef GRAFT_LIB_PLANNER_SHORTFALL_H
#define GRAFT_LIB_PLANNER_SHORTFALL_H

#include "Prober.h"

namespace graft::planner {

/// For a mesh on which no settings fit the budget.
Shortfall findShortfall(Prober &prober, const Parallelism &parallelism);

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_SHORTFALL_H
