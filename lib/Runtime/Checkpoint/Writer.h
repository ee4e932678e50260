// Takes a rank's share of a checkpoint off the device, and puts it on the disk.

#ifndef GRAFT_LIB_RUNTIME_CHECKPOINT_WRITER_H
#define GRAFT_LIB_RUNTIME_CHECKPOINT_WRITER_H

#include "Checksums.h"
#include "IO/File.h"
#include "Plan.h"

namespace graft::runtime::checkpoint {

/// The most that passes between ranks or through a buffer at once, unless one row is more.
inline constexpr int64_t kTransferBytes = int64_t{4} << 20;

/// Says where the next bytes that this rank writes should go, and hears when they are there.
struct Destination {
  std::function<std::span<std::byte>(int64_t bytes)> place;
  std::function<void(size_t shard, std::span<const std::byte>)> filled = nullptr;
};

/// All ranks call it. Each gets the pieces that it writes, in the plan's order.
void collectPieces(const Plan &plan, const Executor &executor, const Destination &destination);

/// A new file, with the checksums of what is appended to it.
class CheckedFile {
public:
  explicit CheckedFile(const Path &path) : file(path) {}

  void append(std::span<const std::byte> bytes);
  /// Syncs it.
  std::vector<uint64_t> finish() &&;

private:
  OutputFile file;
  BlockChecksums checksums;
};

/// By index in `Plan::shards`.
using ShardChecksums = std::map<size_t, std::vector<uint64_t>>;

/// The files that one rank writes.
class ShardWriter {
public:
  ShardWriter(const Plan &plan, int64_t rank, const Path &folder);

  void append(size_t shard, std::span<const std::byte> bytes) { files.at(shard).append(bytes); }
  ShardChecksums finish() &&;

private:
  std::map<size_t, CheckedFile> files;
};

} // namespace graft::runtime::checkpoint

#endif // GRAFT_LIB_RUNTIME_CHECKPOINT_WRITER_H
