#include "Sums.h"

#include "Emulation/Machine.h"

#include "graft/Runtime/Random.h"

#include <cuda_bf16.h>

#include <algorithm>
#include <numeric>

namespace graft::runtime::cuda::emulation {
namespace {

/// Far less than NCCL's, so that even a tiny model's tensors go round several rings.
constexpr size_t kChunkElements = 4;

template <typename T>
void reduceAs(const std::vector<std::span<const std::byte>> &inputs, std::span<std::byte> result,
              ncclRedOp_t op, const SumOrder &order) {
  const auto load = [&](size_t rank, size_t index) {
    return static_cast<float>(reinterpret_cast<const T *>(inputs[rank].data())[index]);
  };
  const size_t count = result.size() / sizeof(T);
  std::vector<size_t> ring(inputs.size());
  std::iota(ring.begin(), ring.end(), 0);
  for (size_t index = 0; index < count; ++index) {
    if (index % kChunkElements == 0)
      for (size_t place = 1; place < ring.size(); ++place)
        std::swap(ring[place], ring[deriveKey(order.key, count, index, place) % (place + 1)]);

    float total = load(ring.front(), index);
    for (const size_t rank : std::span(ring).subspan(1)) {
      total = op == ncclSum ? total + load(rank, index) : std::max(total, load(rank, index));
      if (!order.roundsOnce)
        total = static_cast<float>(static_cast<T>(total));
    }
    reinterpret_cast<T *>(result.data())[index] = static_cast<T>(total);
  }
}

} // namespace

void requireReducible(ncclDataType_t type, ncclRedOp_t op) {
  require(type == ncclFloat || type == ncclBfloat16, "reducing type ", type, " is not emulated");
  require(op == ncclSum || op == ncclMax, "op ", op, " is not emulated");
}

void reduce(const std::vector<std::span<const std::byte>> &inputs, std::span<std::byte> result,
            ncclDataType_t type, ncclRedOp_t op, const SumOrder &order) {
  if (type == ncclBfloat16)
    reduceAs<__nv_bfloat16>(inputs, result, op, order);
  else
    reduceAs<float>(inputs, result, op, order);
}

} // namespace graft::runtime::cuda::emulation
