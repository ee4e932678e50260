// Checkpoints, as docs/reference/checkpoint-format.md specifies them.

#ifndef GRAFT_RUNTIME_CHECKPOINT_H
#define GRAFT_RUNTIME_CHECKPOINT_H

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace graft::runtime {

struct CheckpointOptions {
  static constexpr std::string_view kNewest = "auto";

  std::string folder;
  /// With 0, only a stop and the clock save.
  int64_t saveSteps = 0;
  /// The most work that a crash may cost, or 0. Such a timed checkpoint lasts until the next.
  double saveSeconds = 0;
  /// Leaves the last timed checkpoint to a launcher that has yet to move the output into place.
  bool keepTimed = false;
  /// 0 keeps all.
  int64_t totalLimit = 0;
  bool parallel = true;
  /// A folder whose files go into each checkpoint.
  std::optional<std::string> files;
  /// A checkpoint, or `kNewest`.
  std::optional<std::string> resume;
  bool overwrite = false;
  std::optional<std::string> stopFile;
  /// What else gives the weights their meaning. A resume refuses another value under a name.
  std::map<std::string, std::string> settings;
};

// These throw `InputError`, naming the file, for a checkpoint that is not valid.

/// A JSON object. It checks all but the bytes of the shards.
std::string describeCheckpoint(const std::string &folder);

/// Checks every byte, and that the shards cover each tensor exactly once.
void verifyCheckpoint(const std::string &folder);

/// Verifies it, and writes the adapter or model into an existing folder, a tensor at a time.
void consolidateCheckpoint(const std::string &folder, const std::string &outputFolder);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_CHECKPOINT_H
