#ifndef GRAFT_LIB_RUNTIME_MODELFILES_SHARDS_H
#define GRAFT_LIB_RUNTIME_MODELFILES_SHARDS_H

#include "Weights/PackedFiles.h"

namespace graft::runtime {

/// Tensors that are made together, and so share a file.
struct TensorGroup {
  /// With their sizes, but no contents.
  std::vector<TensorToWrite> tensors;
  /// Writes each byte once, in any order.
  std::function<void(const TensorSink &sink)> produce;

  int64_t countBytes() const;
};

/// Writes files as Transformers names them, and their index.
void writeShards(const std::string &folder, std::span<const TensorGroup> groups,
                 int64_t shardBytes);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_MODELFILES_SHARDS_H
