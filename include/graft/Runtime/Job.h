// What graft-run does, as docs/reference/graft-run.md specifies it.

#ifndef GRAFT_RUNTIME_JOB_H
#define GRAFT_RUNTIME_JOB_H

#include "graft/Runtime/Checkpoint.h"
#include "graft/Runtime/Trainer.h"

#include <atomic>
#include <iosfwd>
#include <set>

namespace graft::runtime {

struct Job {
  std::string program;
  std::string model;
  std::optional<std::string> adapter;
  /// Keys of the model's or the adapter's tensors that the program is not meant to use.
  std::set<std::string> passedOn;
  std::optional<std::string> trainRows;
  std::optional<std::string> evalRows;
  std::optional<std::string> metrics;
  std::optional<std::string> output;
  std::optional<std::string> dump;
  /// Whether the dump has the frozen parameters too, which are as large as the model.
  bool dumpFrozen = true;
  /// Where the trace goes, if the steps are to be profiled.
  std::optional<std::string> profile;
  /// Where the CPU keeps what is offloaded.
  std::optional<std::string> offloadFolder;
  /// Whether a pipeline computes while its transfers are under way.
  bool overlap = true;
  /// Whether a GPU replays its kernels as graphs.
  bool cudaGraphs = true;
  TrainingOptions training;
  std::optional<CheckpointOptions> checkpoints;
  int64_t evalSteps = 0;
  /// As `findPlatform` takes it.
  std::string device = "auto";
  /// For each rank. 0 divides the usable cores among them.
  int threads = 0;
  /// How long a rank may be silent, or without progress, before the job fails.
  double timeoutSeconds = 600;
};

/// Throws `InputError`.
Job loadJob(const std::string &path);

/// Where a job runs and reports.
struct JobEnvironment {
  Backend &backend;
  /// What the `start` event says of the back end.
  std::string_view device;
  int threads;
  std::string_view simd;
  /// Takes a JSON object a line.
  std::ostream &events;
  /// Takes warnings, and the profile.
  std::ostream &log;
  /// Whether to print the time by op and operand types.
  bool profile = false;
  /// Null on a single device.
  Communicator *communicator = nullptr;
  /// Once this is true on any rank, a job with checkpoints saves one after its step, and ends.
  const std::atomic<bool> *stopRequest = nullptr;
};

/// Checks the job's files before it loads the weights. Throws `InputError` or `Error`. On a mesh
/// all ranks call it, and only the first writes anything.
void runJob(const Job &job, const JobEnvironment &environment);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_JOB_H
