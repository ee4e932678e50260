// What a rank sends in a step.

#ifndef GRAFT_LIB_RUNTIME_PLANNING_TRAFFIC_H
#define GRAFT_LIB_RUNTIME_PLANNING_TRAFFIC_H

#include "graft/Runtime/Program.h"

namespace graft::runtime::planning {

/// Bytes, as a ring would send them.
struct Traffic {
  double perToken = 0;
  double perMicroBatch = 0;
  double perStep = 0;
};

/// By the axes' names in a program. Copies to and from offloaded memory are `offload`.
std::map<std::string, Traffic> countTraffic(const Program &program);

} // namespace graft::runtime::planning

#endif // GRAFT_LIB_RUNTIME_PLANNING_TRAFFIC_H
