// A rank's program on a back end: its memory, its kernels, and calls of its functions.

#ifndef GRAFT_RUNTIME_EXECUTOR_H
#define GRAFT_RUNTIME_EXECUTOR_H

#include "graft/Runtime/Batching.h"
#include "graft/Runtime/Communicator.h"
#include "graft/Runtime/Extents.h"
#include "graft/Runtime/MetricLog.h"
#include "graft/Runtime/Program.h"
#include "graft/Support/PipelineSchedule.h"

#include <chrono>

namespace graft::runtime {

class ExpertExchange;

/// Is told how long an executor's work took on the device.
class ExecutionListener {
public:
  using Clock = std::chrono::steady_clock;

  struct Period {
    Clock::time_point start, end;

    double seconds() const { return std::chrono::duration<double>(end - start).count(); }
  };

  virtual ~ExecutionListener() = default;

  /// `rows` are those of `Extents::scopeOf`, also for an instruction on a part of them.
  virtual void onInstruction(FunctionKind kind, const Instruction &instruction, const Rows &rows,
                             Period period) = 0;
  /// Follows the function's instructions, or under dual-batch overlap those of each turn.
  virtual void onCall(const Function &function, const Rows &rows, Period period) = 0;
};

/// Only the constructor allocates, and only the fetches and the reads wait for the device.
/// Errors name the instruction and its source location. On a mesh, all ranks must call the same
/// functions.
class Executor {
public:
  /// The ops that it runs itself, on any back end.
  static constexpr std::array<std::string_view, 9> kOwnOps = {
      "await",   "count_received", "fetch", "for_tiles", "metric",
      "offload", "shard_tokens",   "start", "wait"};

  /// Allocates all memory, checks every instruction and stores the constants. The parameters are
  /// left as zeros. The arguments must outlive this. A single device needs no `communicator`.
  Executor(const Program &program, Backend &backend, Communicator *communicator = nullptr,
           const std::string &offloadFolder = "");
  Executor(const Executor &) = delete;
  Executor &operator=(const Executor &) = delete;

  const Program &getProgram() const { return program; }
  Backend &getBackend() const { return backend; }
  World &getWorld() const { return world; }
  /// Of all micro-batches in flight.
  int64_t getActivationBytes() const { return activationBytes; }
  int64_t getWorkspaceBytes() const { return workspaceBytes; }

  /// Fills a float or quantized buffer that has no token dim.
  void store(BufferId buffer, const ElementReader &read);
  /// Overwrites a buffer's bytes from `offsetBytes` on.
  void storeBytes(BufferId buffer, int64_t offsetBytes, std::span<const std::byte> bytes);
  /// A copy of a buffer's bytes, in host memory.
  std::vector<std::byte> fetch(BufferId buffer) const;
  /// Copies a buffer's bytes from `offsetBytes` on.
  void fetchBytes(BufferId buffer, int64_t offsetBytes, std::span<std::byte> bytes) const;

  /// Without overlap, a pipeline waits for each transfer as soon as it starts.
  void setOverlap(bool isOn) { overlapsTransfers = isOn; }
  /// Without replay, every kernel is launched by itself. The results are the same.
  void setReplay(bool isOn) { replays = isOn; }
  /// While there is one, every kernel is launched by itself and waited for. Null ends that.
  void setListener(ExecutionListener *newListener) { listener = newListener; }

  /// Must follow every change of the parameters.
  void prepare();
  /// Adds the tokens' losses to the metrics, in the stage that computes them.
  void evaluate(MicroBatches &batches);
  /// Likewise, and adds `lossScale` times that sum's gradient to the parameters' gradients.
  void forwardAndBackward(MicroBatches &batches, float lossScale);
  /// Sums the ranks' gradients.
  void reduce();
  /// Applies and clears the gradients, and puts their norm in the metrics. If that is not finite,
  /// they are only cleared. `updateNumber` counts from 1.
  void update(float learningRate, int32_t updateNumber);
  /// Those since the last call, without the experts' load.
  Metrics readMetrics() { return metrics.read(); }
  /// As `ExpertLoadLog::read`.
  ExpertLoad readExpertLoad() { return expertLoad.read(world); }

