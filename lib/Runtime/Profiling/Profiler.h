#ifndef GRAFT_LIB_RUNTIME_PROFILING_PROFILER_H
#define GRAFT_LIB_RUNTIME_PROFILING_PROFILER_H

#include "Profile.h"
#include "Trace.h"

namespace graft::runtime {

/// Follows an executor for as long as it exists, as docs/guide/profiling.md describes. All ranks
/// use it together.
class Profiler final : public ExecutionListener {
public:
  /// With a path for the trace it follows only the steps, and otherwise every call.
  Profiler(Executor &executor, std::optional<std::string> tracePath);
  Profiler(const Profiler &) = delete;
  Profiler &operator=(const Profiler &) = delete;
  ~Profiler() override { executor.setListener(nullptr); }

  void beginStep();
  void endStep(int64_t step, Period period);

  void onInstruction(FunctionKind kind, const Instruction &instruction, const Rows &rows,
                     Period period) override;
  void onCall(const Function &function, const Rows &rows, Period period) override;

  const Profile &getProfile() const { return profile; }
  /// Writes the trace, measures the limit and returns this rank's tables. It needs a trace's path,
  /// and uses the memory that `Executor::finish` has given back.
  std::string finishSteps() const;

private:
  Executor &executor;
  Profile profile;
  std::optional<std::string> tracePath;
  std::optional<Trace> trace;
  int64_t stepsBegun = 0;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_PROFILING_PROFILER_H
