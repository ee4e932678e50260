// What a program will need, worked out without running it. docs/reference/plans.md has the JSON.

#ifndef GRAFT_RUNTIME_PLAN_H
#define GRAFT_RUNTIME_PLAN_H

#include "graft/Runtime/Device.h"
#include "graft/Runtime/Needs.h"

namespace graft::runtime {

/// What a job adds to its program's needs.
struct PlanRequest {
  /// The program's file.
  std::string program;
  /// `cpu` or `cuda`.
  std::string device = "cpu";
  /// For each rank.
  int threads = 1;
  /// Of the training and the held-out data together.
  int64_t rows = 0;
  /// The length of a row, on which attention's FLOPs depend.
  int64_t rowTokens = 1;
  bool savesCheckpoints = false;
  bool parallelSave = true;
};

/// Throws `InputError`.
PlanRequest loadPlanRequest(const std::string &path);

/// Of the program with this text, which `request.program` only names in errors. It needs neither
/// weights nor a device, and allocates no tensor. Throws `InputError`.
Needs measureNeeds(std::string_view programText, const PlanRequest &request,
                   const Platform &platform);

/// The needs of the request's program, as `describeNeeds` gives them.
std::string describePlan(const PlanRequest &request, const Platform &platform);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_PLAN_H
