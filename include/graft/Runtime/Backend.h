// What a device gives the executor: memory and kernels.

#ifndef GRAFT_RUNTIME_BACKEND_H
#define GRAFT_RUNTIME_BACKEND_H

#include "graft/Runtime/OffloadedMemory.h"
#include "graft/Runtime/Tensor.h"

#include <nlohmann/json_fwd.hpp>

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>

namespace graft::runtime {

/// The rows that are packed into a micro-batch. The spans are host memory.
struct Rows {
  /// Where each row starts, then the token count. On a shard of the tokens, a first row that began
  /// in an earlier shard has a negative start, so that its tokens keep their positions.
  std::span<const int64_t> offsets;
  /// For each row, a hash of the seed, the step and the example. All dropout derives from it.
  std::span<const uint64_t> randomKeys;
  /// No more tokens than this have a label. A device can then size the loss's matmuls without
  /// being waited for.
  int64_t supervisedBound = std::numeric_limits<int64_t>::max();

  int64_t count() const { return static_cast<int64_t>(randomKeys.size()); }
  int64_t tokens() const { return offsets.empty() ? 0 : offsets.back(); }
  /// The extent of what `select_tokens` gives. Places after the last labelled token hold zeros.
  int64_t selectedTokens() const { return std::min(tokens(), supervisedBound); }
};

/// Lets a kernel trade a few values with the other ranks of its tensor-parallel group.
class Exchange {
public:
  virtual ~Exchange() = default;

  virtual int64_t size() const = 0;
  /// What follows it finds every rank's `mine` in `all`, in rank order. Both are the back end's
  /// memory. Not to be called from a parallel region.
  virtual void allGather(std::span<const float> mine, std::span<float> all) = 0;
};

/// An instruction with its buffers resolved. docs/internals/program.md gives the operands' order.
struct KernelRequest {
  std::string_view op;
  std::vector<std::optional<Tensor>> inputs;
  std::vector<Tensor> outputs;
  /// An object that outlives only the request.
  const nlohmann::json *attributes = nullptr;
  /// That of the instruction's extent. The operands' types name none.
  int64_t tokenCapacity = 0;
  /// Null unless the instruction exchanges with the tensor-parallel ranks. It outlives the kernel.
  Exchange *tensorGroup = nullptr;
  /// The module path, for profilers.
  std::string_view location = {};
  /// Keeps a `linear` or `matmul` off Graft's own loops, so that the library's rate can be
  /// measured.
  bool needsLibrary = false;
};

/// One instruction, checked and planned for every token count up to the capacity.
class Kernel {
public:
  virtual ~Kernel() = default;

  virtual int64_t workspaceBytes() const { return 0; }
  /// Allocates nothing. All kernels share the aligned `workspace`, which keeps nothing between
  /// calls. An index or label outside its table is an `InputError`, from this or from the next call
  /// that waits for the device.
  virtual void run(const Rows &rows, std::byte *workspace) = 0;
};

/// Runs one list of kernels again and again, without launching each every time.
class Replayer {
public:
  virtual ~Replayer() = default;

  /// Has the effect of `runKernels()`. That must always run the same kernels, on `rows` or a part
  /// of them, and must use the device in no other way.
  virtual void run(const Rows &rows, const std::function<void()> &runKernels) = 0;
};

/// Fills `values` with a tensor's elements from `first` on, in row-major order.
using ElementReader = std::function<void(int64_t first, std::span<float> values)>;

/// Must outlive its kernels.
class Backend {
public:
  using Memory = std::unique_ptr<std::byte, std::function<void(std::byte *)>>;

  /// The memory that it takes for the kernels made so far, besides their workspace.
  struct Overhead {
    /// What it allocates itself.
    int64_t ownBytes = 0;
    /// An allowance for what its libraries do.
    int64_t libraryBytes = 0;
  };

  virtual ~Backend() = default;

  /// Zeroed, resident, and aligned to `kBufferAlignment`. Throws `Error` if there is too little.
  virtual Memory allocate(int64_t bytes) = 0;
  /// A back end that keeps it in a file does so in `folder`, unless that is empty. Throws `Error`.
  virtual std::unique_ptr<OffloadedMemory> allocateOffloaded(int64_t bytes,
                                                             const std::string &folder) = 0;
  virtual Overhead getOverhead() const { return {}; }
  /// What is left for `allocate`, if the device can tell.
  virtual std::optional<int64_t> getFreeBytes() const { return std::nullopt; }
  /// The device memory that this process holds, unless that is resident memory.
  virtual std::optional<int64_t> getUsedBytes() const { return std::nullopt; }

  /// Waits for every kernel and copy so far.
  virtual void synchronize() {}
  /// In order with the kernels. `source` is free on return.
  virtual void copyToDevice(std::byte *destination, std::span<const std::byte> source) = 0;
  /// Waits for the copy, and every kernel before it.
  virtual void copyToHost(std::span<std::byte> destination, const std::byte *source) = 0;
  /// In order with the kernels. The two do not overlap.
  virtual void copyOnDevice(std::byte *destination, const std::byte *source, int64_t bytes) = 0;

  /// Fills a static float or quantized tensor, reading a bounded piece at a time, in order.
  /// Throws `InputError` if a value to quantize is not finite.
  virtual void store(const Tensor &destination, const ElementReader &read) = 0;

  /// Throws `InputError` for an unknown op, or operands, attributes or overlaps that it can't take.
  virtual std::unique_ptr<Kernel> createKernel(const KernelRequest &request) = 0;
  /// Null if launches cost too little to be worth it.
  virtual std::unique_ptr<Replayer> createReplayer() { return nullptr; }
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_BACKEND_H
