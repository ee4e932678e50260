#include "Profiler.h"

#include "Planning/Flops.h"

#include "graft/Runtime/ProductRate.h"

#include <iomanip>
#include <sstream>

namespace graft::runtime {
namespace {

/// Room for matrices of 1,024 by 1,024, however small the run's own buffers are.
constexpr int64_t kMinRateBytes = int64_t{12} << 20;

} // namespace

Profiler::Profiler(Executor &executor, std::optional<std::string> tracePath)
    : executor(executor), profile(executor.getProgram()), tracePath(std::move(tracePath)) {
  if (this->tracePath)
    trace.emplace(executor.getProgram(), executor.getWorld());
  else
    executor.setListener(this);
}

void Profiler::beginStep() {
  if (!trace)
    return;
  // The first step fills caches and loads code, so it counts only if it stays the only one.
  if (++stepsBegun == 2)
    profile.clear();
  executor.setListener(this);
}

void Profiler::endStep(int64_t step, Period period) {
  if (!trace)
    return;
  executor.setListener(nullptr);
  profile.addStep(period.seconds());
  trace->addStep(step, period);
}

void Profiler::onInstruction(FunctionKind, const Instruction &instruction, const Rows &rows,
                             Period period) {
  const double necessary = planning::countNecessaryFlops(instruction, rows);
  profile.add(instruction, {1, period.seconds(), necessary});
  if (trace)
    trace->addInstruction(instruction, necessary, period);
}

void Profiler::onCall(const Function &function, const Rows &rows, Period period) {
  if (trace)
    trace->addCall(function, rows.tokens(), period);
}

std::string Profiler::finishSteps() const {
  World &world = executor.getWorld();
  trace.value().write(tracePath.value());
  const int64_t steps = profile.countSteps();
  if (steps == 0)
    return "There is no profile, since no step was left to take.\n";

  // Ranks that share cores train side by side, so they are measured side by side.
  world.max(0);
  const ElementType type = profile.findMatmulType();
  const int64_t freedBytes = executor.getActivationBytes() + executor.getWorkspaceBytes();
  const double rate = measureProductRate(executor.getBackend(), type,
                                         std::max(freedBytes / 2, kMinRateBytes), world)
                          .flopsPerSecond;
  std::ostringstream text;
  text << "Profile of " << steps << (steps == 1 ? " step" : " steps")
       << (stepsBegun > 1 ? " after the first" : "") << ". The limit is " << std::fixed
       << std::setprecision(1) << 1e-9 * rate << " GFLOP/s, the best rate of large " << nameOf(type)
       << " matmuls.\n"
       << profile.formatSteps(rate);
  return text.str();
}

} // namespace graft::runtime
