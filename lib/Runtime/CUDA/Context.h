// One GPU, as its kernels and its communicator share it.

#ifndef GRAFT_LIB_RUNTIME_CUDA_CONTEXT_H
#define GRAFT_LIB_RUNTIME_CUDA_CONTEXT_H

#include "Handles.h"
#include "Operands/RowTiles.h"
#include "graft/Runtime/Backend.h"

#include <array>

namespace graft::runtime::cuda {

/// `Rows` in device memory.
struct DeviceRows {
  /// `count + 1` of them.
  const int64_t *offsets;
  const uint64_t *randomKeys;
  int64_t count;

  /// The row that holds `token`.
  constexpr int64_t find(int64_t token) const {
    return searchRows(count, token, [&](int64_t row) { return offsets[row]; });
  }
};

/// What a kernel found wrong with its data. It is reported at the next `Context::synchronize`.
struct Fault {
  enum Kind : int32_t { None, Index, Label, Offsets };
  int32_t kind;
  int32_t value;
  int64_t entries;
};

/// Launches that are held back, so that several instructions can share one.
class DeferredWork {
public:
  virtual ~DeferredWork() = default;
  virtual void flush(cudaStream_t stream) = 0;
};

/// When to run the kernels that only compute capability 9.0 has.
enum class HopperUse : uint8_t { Never, WhereFaster, Always };

struct HopperKernels {
  HopperUse attention = HopperUse::Never;
  HopperUse matmul = HopperUse::Never;
};

class Context {
public:
  /// Makes `device` the calling thread's.
  explicit Context(int device);
  /// Without a GPU. Kernels can be made on it, to learn their needs, but not be run.
  Context() = default;

  bool hasDevice() const { return stream != nullptr; }
  int getMultiprocessors() const { return multiprocessors; }
  HopperKernels getHopperKernels() const { return hopperKernels; }
  /// The device memory that it keeps for itself.
  int64_t getOwnBytes() const;

  /// The stream of all kernels and copies, once any deferred work is on it.
  cudaStream_t getStream();
  Fault *getFault() const { return reinterpret_cast<Fault *>(fault.get()); }

  /// Throws `Error`, with the needed and the free bytes, if there is too little.
  DeviceBytes allocate(int64_t bytes) const;

  /// For as long as the context lasts. Null without a GPU.
  const std::byte *uploadConstant(std::span<const std::byte> bytes) { return keep(bytes); }
  /// The same for zeros that kernels may change.
  unsigned *allocateCounters(int count);

  /// Through pinned memory, so `source` is free on return. It waits for the device only when the
  /// host is a whole ring of that memory ahead.
  void upload(std::byte *destination, std::span<const std::byte> source);
  void download(std::span<std::byte> destination, const std::byte *source);

  /// Makes room for the rows of a micro-batch of so many tokens. Not for use during a step.
  void reserveRows(int64_t tokenCapacity);
  /// Valid for the launches up to the next call. Rows that are already there are not sent again.
  DeviceRows uploadRows(const Rows &rows);

  /// `work` is flushed before anything else goes on the stream.
  void defer(DeferredWork &work);
  /// Drops `work`, which is about to be destroyed.
  void forget(const DeferredWork &work) { deferred = deferred == &work ? nullptr : deferred; }

  /// Waits for the stream. Throws `InputError` for a `Fault`, and `Error` for a failed launch.
  void synchronize();
  /// Called again and again during any wait for the device. It may throw to end the wait.
  std::function<void()> whileWaiting;

private:
  /// A part of the pinned ring, and the last copy out of it.
  struct Segment {
    Event copied;
    int64_t usedBytes = 0;
  };
  struct CachedRows {
    std::vector<int64_t> offsets;
    std::vector<uint64_t> randomKeys;
    DeviceBytes memory;
  };

  std::byte *keep(std::span<const std::byte> bytes);
  void waitFor(cudaEvent_t event) const;
  void waitForStream();

  int multiprocessors = 0;
  HopperKernels hopperKernels;
  Stream stream;
  Event drained;
  DeviceBytes fault;
  DeferredWork *deferred = nullptr;
  std::vector<DeviceBytes> constants;
  int64_t constantBytes = 0;

  PinnedBytes ring;
  std::array<Segment, 4> segments;
  size_t currentSegment = 0;
  PinnedBytes landing;

  /// Under tensor parallelism, kernels alternate between all rows and those of a shard.
  std::array<CachedRows, 2> cachedRows;
  size_t latestRows = 0;
  int64_t rowCapacity = 0;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_CONTEXT_H
