// The planner as `--graft-plan-pipeline`. docs/reference/plans.md describes its files.

#ifndef GRAFT_PLANNER_PIPELINE_H
#define GRAFT_PLANNER_PIPELINE_H

#include "graft/Planner/Job.h"
#include "graft/Transforms/Passes.h"

namespace graft::planner {

/// Those of the train pipeline, and a `Request`.
struct PlanPipelineOptions : TrainPipelineOptions {
  Option<int64_t> maxMemory{*this, "max-memory", Help("Each rank's budget, in bytes")};
  Option<int64_t> devices{*this, "devices", Help("Choose a mesh of so many ranks")};
  Option<std::string> device{*this, "device", Help("Their kind: cpu or cuda"),
                             llvm::cl::init(Devices().kind)};
  Option<int> threads{*this, "threads", Help("Those of each rank, if not this machine's share")};
  Option<bool> shareMachine{*this, "share-machine", Help("The ranks share one machine's cores"),
                            llvm::cl::init(Devices().shareMachine)};
  Option<int64_t> globalBatchSize{*this, "global-batch-size", Help("The sequences of a step"),
                                  llvm::cl::init(Job().globalBatchSize)};
  Option<std::string> lengths{*this, "lengths", Help("A file with the lengths of the sequences")};
  Option<int64_t> maxLength{*this, "max-length", Help("Without it, the length of every sequence"),
                            llvm::cl::init(Job().maxLength)};
  Option<int64_t> microBatchTokens{*this, "micro-batch-tokens",
                                   Help("Like token-capacity, but for all of a dual batch")};
  Option<int64_t> earlierMicroBatchTokens{*this, "earlier-micro-batch-tokens",
                                          Help("That of the run to resume, which is tried first")};
  Option<bool> earlierDualBatch{*this, "earlier-dual-batch", Help("Likewise for dual-batch")};
  Option<bool> savesCheckpoints{*this, "saves-checkpoints", Help("Leave room for a snapshot")};
  Option<bool> parallelSave{*this, "parallel-save", Help("Replicas share out that snapshot"),
                            llvm::cl::init(Job().parallelSave)};
  Option<bool> measure{*this, "measure", Help("Measure the needs even with nothing to choose"),
                       llvm::cl::init(Request().measure)};
  Option<bool> mustFit{*this, "must-fit", Help("Fail if nothing fits, and not take the fastest"),
                       llvm::cl::init(true)};
  Option<std::string> program{*this, "program", Help("Also write the program to this file")};
  Option<std::string> report{*this, "report",
                             Help("Write the choice to this file as JSON, in place of a remark")};
};

/// Makes the pipeline known by its flag.
void registerPlanPipeline();

} // namespace graft::planner

#endif // GRAFT_PLANNER_PIPELINE_H
