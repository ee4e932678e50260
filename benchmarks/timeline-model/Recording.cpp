#include "Recording.h"

#include "Distributed/Groups.h"
#include "Execution/ActionKernel.h"
#include "Planning/DryBackend.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Executor.h"

#include <nlohmann/json.hpp>

namespace graft::runtime::timeline {
namespace {

/// Rows of one length, in as many micro-batches as a `Packer` would make.
class EqualRows final : public MicroBatches {
public:
  EqualRows(const Program &program, const Workload &workload)
      : rows(workload.rows),
        microBatches(countMicroBatches(program.mesh, rows,
                                       ceilDiv(rows, program.tokenCapacity / workload.rowTokens))),
        randomKeys(rows) {
    for (int64_t row = 0; row <= rows; ++row)
      offsets.push_back(row * workload.rowTokens);
  }

  int64_t count() const override { return microBatches; }
  MicroBatch read(int64_t microBatch) override { return {{}, {}, {}, rowsOf(microBatch)}; }
  Rows rowsOf(int64_t microBatch) override {
    const int64_t own = ceilDiv(rows - microBatch, microBatches);
    return {std::span(offsets).first(own + 1), std::span(randomKeys).first(own)};
  }

private:
  int64_t rows;
  int64_t microBatches;
  std::vector<int64_t> offsets;
  std::vector<uint64_t> randomKeys;
};

class IdleBackend final : public planning::DryBackend {
public:
  std::unique_ptr<Kernel> createKernel(const KernelRequest &) override {
    return kernelOf([](int64_t) {});
  }
};

class Recorder final : public Communicator, public ExecutionListener {
public:
  Recorder(const Cluster &cluster, const Program &program)
      : cluster(cluster), program(program), rank(program.mesh.rankOf(program.position)) {}

  World &getWorld() override { return singleProcess(); }
  std::unique_ptr<Collective> createCollective(const CollectiveRequest &request) override {
    return std::make_unique<Noted>(*this, [this, request](const void *handle, int64_t tokens) {
      startCollective(handle, request, tokens);
    });
  }
  std::unique_ptr<Transfer> createTransfer(const TransferRequest &request) override {
    return std::make_unique<Noted>(*this, [this, request](const void *handle, int64_t bytes) {
      startTransfer(handle, request, bytes);
    });
  }
  /// The fused loss does not run, so `onInstruction` stands in for its exchanges.
  std::unique_ptr<Exchange> createExchange(std::vector<int64_t>) override { return nullptr; }
  void beginGroup() override { recording.events.emplace_back(Start()); }
  void endGroup() override {}
  void progress() override {}

  void onInstruction(FunctionKind, const Instruction &instruction, const Rows &rows,
                     Period) override {
    for (const auto &[kind, seconds] : timeKernel(cluster, program, instruction, rows)) {
      recording.work[kind] += seconds;
      recording.events.emplace_back(Compute{seconds});
    }
    if (instruction.exchanges)
      exchangeForLoss(instruction, rows);
  }
  void onCall(const Function &, const Rows &, Period) override {}

  Recording recording;

private:
  class Noted final : public Collective, public Transfer {
  public:
    Noted(Recorder &recorder, std::function<void(const void *, int64_t)> onStart)
        : recorder(recorder), onStart(std::move(onStart)) {}

    void start(int64_t size) override { onStart(this, size); }
    void startAt(int64_t, int64_t bytes) override { onStart(this, bytes); }
    void wait() override { recorder.recording.events.emplace_back(Wait{this}); }

  private:
    Recorder &recorder;
    std::function<void(const void *, int64_t)> onStart;
  };

  void startCollective(const void *handle, const CollectiveRequest &request, int64_t tokens) {
    const Delivery delivery = deliver(cluster, request, tokens, rank);
    recording.events.emplace_back(Start{{{handle, delivery}}});
    ++recording.collectives;
    recording.networkBytes += delivery.networkBytes;
    if (request.kind != CollectiveKind::AllGather && request.axis - Axis::Data != request.axis)
      recording.gradientNetworkBytes += delivery.networkBytes;
  }

  void startTransfer(const void *handle, const TransferRequest &request, int64_t bytes) {
    const Delivery delivery = deliver(cluster, rank, request.peer, bytes);
    std::get<Start>(recording.events.back())
        .operations.push_back({handle, delivery,
                               program.mesh.positionOf(request.peer)[Axis::Pipeline],
                               request.sends});
    recording.networkBytes += request.sends ? delivery.networkBytes : 0;
  }

  /// A few numbers a token, which each chunk waits for at once.
  void exchangeForLoss(const Instruction &loss, const Rows &rows) {
    const CollectiveRequest request{CollectiveKind::AllGather,
                                    Axis::Tensor,
                                    ranksAlong(Axis::Tensor, program.mesh, program.position),
                                    {}};
    const int64_t chunks = ceilDiv(rows.tokens(), loss.attributes->at("chunk").get<int64_t>());
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      startCollective(&loss, request, 0);
      recording.events.emplace_back(Wait{&loss});
    }
  }

  const Cluster &cluster;
  const Program &program;
  int64_t rank;
};

} // namespace

Recording recordStep(const Cluster &cluster, const Program &program, const Workload &workload,
                     bool overlapsTransfers) {
  if (!program.canTrain() || workload.rowTokens > program.tokenCapacity)
    throw InputError(program.path, " cannot train on rows of ", workload.rowTokens, " tokens");
  if (program.mesh[Axis::Context] > 1)
    throw InputError("the timeline model leaves out context parallelism");
  IdleBackend backend;
  Recorder recorder(cluster, program);
  Executor executor(program, backend, &recorder);
  executor.setListener(&recorder);
  executor.setOverlap(overlapsTransfers);

  EqualRows batches(program, workload);
  executor.forwardAndBackward(batches, /*lossScale=*/1);
  executor.reduce();
  executor.update(/*learningRate=*/0, /*updateNumber=*/1);
  executor.prepare();
  return std::move(recorder.recording);
}

} // namespace graft::runtime::timeline
