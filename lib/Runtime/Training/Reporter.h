#ifndef GRAFT_LIB_RUNTIME_TRAINING_REPORTER_H
#define GRAFT_LIB_RUNTIME_TRAINING_REPORTER_H

#include "IO/File.h"

#include "graft/Runtime/Job.h"

namespace graft::runtime {

struct SavedCheckpoint {
  std::string path;
  int64_t step = 0;
  int64_t bytes = 0;
  double pauseSeconds = 0;
  double writeSeconds = 0;
};

/// Writes a job's events and metrics, and flushes each line. Only rank 0 writes, but all ranks must
/// report the start, steps and evaluations, whose memory figures are the largest rank's.
class Reporter {
public:
  Reporter(const JobEnvironment &environment, World &world,
           const std::optional<std::string> &metricsPath);

  void reportLoaded(size_t done, size_t total);
  void warnOfUnusedTensors(const std::vector<std::string> &keys);
  /// Cuts the metrics back to `resumedStep`, which is 0 for a new run.
  void reportStart(const Executor &executor, int64_t totalSteps, int64_t resumedStep = 0,
                   int64_t snapshotBytes = 0);
  void reportStep(const StepResult &result, double seconds, const std::optional<Loss> &heldOut);
  void reportEvaluation(const Loss &loss);
  /// All ranks call it with their own tables. Each rank program's are printed once.
  void reportProfile(const Program &program, std::string tables);
  void reportSkippedCheckpoint(const std::string &path, const std::string &cause);
  void reportResume(const std::string &path, int64_t step, double seconds,
                    const std::vector<std::string> &setAside);
  void reportCheckpoint(const SavedCheckpoint &checkpoint);
  void reportStop(const std::string &path, int64_t step);
  void reportDone();

  /// Any thread may call this.
  void syncMetrics() const;

private:
  void emit(std::string_view event, const nlohmann::ordered_json &fields);

  const JobEnvironment &environment;
  World &world;
  std::optional<OutputFile> metrics;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_TRAINING_REPORTER_H
