// Lets threads that have run out of tasks take over the end of another task's loop.
//
// Cores differ in speed, by design or because of their neighbours, so equal tasks do not end
// together. Smaller tasks would each repeat the work that comes before the loop.

#ifndef GRAFT_LIB_RUNTIME_CPU_WORKSTEALING_H
#define GRAFT_LIB_RUNTIME_CPU_WORKSTEALING_H

#include "Parallel.h"

#include <array>
#include <atomic>

namespace graft::runtime::cpu {

/// One thread's loops, one after another.
class alignas(64) StealableLoop {
public:
  /// Calls `body(item, isOwner)` for each item below `count`, and returns when all are done. This
  /// thread takes them from the first on, and helpers from the last on.
  template <typename Body> void run(int64_t count, const Body &body) {
    context = &body;
    call = [](const void *erased, int64_t item) {
      (*static_cast<const Body *>(erased))(item, false);
    };
    end = count;
    unclaimed = count;
    for (int64_t item = 0; claim(); ++item)
      body(item, true);
    waitForHelpers();
  }

  /// Takes items while there are any. Returns whether there were.
  bool help();

private:
  bool claim() { return unclaimed.fetch_sub(1) > 0; }
  void waitForHelpers() const;

  std::atomic<int64_t> unclaimed = 0, end = 0, helpers = 0;
  /// A helper reads these only while it holds a claim.
  const void *context = nullptr;
  void (*call)(const void *context, int64_t item) = nullptr;
};

/// The loops of one set of tasks.
class StealableLoops {
public:
  /// As `cpu::forEachTask`, but calls `body(task, loop)`.
  template <typename Body> static void forEachTask(int64_t count, const Body &body) {
    StealableLoops shared(count);
    // Tasks start in order, so a thread turns to helping only when no other task is left.
    cpu::forEachTask(count > 1 ? count + shared.threads - 1 : count, [&](int64_t task) {
      if (task >= count)
        return shared.help();
      StealableLoop unshared;
      const int thread = omp_get_thread_num();
      body(task, thread < shared.threads ? shared.loops[thread] : unshared);
      --shared.unfinishedTasks;
    });
  }

private:
  static constexpr int kMaxThreads = 128;

  explicit StealableLoops(int64_t tasks) : unfinishedTasks(tasks) {}
  void help();

  std::array<StealableLoop, kMaxThreads> loops;
  std::atomic<int64_t> unfinishedTasks;
  int threads = std::min(omp_get_max_threads(), kMaxThreads);
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_WORKSTEALING_H