  /// Gives back the activations and the workspace. Only the fetches may follow.
  void finish();

private:
  struct Launch {
    std::unique_ptr<Kernel> kernel;
    /// Whether it only launches kernels, and only on the rows that it is given.
    bool isReplayable = false;
  };

  /// Consecutive launches that are replayed as one.
  struct Stretch {
    size_t begin, end;
    /// The extent whose rows decide what all of them do.
    Extent extent;
    std::unique_ptr<Replayer> replayer;
  };

  /// A function, bound to one area of the activations.
  struct Instance {
    FunctionKind kind;
    const Function *function = nullptr;
    int64_t areaOffsetBytes = 0;
    /// Where its offloaded activations start.
    int64_t offloadedOffsetBytes = 0;
    /// One for each instruction.
    std::vector<Launch> launches{};
    /// In order. They need not cover the launches.
    std::vector<Stretch> stretches{};
    /// Where each of its turns in a pair starts, and then its end. No stretch spans two.
    std::vector<size_t> turns{};
    /// For the ports that join it to other pieces.
    std::map<Port, std::unique_ptr<Transfer>> transfers{};
  };

  void checkMemory() const;
  void placeInstances();
  void placeVirtualStages(const PipelineSchedule &schedule,
                          std::initializer_list<FunctionKind> kinds);
  KernelRequest makeRequest(const Instruction &instruction, const Instance &instance) const;
  std::unique_ptr<Kernel> createMetric(size_t metric, const KernelRequest &request);
  void createKernels(Instance &instance);
  void createStretches(Instance &instance);
  void createTransfers(Instance &instance);
  Tensor tensorOf(BufferId buffer, int64_t areaOffsetBytes = 0) const;
  std::byte *addressOf(BufferId buffer, int64_t areaOffsetBytes = 0) const;
  std::byte *addressOf(const Instance &instance, Port port) const;

  template <typename T>
  void setArgument(const Instance &instance, Port port, std::span<const T> values);
  void launch(Instance &instance, size_t index, const Rows &rows);
  /// All that follows a launch and can't be replayed with it.
  void finishLaunch(const Instance &instance, size_t index);
  /// Both run the launches from `begin` up to `end`.
  void call(Instance &instance, const Rows &rows, size_t begin, size_t end);
  void callTimed(Instance &instance, const Rows &rows, size_t begin, size_t end);
  /// For a function that takes no micro-batch.
  void call(Instance &instance) { call(instance, {}, 0, instance.launches.size()); }
  void callIfPresent(FunctionKind kind);

  /// `forwardKind` is `Forward` or `Evaluate`.
  void runPipeline(FunctionKind forwardKind, MicroBatches &batches, float lossScale);
  /// Runs `slots[i]` on the micro-batch `first + i`. Several take turns.
  void runPass(std::span<Instance> slots, MicroBatches &batches, int64_t first, float lossScale);
  void startTransfer(Instance &instance, Port port, const Rows &rows);

  const Program &program;
  Backend &backend;
  Communicator *communicator;
  World &world;
  PipelineSchedule trainingSchedule;
  PipelineSchedule evaluationSchedule;
  Extents extents;
  std::unique_ptr<Exchange> tensorGroup;
  /// By the offset of their area.
  std::map<int64_t, std::shared_ptr<ExpertExchange>> expertExchanges;

  MetricLog metrics;
  ExpertLoadLog expertLoad;
  Backend::Memory state;
  Backend::Memory activations;
  Backend::Memory workspace;
  /// The weights, and then an area for each micro-batch in flight.
  std::unique_ptr<OffloadedMemory> offloaded;
  int64_t activationBytes = 0;
  int64_t offloadedBytes = 0;
  bool overlapsTransfers = true;
  int64_t workspaceBytes = 0;
  /// One for each micro-batch in flight.
  std::map<FunctionId, std::vector<Instance>> instances;
  bool replays = true;
  ExecutionListener *listener = nullptr;
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_EXECUTOR_H
