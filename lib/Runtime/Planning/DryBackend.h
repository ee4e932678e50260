#ifndef GRAFT_LIB_RUNTIME_PLANNING_DRYBACKEND_H
#define GRAFT_LIB_RUNTIME_PLANNING_DRYBACKEND_H

#include "graft/Runtime/Communicator.h"

namespace graft::runtime::planning {

/// Stands for anything that would move data.
class Idle final : public Collective, public Transfer, public Copy {
public:
  void start(int64_t) override {}
  void startAt(int64_t, int64_t) override {}
  void wait() override {}
};

class DryOffloadedMemory final : public OffloadedMemory {
public:
  std::unique_ptr<Copy> createCopy(Direction, std::byte *, int64_t) override {
    return std::make_unique<Idle>();
  }
  void write(int64_t, std::span<const std::byte>) override {}
  void read(int64_t, std::span<std::byte>) override {}
};

/// Hands out addresses that have no memory behind them, and counts their bytes.
class DryBackend : public Backend {
public:
  /// Kernels only compare addresses until they run.
  Memory allocate(int64_t bytes) override {
    const int64_t address = nextAddress;
    nextAddress += roundUp(bytes, kBufferAlignment);
    allocatedBytes += bytes;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is ever read from it.
    return {reinterpret_cast<std::byte *>(address), [](std::byte *) {}};
  }

  std::unique_ptr<OffloadedMemory> allocateOffloaded(int64_t bytes, const std::string &) override {
    offloadedBytes += bytes;
    return std::make_unique<DryOffloadedMemory>();
  }

  void copyToDevice(std::byte *, std::span<const std::byte>) override {}
  void copyToHost(std::span<std::byte>, const std::byte *) override {}
  void copyOnDevice(std::byte *, const std::byte *, int64_t) override {}
  void store(const Tensor &, const ElementReader &) override {}

  int64_t allocatedBytes = 0;
  int64_t offloadedBytes = 0;

private:
  int64_t nextAddress = kBufferAlignment;
};

} // namespace graft::runtime::planning

#endif // GRAFT_LIB_RUNTIME_PLANNING_DRYBACKEND_H
