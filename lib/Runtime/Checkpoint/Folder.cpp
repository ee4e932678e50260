#include "Folder.h"

#include "graft/Runtime/Error.h"

#include <algorithm>
#include <charconv>
#include <thread>

#include <sys/file.h>

namespace graft::runtime::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "checkpoint-";
constexpr std::string_view kPartialSuffix = ".partial";
constexpr std::string_view kTimedMark = "timed";

/// The ranks of a run that was just killed may take a moment to go.
constexpr int kLockAttempts = 20;
constexpr std::chrono::milliseconds kLockInterval{100};

void renameDurably(const Path &from, const Path &to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error)
    throw Error("cannot rename ", from.string(), ": ", error.message());
  Folder(to.parent_path()).sync();
}

void removeAll(const Path &path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (error)
    throw Error("cannot delete ", path.string(), ": ", error.message());
}

} // namespace

Path getCheckpointPath(const Path &folder, int64_t step) {
  return folder / std::string(kPrefix).append(std::to_string(step));
}

Path getPartialPath(const Path &checkpoint) {
  return checkpoint.parent_path() /
         std::string(".").append(checkpoint.filename().string()).append(kPartialSuffix);
}

std::map<int64_t, Path> listCheckpoints(const Path &folder) {
  std::map<int64_t, Path> checkpoints;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix) || !entry.is_directory())
      continue;
    int64_t step = 0;
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
    // A user's copy, such as checkpoint-200-best, is not ours to prune.
    if (step > 0 && getCheckpointPath(folder, step).filename() == name)
      checkpoints.emplace(step, entry.path());
  }
  return checkpoints;
}

void publishCheckpoint(const Path &checkpoint) {
  Folder(getPartialPath(checkpoint)).sync();
  renameDurably(getPartialPath(checkpoint), checkpoint);
}

bool holdsOnlyOwnFiles(const Path &checkpoint) {
  const auto isOwn = [](const fs::directory_entry &entry) {
    const std::string name = entry.path().filename();
    return name == kManifestName || name == kFilesFolder || name == kTimedMark ||
           (name.starts_with("shard-") && name.ends_with(".safetensors"));
  };
  if (fs::is_symlink(checkpoint) || !std::ranges::all_of(fs::directory_iterator(checkpoint), isOwn))
    return false;
  try {
    const Manifest manifest = readManifest(checkpoint);
    const auto isListed = [&](const fs::directory_entry &entry) {
      const std::string name = kFilesFolder / entry.path().filename();
      return std::ranges::count(manifest.files, name, &StoredFile::name) > 0;
    };
    std::error_code noFiles;
    return std::ranges::all_of(fs::directory_iterator(checkpoint / kFilesFolder, noFiles),
                               isListed);
  } catch (const InputError &) {
    // A damaged checkpoint is still ours.
    return true;
  }
}

void removeCheckpoint(const Path &checkpoint) {
  if (!holdsOnlyOwnFiles(checkpoint))
    return;
  renameDurably(checkpoint, getPartialPath(checkpoint));
  removeAll(getPartialPath(checkpoint));
}

void markAsTimed(const Path &checkpoint) { const OutputFile mark(checkpoint / kTimedMark); }

bool isTimed(const Path &checkpoint) { return fs::exists(checkpoint / kTimedMark); }

void removeTimedCheckpoints(const Path &folder, const Path &kept) {
  for (const auto &[step, path] : listCheckpoints(folder))
    if (path != kept && isTimed(path))
      removeCheckpoint(path);
}

void removePartialCheckpoints(const Path &folder) {
  std::vector<Path> partial;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    int64_t step = 0;
    if (name.starts_with(std::string(".").append(kPrefix)))
      std::from_chars(name.data() + 1 + kPrefix.size(), name.data() + name.size(), step);
    if (step > 0 && getPartialPath(getCheckpointPath(folder, step)).filename() == name)
      partial.push_back(entry.path());
  }
  for (const Path &path : partial)
    removeAll(path);
}

Path setCheckpointAside(const Path &checkpoint) {
  const Path first = checkpoint.parent_path() / ("set-aside-" + checkpoint.filename().string());
  Path aside = first;
  for (int number = 2; fs::exists(aside); ++number)
    aside = first.string() + "." + std::to_string(number);
  renameDurably(checkpoint, aside);
  return aside;
}

FolderLock::FolderLock(const Path &folder) : Folder(folder) {
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    // A file system that has no such locks is no reason to refuse the run.
    if (::flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
      return;
    std::this_thread::sleep_for(kLockInterval);
  }
  throw InputError("another run is using ", folder.string());
}

} // namespace graft::runtime::checkpoint
