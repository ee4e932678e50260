// The checkpoints in a run's folder. Only rank 0 changes them.

#ifndef GRAFT_LIB_RUNTIME_CHECKPOINT_FOLDER_H
#define GRAFT_LIB_RUNTIME_CHECKPOINT_FOLDER_H

#include "IO/File.h"
#include "Manifest.h"

namespace graft::runtime::checkpoint {

Path getCheckpointPath(const Path &folder, int64_t step);
/// Where a checkpoint is while it is being written or deleted.
Path getPartialPath(const Path &checkpoint);

/// By step.
std::map<int64_t, Path> listCheckpoints(const Path &folder);

/// Gives a written checkpoint its name, durably.
void publishCheckpoint(const Path &checkpoint);
/// Whether a save wrote all that is in it.
bool holdsOnlyOwnFiles(const Path &checkpoint);
/// No folder of its name is ever half there. One that holds other files too is left.
void removeCheckpoint(const Path &checkpoint);
/// A timed checkpoint has a mark, so that later runs also know that nobody asked to keep it.
void markAsTimed(const Path &checkpoint);
/// All but `kept`.
void removeTimedCheckpoints(const Path &folder, const Path &kept = {});
bool isTimed(const Path &checkpoint);
void removePartialCheckpoints(const Path &folder);
/// Renames it so that no run takes it for its own. Returns the new path.
Path setCheckpointAside(const Path &checkpoint);

/// Keeps other jobs out of a folder while it lives. Throws `InputError` if one is there.
class FolderLock : private Folder {
public:
  explicit FolderLock(const Path &folder);
};

} // namespace graft::runtime::checkpoint

#endif // GRAFT_LIB_RUNTIME_CHECKPOINT_FOLDER_H
