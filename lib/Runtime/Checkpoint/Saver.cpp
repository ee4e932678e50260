#include "Saver.h"

#include "Folder.h"
#include "Reader.h"
#include "graft/Runtime/Error.h"

#include <set>
#include <utility>

namespace graft::runtime::checkpoint {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

template <typename T> bool isReady(const std::future<T> &future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void createFolder(const Path &path) {
  std::error_code error;
  fs::create_directory(path, error);
  if (error)
    throw Error("cannot create ", path.string(), ": ", error.message());
}

/// Who may be writing into a staging folder.
enum class Writers : uint8_t { ThisRank, SeveralRanks };

Writers getShardWriters(const World &world) {
  return world.size() == 1 ? Writers::ThisRank : Writers::SeveralRanks;
}

/// With several writers, the folder itself stays: one that has yet to create its shard would fail
/// too, and its error could hide the cause.
void discard(const Path &staging, Writers writers) {
  std::error_code ignored;
  for (fs::directory_iterator entry(staging, ignored), end; entry != end; entry.increment(ignored))
    fs::remove_all(entry->path(), ignored);
  if (writers == Writers::ThisRank)
    fs::remove(staging, ignored);
}

/// Runs a step of a save. If that fails, what was staged would only fill the disk further.
template <typename Step>
auto discardingOnFailure(const Path &staging, Writers writers, const Step &step) {
  try {
    return step();
  } catch (const std::runtime_error &error) {
    discard(staging, writers);
    // Even a file that cannot be created is then no fault of the user's input.
    throw Error("the checkpoint was not saved: ", error.what());
  }
}

/// Copies the files of `source`, apart from `skipped`, into the checkpoint.
std::vector<StoredFile> attachFiles(const Path &source, const Path &skipped, const Path &staging) {
  std::set<Path> names;
  for (const fs::directory_entry &entry : fs::directory_iterator(source))
    if (entry.is_regular_file() && entry.path().filename() != skipped)
      names.insert(entry.path().filename());

  std::vector<StoredFile> files;
  for (const Path &name : names) {
    const InputFile input(source / name);
    CheckedFile copy(staging / kFilesFolder / name);
    input.forEachChunk([&](auto bytes) { copy.append(bytes); });
    files.push_back({kFilesFolder / name, input.size(), std::move(copy).finish()});
  }
  return files;
}

/// A bounded piece at a time, since training goes on beside it.
StoredFile attachUntrained(const StoredTensors &tensors, const Path &staging) {
  std::vector<TensorToWrite> listed;
  for (const auto &[key, tensor] : tensors)
    listed.push_back(copyOf(tensor));
  const std::string header = encodeSafetensorsHeader(listed, {{"format", "pt"}});
  CheckedFile file(staging / kUntrainedFile);
  file.append(std::as_bytes(std::span(header)));
  int64_t size = std::ssize(header);
  std::vector<std::byte> piece;
  for (const auto &[key, tensor] : tensors) {
    for (int64_t first = 0; first < tensor.sizeBytes; first += kTransferBytes) {
      piece.resize(std::min(kTransferBytes, tensor.sizeBytes - first));
      tensor.readBytes(first, piece);
      file.append(piece);
    }
    size += tensor.sizeBytes;
  }
  return {std::string(kUntrainedFile), size, std::move(file).finish()};
}

} // namespace

Saver::Saver(const Job &job, const CheckpointOptions &options, const Identity &identity,
             int64_t totalSteps, StoredTensors untrained, const Executor &executor,
             Reporter &reporter)
    : options(options), executor(executor), world(executor.getWorld()), reporter(reporter),
      untrained(std::move(untrained)),
      plan(planCheckpoint(executor.getProgram(), options.parallel)),
      snapshot(options.saveSteps > 0 ? plan.countBytesOf(world.rank()) : 0) {
  latest.training = job.training;
  latest.training.maxSteps = totalSteps;
  latest.identity = identity;
  latest.mesh = executor.getProgram().mesh;
  latest.weightsFile = Path(job.output.value_or("weights.safetensors")).filename();
  latest.parameters = plan.parameters;
}

void Saver::afterStep(const Progress &progress) {
  if (writing.valid() && world.max(isReady(writing) ? 0 : 1) == 0)
    startCommit(writing.get());
  if (committing.valid() && isReady(committing))
    finishCommit();
  // Weights whose gradient is not finite may be ruined, and must not push out older ones.
  if (options.saveSteps > 0 && progress.steps % options.saveSteps == 0 && progress.skipsInARow == 0)
    startWriting(progress);
}

void Saver::finish() {
  if (writing.valid())
    startCommit(writing.get());
  if (committing.valid())
    finishCommit();
}

/// Returns the folder that all ranks can now write into.
Path Saver::stage(const Progress &progress, Reason reason) {
  finish();
  savedAt = Clock::now();
  latest.progress = progress;
  report = {.path = getCheckpointPath(options.folder, progress.steps), .step = progress.steps};
  Path staging = getPartialPath(report.path);
  if (world.rank() == 0)
    discardingOnFailure(staging, Writers::ThisRank, [&] {
      createFolder(staging);
      if (reason == Reason::Timed)
        markAsTimed(staging);
    });
  world.max(0);
  return staging;
}

void Saver::startWriting(const Progress &progress) {
  const Path staging = stage(progress, Reason::Asked);
  const Clock::time_point start = Clock::now();
  std::span<std::byte> rest = snapshot;
  const auto takeNext = [&](int64_t bytes) {
    return std::exchange(rest, rest.subspan(bytes)).first(bytes);
  };
  collectPieces(plan, executor, {.place = takeNext});
  report.pauseSeconds = world.reduce(secondsSince(start), std::ranges::max);
  writing = std::async(std::launch::async, [this, staging, writers = getShardWriters(world)] {
    return discardingOnFailure(staging, writers, [&] { return writeSnapshot(staging); });
  });
}

Saver::Written Saver::writeSnapshot(const Path &folder) const {
  const Clock::time_point start = Clock::now();
  ShardWriter writer(plan, world.rank(), folder);
  std::span<const std::byte> rest = snapshot;
  for (const PlannedPiece &piece : plan.pieces) {
    if (plan.shards[piece.shard].writer != world.rank())
      continue;
    const int64_t bytes = piece.rectangle.elements() * kFloatBytes;
    writer.append(piece.shard, rest.first(bytes));
    rest = rest.subspan(bytes);
  }
  return {std::move(writer).finish(), secondsSince(start)};
}

void Saver::saveFromDevice(const Progress &progress, Reason reason) {
  const Path staging = stage(progress, reason);
  const Clock::time_point start = Clock::now();
  const auto write = [&] {
    ShardWriter writer(plan, world.rank(), staging);
    std::vector<std::byte> buffer;
    const auto reuseBuffer = [&](int64_t bytes) {
      buffer.resize(bytes);
      return std::span(buffer);
    };
    collectPieces(plan, executor, {reuseBuffer, std::bind_front(&ShardWriter::append, &writer)});
    return std::move(writer).finish();
  };
  ShardChecksums checksums = discardingOnFailure(staging, getShardWriters(world), write);
  report.pauseSeconds = secondsSince(start);
  startCommit({std::move(checksums), report.pauseSeconds});
  finish();
  // A disk that is slower than the interval must still leave time to training.
  if (report.pauseSeconds > options.saveSeconds / 2)
    savedAt = Clock::now();
}

Path Saver::saveNow(const Progress &progress) {
  if (progress.steps != latest.progress.steps)
    saveFromDevice(progress, Reason::Asked);
  finish();
  return report.path;
}

void Saver::saveIfOverdue(const Progress &progress, double stepSeconds) {
  if (options.saveSeconds == 0 || progress.steps == latest.progress.steps ||
      progress.skipsInARow > 0)
    return;
  if (world.max(secondsSince(savedAt) + stepSeconds >= options.saveSeconds ? 1 : 0) != 0)
    saveFromDevice(progress, Reason::Timed);
}

void Saver::startCommit(Written written) {
  report.writeSeconds = world.reduce(written.seconds, std::ranges::max);
  if (world.rank() != 0) {
    for (const auto &[shard, checksums] : written.checksums)
      world.send(0, std::as_bytes(std::span(checksums)));
    return;
  }

  Manifest manifest = latest;
  for (size_t index = 0; index < plan.shards.size(); ++index) {
    const PlannedShard &shard = plan.shards[index];
    StoredFile &file = manifest.files.emplace_back(shard.stored);
    file.checksums = std::move(written.checksums[index]);
    file.checksums.resize(ceilDiv(file.bytes, kBlockBytes));
    if (shard.writer != 0)
      world.receive(shard.writer, std::as_writable_bytes(std::span(file.checksums)));
  }
  report.bytes = manifest.countBytes();
  committing = std::async(std::launch::async, &Saver::commit, this, std::move(manifest));
}

void Saver::commit(Manifest manifest) const {
  const Path path = getCheckpointPath(options.folder, manifest.progress.steps);
  const Path staging = getPartialPath(path);
  discardingOnFailure(staging, Writers::ThisRank, [&] {
    // After a power cut, the metrics must reach as far as the checkpoint.
    reporter.syncMetrics();
    const bool hasFiles = options.files || !untrained.empty();
    if (hasFiles)
      createFolder(staging / kFilesFolder);
    if (options.files)
      for (StoredFile &file : attachFiles(*options.files, manifest.weightsFile, staging))
        manifest.files.push_back(std::move(file));
    if (!untrained.empty())
      manifest.files.push_back(attachUntrained(untrained, staging));
    if (hasFiles)
      Folder(staging / kFilesFolder).sync();
    const std::string text = encodeManifest(manifest);
    OutputFile file(staging / kManifestName);
    file.append(std::as_bytes(std::span(text)));
    file.sync();
    // This finds the shards of ranks that only seemed to share the folder.
    const Reader check(staging);
    publishCheckpoint(path);
  });

  removeTimedCheckpoints(options.folder, /*kept=*/path);
  std::map<int64_t, Path> checkpoints = listCheckpoints(options.folder);
  std::erase_if(checkpoints, [](const auto &entry) { return isTimed(entry.second); });
  while (options.totalLimit > 0 && std::ssize(checkpoints) > options.totalLimit)
    removeCheckpoint(checkpoints.extract(checkpoints.begin()).mapped());
}

void Saver::finishCommit() {
  committing.get();
  reporter.reportCheckpoint(report);
}

} // namespace graft::runtime::checkpoint
