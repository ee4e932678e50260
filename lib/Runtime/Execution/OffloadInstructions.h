// `offload`, `fetch` and `await`, which are the same on every back end.

#ifndef GRAFT_LIB_RUNTIME_EXECUTION_OFFLOADINSTRUCTIONS_H
#define GRAFT_LIB_RUNTIME_EXECUTION_OFFLOADINSTRUCTIONS_H

#include "graft/Runtime/TokenShard.h"

namespace graft::runtime {

/// Makes the kernels of one function, in its order, since an `await` needs its copy.
class OffloadInstructions {
public:
  /// Where a function's areas start.
  struct Areas {
    std::byte *activations;
    int64_t offloadedOffsetBytes;
  };

  /// All must outlive the kernels. `memory` is null if the program offloads nothing.
  OffloadInstructions(const Program &program, OffloadedMemory *memory, const TokenShard &shard,
                      const Areas &areas)
      : program(program), memory(memory), shard(shard), areas(areas) {}

  /// Null for another op. Throws `InputError`.
  std::unique_ptr<Kernel> createKernel(const Instruction &instruction);
  /// Throws `InputError` if a copy is still in flight.
  void finish() const;

private:
  std::unique_ptr<Kernel> createCopy(const Instruction &instruction,
                                     OffloadedMemory::Direction direction);
  std::unique_ptr<Kernel> createAwait(const Instruction &instruction);

  const Program &program;
  OffloadedMemory *memory;
  const TokenShard &shard;
  Areas areas;
  /// By destination.
  std::map<BufferId, Copy *> inFlight;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_EXECUTION_OFFLOADINSTRUCTIONS_H
