#ifndef GRAFT_LIB_RUNTIME_CPU_KERNELBUILDER_H
#define GRAFT_LIB_RUNTIME_CPU_KERNELBUILDER_H

#include "Elements.h"
#include "Operands/Ops.h"

#include <utility>

namespace graft::runtime::cpu {

class PlanCache;

/// What a kernel does when it runs.
using Launch = std::function<void(const Rows &rows, std::byte *workspace)>;

/// The end of the workspace has an area for each thread.
struct ThreadAreas {
  int64_t start = 0, stride = 0;
};

/// A part of the workspace.
template <typename T> struct Scratch {
  int64_t offset = 0;
  /// Null if all threads share it.
  const ThreadAreas *areas = nullptr;

  T *in(std::byte *workspace) const {
    const int64_t area = areas ? areas->start + areas->stride * omp_get_thread_num() : 0;
    return reinterpret_cast<T *>(workspace + area + offset);
  }
};

class KernelBuilder : public OperandReader {
public:
  KernelBuilder(const KernelRequest &request, int threads, PlanCache &plans)
      : OperandReader(request), threadCount(threads), planCache(plans) {}

  template <typename T> Scratch<T> shared(int64_t count) {
    return {reserve(count * static_cast<int64_t>(sizeof(T))), nullptr};
  }
  template <typename T> Scratch<T> perThread(int64_t count) {
    const int64_t bytes = roundUp(count * static_cast<int64_t>(sizeof(T)), kBufferAlignment);
    return {std::exchange(areaBytes, areaBytes + bytes), areas.get()};
  }

  /// As the reader's, and the threads' parts overlap too.
  template <typename Items, typename Plan> void planInTurn(const Items &items, const Plan &plan) {
    const int64_t start = areaBytes;
    int64_t end = start;
    OperandReader::planInTurn(items, [&](const auto &item) {
      areaBytes = start;
      plan(item);
      end = std::max(end, areaBytes);
    });
    areaBytes = end;
  }

  int threads() const { return threadCount; }
  PlanCache &plans() const { return planCache; }

  std::unique_ptr<Kernel> finish(Launch launch);

private:
  int threadCount;
  PlanCache &planCache;
  /// `finish` fills them in, and hands them to the kernel.
  std::unique_ptr<ThreadAreas> areas = std::make_unique<ThreadAreas>();
  int64_t areaBytes = 0;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_KERNELBUILDER_H
