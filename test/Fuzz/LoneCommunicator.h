// Lets one rank of a mesh run alone. It only touches the bytes that a transport would.

#ifndef GRAFT_TEST_FUZZ_LONECOMMUNICATOR_H
#define GRAFT_TEST_FUZZ_LONECOMMUNICATOR_H

#include "Fuzzer.h"

#include "graft/Runtime/Communicator.h"

namespace graft::runtime::fuzz {

class LoneCommunicator final : public Communicator {
public:
  World &getWorld() override { return singleProcess(); }
  std::unique_ptr<Collective> createCollective(const CollectiveRequest &request) override {
    return std::make_unique<LoneCollective>(request);
  }
  std::unique_ptr<Transfer> createTransfer(const TransferRequest &request) override {
    return std::make_unique<LoneTransfer>(request);
  }
  std::unique_ptr<Exchange> createExchange(std::vector<int64_t> ranks) override {
    return std::make_unique<LoneExchange>(std::ssize(ranks));
  }
  void beginGroup() override {}
  void endGroup() override {}
  void progress() override {}

private:
  static void touch(const std::byte *data, int64_t bytes) {
    const std::vector<std::byte> copy(data, data + bytes);
    // Or the copy would be optimized away.
    asm volatile("" : : "r"(copy.data()) : "memory");
  }

  struct LoneCollective final : Collective {
    explicit LoneCollective(CollectiveRequest request) : request(std::move(request)) {}

    void start(int64_t tokens) override {
      for (const CollectiveOperand &operand : request.operands) {
        const int64_t part = request.partBytes(operand, tokens);
        const int64_t whole = operand.wholeBytes(tokens);
        touch(operand.input, request.kind == CollectiveKind::AllGather ? part : whole);
        touch(operand.output, request.kind == CollectiveKind::ReduceScatter ? part : whole);
        if (request.kind == CollectiveKind::AllGather)
          touch(operand.output, std::ssize(request.ranks) * part);
      }
      touch(request.staging, request.stagingBytes());
    }
    void wait() override {}

    CollectiveRequest request;
  };

  struct LoneTransfer final : Transfer {
    explicit LoneTransfer(TransferRequest request) : request(std::move(request)) {}

    void startAt(int64_t offsetBytes, int64_t bytes) override {
      require(offsetBytes + bytes <= request.maxBytes, "a transfer fits its buffer");
      touch(request.data + offsetBytes, bytes);
    }
    void wait() override {}

    TransferRequest request;
  };

  struct LoneExchange final : Exchange {
    explicit LoneExchange(int64_t ranks) : ranks(ranks) {}

    int64_t size() const override { return ranks; }
    void allGather(std::span<const float> mine, std::span<float> all) override {
      for (int64_t rank = 0; rank < ranks; ++rank)
        std::ranges::copy(mine, all.subspan(rank * mine.size(), mine.size()).begin());
    }

    int64_t ranks;
  };
};

} // namespace graft::runtime::fuzz

#endif // GRAFT_TEST_FUZZ_LONECOMMUNICATOR_H
