// The arithmetic of NCCL's reductions. NCCL promises no order, so these take one that a caller
// cannot rely on.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_NCCL_SUMS_H
#define GRAFT_TEST_RUNTIME_EMULATION_NCCL_SUMS_H

#include <nccl.h>

#include <cstdint>
#include <span>
#include <vector>

namespace graft::runtime::cuda::emulation {

/// The same on all ranks of a communicator.
struct SumOrder {
  /// Picks the rings. Neighbouring elements go round different ones, from different ranks.
  uint64_t key = 0;
  /// NVLS sums bf16 in fp32. A ring rounds at every hop.
  bool roundsOnce = false;
};

/// Throws `Error` unless `reduce` takes them.
void requireReducible(ncclDataType_t type, ncclRedOp_t op);

/// `inputs` has each rank's elements, and may not overlap `result`.
void reduce(const std::vector<std::span<const std::byte>> &inputs, std::span<std::byte> result,
            ncclDataType_t type, ncclRedOp_t op, const SumOrder &order);

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_NCCL_SUMS_H
