// Quantized weights in safetensors files: those of bitsandbytes, and Graft's own after their model.
// docs/reference/quantization-formats.md specifies both.

#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_PACKEDFILES_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_PACKEDFILES_H

#include "PackedSource.h"

#include "graft/Runtime/Safetensors.h"

namespace graft::runtime {

/// The part of a matrix that shares a scale. Those at its edges may be cut short.
struct ScaleTile {
  int64_t rows, columns;
};

struct StoredPacking {
  TensorType type;
  StoredTensor codes, scales;
  /// Both only with nested scales.
  StoredTensor nestedScales = {};
  float meanScale = 0;
  /// If set, the codes and scales are those of these quantized tensors, end to end.
  std::shared_ptr<const std::vector<StoredTensor>> pieces = nullptr;
  /// If set, `scales` has one for each tile, and not for each block.
  std::optional<ScaleTile> tile = std::nullopt;
  /// Whether its model has a config that decides the type of every other weight too.
  bool isOfWholeModel = false;
};

/// Such as `nf4 in groups of 64 with double quantization`.
std::string describeFormat(const TensorType &type);

/// As `openModelFolder`, but all the tensors of a quantized weight are one, with a `packing`.
/// Throws `InputError` if they do not fit each other.
StoredTensors openModelWeights(const std::string &folder);

std::unique_ptr<PackedSource> openPacked(const StoredPacking &packing);

/// Takes the index of a tensor, where in it some bytes go, and those.
using TensorSink =
    std::function<void(size_t tensor, int64_t offset, std::span<const std::byte> bytes)>;

/// The tensors that hold a quantized weight, with their sizes but no contents.
std::vector<TensorToWrite> describePacked(const std::string &name, const TensorType &type);

/// Fills those. `dtype` is that of the values that were quantized.
void writePacked(PackedSource &weight, const std::string &dtype, const TensorSink &sink);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_PACKEDFILES_H
