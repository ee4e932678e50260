#include "Resume.h"

#include "Folder.h"
#include "Reader.h"
#include "Writer.h"
#include "graft/Runtime/Error.h"

#include <ranges>

namespace graft::runtime::checkpoint {
namespace {

using Clock = std::chrono::steady_clock;

/// Runs `action`, and gives all ranks the first bad input that it met on any. Empty if none did.
std::string findFault(World &world, const std::function<void()> &action) {
  std::string fault;
  try {
    action();
  } catch (const InputError &error) {
    fault = error.what();
  }
  const int64_t first = world.reduce(fault.empty() ? world.size() : world.rank(), std::ranges::min);
  return first == world.size() ? "" : world.broadcast(first, fault);
}

void loadTensor(Reader &reader, Executor &executor, const ParameterPart &part,
                std::string_view role) {
  const std::string tensor = getTensorName(part.parameter.name, role);
  const std::vector<Box> boxes = findBoxes(part, executor.getProgram().placeOf(part.parameter));
  const Rectangle buffer = Rectangle::allOf(part.bufferType.shape);
  const int64_t step = std::max<int64_t>(1, kTransferBytes / kFloatBytes / buffer.rowElements());
  std::vector<float> values;
  for (int64_t first = 0; first < buffer.sizes.front(); first += step) {
    // Padding stays zero.
    values.assign(buffer.rows(first, step).elements(), 0);
    for (const Box &box : boxes) {
      const Rectangle slab = extendToBuffer(box, part.bufferType.shape).rows(first, step);
      if (const std::optional<Rectangle> wanted = intersect(slab, {box.wholeOffsets, box.sizes}))
        reader.read(tensor, *wanted, slab, values);
    }
    executor.storeBytes(getBuffer(part.parameter, role), first * buffer.rowElements() * kFloatBytes,
                        std::as_bytes(std::span(values)));
  }
}

/// Between them, the ranks read and so check every byte.
void loadShare(Reader &reader, Executor &executor) {
  const Program &program = executor.getProgram();
  const World &world = executor.getWorld();
  const std::vector<StoredFile> &files = reader.getManifest().files;
  for (size_t index = world.rank(); index < files.size(); index += world.size()) {
    const StoredFile &file = files[index];
    reader.checkUpTo(index, file.pieces.empty() ? file.bytes : file.pieces.front().startByte);
  }
  for (const WholeParameter &whole : program.wholeParameters)
    for (const ParameterPart &part : whole.parts)
      if (part.parameter.trainable &&
          part.position.differsOnlyAlong(Axis::All - kProgramAxes, program.position))
        for (const std::string_view role : kRoles)
          loadTensor(reader, executor, part, role);
}

/// The newest first, as rank 0 sees them.
std::vector<Path> listCandidates(const CheckpointOptions &options, World &world) {
  if (!options.resume)
    return {};
  if (*options.resume != CheckpointOptions::kNewest)
    return {*options.resume};
  std::vector<int64_t> steps;
  if (world.rank() == 0)
    for (const auto &[step, path] : listCheckpoints(options.folder))
      steps.push_back(step);
  steps = world.broadcast(0, steps);
  std::vector<Path> candidates;
  candidates.reserve(steps.size());
  for (const int64_t step : std::views::reverse(steps))
    candidates.push_back(getCheckpointPath(options.folder, step));
  return candidates;
}

/// Afterwards the folder's checkpoints are all of this run's past, so that pruning and the next
/// resume can go by their steps. Returns those that were set aside.
std::vector<std::string> tidyFolder(const CheckpointOptions &options,
                                    const std::optional<Path> &source, int64_t step) {
  const std::map<int64_t, Path> checkpoints = listCheckpoints(options.folder);
  const auto isSource = [&](const Path &path) {
    return source && std::filesystem::equivalent(path, *source);
  };
  const bool continuesFolder = std::ranges::any_of(std::views::values(checkpoints), isSource);
  if (!checkpoints.empty() && !continuesFolder && !options.overwrite)
    throw InputError(options.folder, " already holds checkpoints; resume from one, choose another "
                                     "folder, or ask to overwrite them");

  for (const auto &[number, path] : checkpoints)
    if (!continuesFolder && !holdsOnlyOwnFiles(path))
      throw InputError(path.string(), " holds files that no save wrote; move it, or choose another "
                                      "folder");

  removePartialCheckpoints(options.folder);
  std::vector<std::string> setAside;
  for (const auto &[number, path] : checkpoints) {
    if (!continuesFolder)
      removeCheckpoint(path);
    else if (number > step)
      setAside.push_back(setCheckpointAside(path));
  }
  return setAside;
}

} // namespace

Progress resume(const Job &job, const CheckpointOptions &options, const Identity &identity,
                int64_t totalSteps, Executor &executor, Reporter &reporter) {
  World &world = executor.getWorld();
  const Clock::time_point start = Clock::now();
  const std::vector<Path> candidates = listCandidates(options, world);
  std::optional<Path> source;
  Progress progress;
  std::string newestFault;
  for (const Path &candidate : candidates) {
    std::optional<Reader> reader;
    std::string fault = findFault(world, [&] { reader.emplace(candidate); });
    if (reader && fault.empty()) {
      // An older checkpoint would not fit any better, so this ends the search.
      checkResumable(candidate, reader->getManifest(), job, executor.getProgram(), identity,
                     totalSteps);
      fault = findFault(world, [&] { loadShare(*reader, executor); });
      progress = reader->getManifest().progress;
    }
    if (fault.empty()) {
      source = candidate;
      break;
    }
    if (options.resume != CheckpointOptions::kNewest)
      throw InputError("cannot resume: ", fault);
    // What it left in the buffers, the next one overwrites.
    reporter.reportSkippedCheckpoint(candidate, fault);
    newestFault = newestFault.empty() ? fault : newestFault;
  }
  if (!candidates.empty() && !source)
    throw InputError("cannot resume, since none of the checkpoints in ", options.folder,
                     " is valid. The newest: ", newestFault);

  const std::chrono::duration<double> time = Clock::now() - start;
  std::vector<std::string> setAside;
  const std::string fault = findFault(world, [&] {
    if (world.rank() == 0)
      setAside = tidyFolder(options, source, progress.steps);
  });
  if (!fault.empty())
    throw InputError(fault);
  if (source)
    reporter.reportResume(*source, progress.steps, time.count(), setAside);
  return progress;
}

} // namespace graft::runtime::checkpoint
