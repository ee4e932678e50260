#include "DryRun.h"

#include "DryBackend.h"

#include "graft/Runtime/Executor.h"

namespace graft::runtime::planning {
namespace {

class DryExchange final : public Exchange {
public:
  explicit DryExchange(int64_t ranks) : ranks(ranks) {}
  int64_t size() const override { return ranks; }
  void allGather(std::span<const float>, std::span<float>) override {}

private:
  int64_t ranks;
};

class DryCommunicator final : public Communicator {
public:
  World &getWorld() override { return singleProcess(); }
  std::unique_ptr<Collective> createCollective(const CollectiveRequest &) override {
    return std::make_unique<Idle>();
  }
  std::unique_ptr<Transfer> createTransfer(const TransferRequest &) override {
    return std::make_unique<Idle>();
  }
  std::unique_ptr<Exchange> createExchange(std::vector<int64_t> ranks) override {
    return std::make_unique<DryExchange>(std::ssize(ranks));
  }
  void beginGroup() override {}
  void endGroup() override {}
  void progress() override {}
};

/// Makes another back end's kernels.
class PlanningBackend final : public DryBackend {
public:
  explicit PlanningBackend(Backend &real) : real(real) {}

  std::unique_ptr<Kernel> createKernel(const KernelRequest &request) override {
    ++kernels;
    return real.createKernel(request);
  }

  int64_t kernels = 0;

private:
  Backend &real;
};

} // namespace

Allocations runDry(const Program &program, Backend &backend) {
  PlanningBackend dry(backend);
  DryCommunicator communicator;
  const Executor executor(program, dry, program.mesh.ranks() > 1 ? &communicator : nullptr);
  const int64_t activationBytes = executor.getActivationBytes();
  return {.activationBytes = activationBytes,
          .scratchBytes = dry.allocatedBytes - program.stateBytes - activationBytes +
                          backend.getOverhead().ownBytes,
          .offloadedBytes = dry.offloadedBytes,
          .kernels = dry.kernels};
}

} // namespace graft::runtime::planning
