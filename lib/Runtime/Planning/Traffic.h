// What a rank sends in a step.

#ifndef GRAFT_LIB_RUNTIME_PLANNING_TRAFFIC_H
#define GRAFT_LIB_RUNTIME_PLANNING_TRAFFIC_H

#include "graft/Runtime/Needs.h"
#include "graft/Runtime/Program.h"

namespace graft::runtime::planning {

std::map<std::string, Traffic> countTraffic(const Program &program);

} // namespace graft::runtime::planning

#endif // GRAFT_LIB_RUNTIME_PLANNING_TRAFFIC_H
