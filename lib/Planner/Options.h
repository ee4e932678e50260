// Between the pipeline's options and the planner's values. `spellOptions` is the way back.

#ifndef GRAFT_LIB_PLANNER_OPTIONS_H
#define GRAFT_LIB_PLANNER_OPTIONS_H

#include "Task.h"

#include "graft/Transforms/Passes.h"

#include "mlir/IR/BuiltinOps.h"

namespace graft::planner {

/// Nothing if the option was left at its default.
template <typename T> std::optional<T> getIfGiven(const TrainPipelineOptions::Option<T> &option) {
  return option.hasValue() ? std::optional<T>(option.getValue()) : std::nullopt;
}

/// Throws `InputError` for what the search could not work with. The passes check the rest.
Task readTask(mlir::ModuleOp graph, const TrainPipelineOptions &options, const Request &request);

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_OPTIONS_H
