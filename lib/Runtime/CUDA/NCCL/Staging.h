// The copies between a collective's tensors and its staging buffer.

#ifndef GRAFT_LIB_RUNTIME_CUDA_NCCL_STAGING_H
#define GRAFT_LIB_RUNTIME_CUDA_NCCL_STAGING_H

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace graft::runtime::cuda::nccl {

/// Staged parts start at multiples of this, so that they are copied as vectors.
inline constexpr int kVectorBytes = 16;

/// A tensor that is cut into a part for each member. The last parts may reach past its end.
struct StagedTensor {
  const std::byte *input = nullptr;
  std::byte *output = nullptr;
  int64_t wholeBytes = 0;
  int64_t partBytes = 0;
  /// Of its part within each stretch.
  int64_t stretchOffsetBytes = 0;

  /// What lies inside the whole of a member's part.
  constexpr int64_t offsetOf(int member) const { return std::min(member * partBytes, wholeBytes); }
  constexpr int64_t bytesOf(int member) const { return offsetOf(member + 1) - offsetOf(member); }
};

/// One for each member, end to end. A member's stretch holds its part of every tensor.
struct Stretches {
  std::byte *first = nullptr;
  int64_t bytes = 0;
  int members = 0;
  int ownMember = 0;

  constexpr std::byte *of(int member) const { return first + member * bytes; }
};

enum class Move : uint8_t {
  /// From each member's part of the whole input to its stretch, with zeros past the whole's end.
  PackAll,
  /// From the input, which is this member's part, to its stretch.
  PackOwn,
  /// From each member's stretch to its part of the whole output.
  UnpackAll,
  /// From this member's stretch to the output, which is its part.
  UnpackOwn
};

void moveParts(Move move, std::span<const StagedTensor> tensors, const Stretches &stretches,
               cudaStream_t stream);

} // namespace graft::runtime::cuda::nccl

#endif // GRAFT_LIB_RUNTIME_CUDA_NCCL_STAGING_H
