#include "WorkStealing.h"

#include <chrono>
#include <thread>

namespace graft::runtime::cpu {

bool StealableLoop::help() {
  // Reading first leaves the cache line with its owner.
  if (unclaimed <= 0)
    return false;
  ++helpers;
  while (claim())
    call(context, --end);
  --helpers;
  return true;
}

void StealableLoop::waitForHelpers() const {
  while (helpers > 0)
    std::this_thread::yield();
}

void StealableLoops::help() {
  using Clock = std::chrono::steady_clock;
  // Long enough for a task to prepare its next loop. After that, OpenMP decides whether to spin.
  constexpr std::chrono::microseconds kPatience(200);
  Clock::time_point lastWork = Clock::now();
  // Each starts at its neighbour, so that helpers spread out.
  for (int thread = omp_get_thread_num(); unfinishedTasks > 0;) {
    thread = (thread + 1) % threads;
    if (loops[thread].help())
      lastWork = Clock::now();
    else if (Clock::now() - lastWork > kPatience)
      return;
  }
}

} // namespace graft::runtime::cpu
