// blockIdx.y is a tensor and blockIdx.z a member. The threads along x stride over that part, 16
// bytes at a time where its addresses allow.

#include "Staging.h"

#include "CUDA/Device.h"

#include "graft/Support/Layout.h"

#include <array>

namespace graft::runtime::cuda::nccl {
namespace {

constexpr int kBlockThreads = 256;
/// Enough to keep the memory busy, while leaving room for the kernels that this overlaps.
constexpr int64_t kMaxBlocksForAPart = 256;

/// As many as fit a launch's 4 KB of parameters.
using TensorTable = std::array<StagedTensor, 64>;

__device__ int64_t firstIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ int64_t indexStep() { return int64_t{gridDim.x} * blockDim.x; }

__device__ void copyBytes(const std::byte *source, std::byte *destination, int64_t bytes) {
  static_assert(sizeof(uint4) == kVectorBytes);
  const auto addresses =
      reinterpret_cast<uintptr_t>(source) | reinterpret_cast<uintptr_t>(destination);
  const int64_t vectors = addresses % kVectorBytes == 0 ? bytes / kVectorBytes : 0;
  for (int64_t index = firstIndex(); index < vectors; index += indexStep())
    reinterpret_cast<uint4 *>(destination)[index] = reinterpret_cast<const uint4 *>(source)[index];
  for (int64_t index = vectors * kVectorBytes + firstIndex(); index < bytes; index += indexStep())
    destination[index] = source[index];
}

constexpr bool movesAll(Move move) { return move == Move::PackAll || move == Move::UnpackAll; }

__global__ void copyParts(Move move, TensorTable tensors, Stretches stretches) {
  awaitEarlierKernels();
  const StagedTensor tensor = tensors[blockIdx.y];
  const int member = movesAll(move) ? static_cast<int>(blockIdx.z) : stretches.ownMember;
  const int64_t offset = movesAll(move) ? tensor.offsetOf(member) : 0;
  const int64_t bytes = movesAll(move) ? tensor.bytesOf(member) : tensor.partBytes;
  std::byte *staged = stretches.of(member) + tensor.stretchOffsetBytes;
  if (move == Move::UnpackAll || move == Move::UnpackOwn) {
    copyBytes(staged, tensor.output + offset, bytes);
    return;
  }
  copyBytes(tensor.input + offset, staged, bytes);
  for (int64_t index = bytes + firstIndex(); index < tensor.partBytes; index += indexStep())
    staged[index] = std::byte{0};
}

} // namespace

void moveParts(Move move, std::span<const StagedTensor> tensors, const Stretches &stretches,
               cudaStream_t stream) {
  const int members = movesAll(move) ? stretches.members : 1;
  TensorTable table;
  for (size_t first = 0; first < tensors.size(); first += table.size()) {
    const size_t count = std::min(table.size(), tensors.size() - first);
    int64_t maxBytes = 0;
    for (size_t index = 0; index < count; ++index) {
      table[index] = tensors[first + index];
      maxBytes = std::max(maxBytes, table[index].partBytes);
    }
    const int64_t blocks =
        std::min(ceilDiv(maxBytes, int64_t{kBlockThreads} * kVectorBytes), kMaxBlocksForAPart);
    launch(copyParts, {dim3(blocks, count, members), dim3(kBlockThreads)}, stream, move, table,
           stretches);
  }
}

} // namespace graft::runtime::cuda::nccl
