// Work is cut into tasks by its size and the thread count, and a task's result never depends on the
// thread that takes it, so results are the same in every run. No task may throw.

#ifndef GRAFT_LIB_RUNTIME_CPU_PARALLEL_H
#define GRAFT_LIB_RUNTIME_CPU_PARALLEL_H

#include "graft/Support/Layout.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace graft::runtime::cpu {

/// Enough elements to be worth handing to another thread.
inline constexpr int64_t kTaskElements = 16384;

/// The elements in each task of a loop over `count` whose results do not depend on how it is cut.
/// Tasks are shorter where threads would otherwise be left without one.
inline int64_t elementsOfTask(int64_t count) {
  constexpr int64_t kShortest = 1024;
  if (count <= kTaskElements / 2)
    return kTaskElements;
  return std::min(roundUp(count / omp_get_max_threads() + 1, kShortest), kTaskElements);
}

struct Span {
  int64_t first, count;

  int64_t end() const { return first + count; }
};

/// One of `parts` nearly equal parts of `count`.
inline Span partOf(int64_t count, int64_t part, int64_t parts) {
  int64_t first = count * part / parts;
  return {first, count * (part + 1) / parts - first};
}

/// Calls `body(task)` for each task below `count`, starting them in order.
template <typename Body> void forEachTask(int64_t count, const Body &body) {
  if (count == 1) {
    body(int64_t{0});
    return;
  }
#pragma omp parallel for schedule(dynamic)
  for (int64_t task = 0; task < count; ++task)
    body(task);
}

/// As `forEachTask`, but each thread starts on a run of its own, and then helps the others. So
/// successive ops mostly give the same tokens to the same core, in whose cache they lie.
template <typename Body> void forEachLocalTask(int64_t count, const Body &body) {
  constexpr int kMaxThreads = 128;
  const int threads = omp_get_max_threads();
  if (count <= 1 || threads > kMaxThreads)
    return forEachTask(count, body);

  struct alignas(128) Run {
    int64_t next, end;
  };
  std::array<Run, kMaxThreads> runs;
  for (int thread = 0; thread < threads; ++thread) {
    const Span own = partOf(count, thread, threads);
    runs[thread] = {own.first, own.end()};
  }
#pragma omp parallel
  if (omp_get_num_threads() == threads) {
    for (int distance = 0; distance < threads; ++distance) {
      Run &run = runs[(omp_get_thread_num() + distance) % threads];
      const std::atomic_ref next(run.next);
      // Reading first leaves a finished run's cache line shared.
      if (next >= run.end)
        continue;
      for (int64_t task = next++; task < run.end; task = next++)
        body(task);
    }
  } else {
    // OpenMP may give fewer threads, which would leave runs without an owner.
#pragma omp for schedule(dynamic) nowait
    for (int64_t task = 0; task < count; ++task)
      body(task);
  }
}

/// Calls `body(first, length)` for each piece of at most `grain` items, on this thread.
template <typename Body> void forEachPiece(int64_t count, int64_t grain, const Body &body) {
  for (int64_t first = 0; first < count; first += grain)
    body(first, std::min(grain, count - first));
}

/// As `forEachPiece`, with each piece a task.
template <typename Body> void forEachRange(int64_t count, int64_t grain, const Body &body) {
  forEachLocalTask(ceilDiv(count, grain), [&](int64_t task) {
    body(task * grain, std::min(grain, count - task * grain));
  });
}

/// Calls `body(row)` for each row, in tasks that suit rows of `width` elements.
template <typename Body> void forEachRow(int64_t rows, int64_t width, const Body &body) {
  forEachRange(rows, ceilDiv(elementsOfTask(rows * width), width),
               [&](int64_t first, int64_t count) {
                 for (int64_t row = first; row < first + count; ++row)
                   body(row);
               });
}

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_PARALLEL_H
