#ifndef GRAFT_LIB_RUNTIME_CHECKPOINT_SAVER_H
#define GRAFT_LIB_RUNTIME_CHECKPOINT_SAVER_H

#include "Identity.h"
#include "Training/Reporter.h"
#include "Writer.h"
#include "graft/Runtime/Safetensors.h"

#include <chrono>
#include <future>

namespace graft::runtime::checkpoint {

/// Saves checkpoints in the order of docs/reference/checkpoint-format.md. All ranks make the same
/// calls, between steps. Its threads touch only files and the snapshot, never the device or other
/// ranks.
class Saver {
public:
  /// Allocates the snapshot, if there are to be regular saves. The references must outlive it.
  /// Each checkpoint gets a copy of `untrained`, without which its weights would not be whole.
  Saver(const Job &job, const CheckpointOptions &options, const Identity &identity,
        int64_t totalSteps, StoredTensors untrained, const Executor &executor, Reporter &reporter);

  int64_t getSnapshotBytes() const { return std::ssize(snapshot); }

  /// Moves a save under way along, and starts the one that is due at this step, if any.
  void afterStep(const Progress &progress);
  /// Returns the path of this step's checkpoint, once it is committed.
  Path saveNow(const Progress &progress);
  /// Saves a timed checkpoint if another step like the last would leave the newest too old. It
  /// needs no snapshot, since training waits for it.
  void saveIfOverdue(const Progress &progress, double stepSeconds);
  /// Returns once a save under way is committed.
  void finish();

private:
  struct Written {
    ShardChecksums checksums;
    double seconds;
  };

  enum class Reason : uint8_t { Asked, Timed };

  Path stage(const Progress &progress, Reason reason);
  void saveFromDevice(const Progress &progress, Reason reason);
  void startWriting(const Progress &progress);
  Written writeSnapshot(const Path &folder) const;
  void startCommit(Written written);
  void commit(Manifest manifest) const;
  void finishCommit();

  const CheckpointOptions &options;
  const Executor &executor;
  World &world;
  Reporter &reporter;
  StoredTensors untrained;
  Plan plan;
  std::vector<std::byte> snapshot;
  /// That of the latest save, without its files.
  Manifest latest;
  SavedCheckpoint report;
  /// When the latest save took its state, or else when training began.
  std::chrono::steady_clock::time_point savedAt = std::chrono::steady_clock::now();
  // Last, since destroying one waits for a thread that uses the rest.
  std::future<Written> writing;
  /// Only on rank 0.
  std::future<void> committing;
};

} // namespace graft::runtime::checkpoint

#endif // GRAFT_LIB_RUNTIME_CHECKPOINT_SAVER_H
