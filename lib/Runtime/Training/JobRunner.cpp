#include "Checkpoint/Folder.h"
#include "Checkpoint/Resume.h"
#include "Checkpoint/Saver.h"
#include "Profiling/Profiler.h"
#include "Reporter.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Job.h"
#include "graft/Runtime/Weights.h"

#include <utility>

#include <malloc.h>
#include <unistd.h>

namespace graft::runtime {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kMaxSkipsInARow = 3;

World &worldOf(const JobEnvironment &environment) {
  return environment.communicator != nullptr ? environment.communicator->getWorld()
                                             : singleProcess();
}

Program loadProgramFor(const Job &job, const World &world) {
  Program program = loadProgram(job.program, world.rank(), world.size());
  if (job.trainRows && !program.canTrain())
    throw InputError(job.program, " can only evaluate, but the job has train_rows");
  if ((job.trainRows || job.output) && program.countElements(/*trainable=*/true) == 0)
    throw InputError(job.program, " has no trainable parameters");
#ifdef __GLIBC__
  // The parsed text took several times the program's memory, which the heap would otherwise keep.
  ::malloc_trim(0);
#endif
  return program;
}

std::optional<Dataset> openRows(const std::optional<std::string> &path, const Program &program) {
  return path ? std::optional(Dataset(*path, program)) : std::nullopt;
}

/// Finds a bad path before the training that it would waste.
void checkWritable(const std::optional<std::string> &path) {
  if (path)
    const StagedFile probe(*path);
}

class JobRunner {
public:
  /// Members are in the order of their cost, so that bad input is found soon.
  JobRunner(const Job &job, const JobEnvironment &environment)
      : job(job), environment(environment), program(loadProgramFor(job, worldOf(environment))),
        trainRows(openRows(job.trainRows, program)), evalRows(openRows(job.evalRows, program)),
        sources(findWeights(program, job.model, job.adapter, job.passedOn)),
        executor(program, environment.backend, environment.communicator,
                 job.offloadFolder.value_or("")),
        reporter(environment, executor.getWorld(), executor.getProgram().objective, job.metrics) {
    putStoredKeysFirst(program, sources);
  }

  void run() {
    executor.setOverlap(job.overlap);
    executor.setReplay(job.cudaGraphs);
    loadWeights();
    if (environment.profile || job.profile)
      profiler.emplace(executor, job.profile);
    if (trainRows)
      train(*trainRows);
    else
      evaluateOnly();
    executor.finish();
    if (job.output && !stopCheckpoint)
      saveTrainableParameters(executor, *job.output, sources);
    else if (trainRows && !stopCheckpoint)
      checkReplicasAgree(executor);
    environment.backend.synchronize();
    if (saver && job.output && !stopCheckpoint && !job.checkpoints->keepTimed &&
        executor.getWorld().rank() == 0)
      checkpoint::removeTimedCheckpoints(job.checkpoints->folder);
    if (environment.communicator != nullptr)
      environment.communicator->disconnect();
    if (profiler)
      reporter.reportProfile(program,
                             (environment.profile ? profiler->getProfile().formatByTypes() : "") +
                                 (job.profile ? profiler->finishSteps() : ""));
    if (stopCheckpoint)
      reporter.reportStop(*stopCheckpoint, stopStep);
    else
      reporter.reportDone();
  }

private:
  void loadWeights() {
    size_t done = 0;
    for (const Parameter &parameter : program.parameters) {
      loadParameter(executor, parameter, sources, job.training.seed);
      reporter.reportLoaded(++done, program.parameters.size());
    }
    initializeMagnitudes(executor, sources);
    std::vector<std::string> unexpected = sources.unusedKeys;
    std::erase_if(unexpected, [&](const std::string &key) { return job.passedOn.contains(key); });
    reporter.warnOfUnusedTensors(unexpected);
  }

  void train(const Dataset &rows) {
    Trainer trainer(executor, rows, job.training);
    const int64_t totalSteps = trainer.getTotalSteps();
    if (job.checkpoints)
      startCheckpoints(*job.checkpoints, trainer);
    executor.prepare();
    const Progress &progress = trainer.getProgress();
    reporter.reportStart(executor, totalSteps, progress.steps,
                         saver ? saver->getSnapshotBytes() : 0);

    while (progress.steps < totalSteps && !stopCheckpoint) {
      const Clock::time_point start = Clock::now();
      takeStep(trainer);
      if (!saver)
        continue;
      saver->afterStep(progress);
      // After the last step, finishing is as quick as stopping.
      if (progress.steps == totalSteps)
        break;
      if (isStopRequested()) {
        stopCheckpoint = saver->saveNow(progress);
        stopStep = progress.steps;
      } else {
        saver->saveIfOverdue(progress, std::chrono::duration<double>(Clock::now() - start).count());
      }
    }
    if (saver)
      saver->finish();
    // The check is no part of a profile.
    executor.setListener(nullptr);
    if (job.output && !stopCheckpoint)
      trainer.checkResult();
  }

  void startCheckpoints(const CheckpointOptions &options, Trainer &trainer) {
    World &world = executor.getWorld();
    checkpoint::Identity identity;
    if (world.rank() == 0)
      identity = checkpoint::identify(job, program);
    for (std::string *part : {&identity.model, &identity.quantization, &identity.data})
      *part = world.broadcast(0, *part);
    StoredTensors untrained = findUntrainedTensors(program, sources);
    for (const std::string &key : sources.derivedKeys)
      untrained.erase(key);
    // First, since resuming changes the folder, and this can still fail.
    saver.emplace(job, options, identity, trainer.getTotalSteps(), std::move(untrained), executor,
                  reporter);
    trainer.continueFrom(
        checkpoint::resume(job, options, identity, trainer.getTotalSteps(), executor, reporter));
  }

  void takeStep(Trainer &trainer) {
    if (profiler)
      profiler->beginStep();
    const Clock::time_point start = Clock::now();
    trainer.accumulateGradients();
    if (job.dump && !std::exchange(hasDumped, true))
      dumpParameters(executor, *job.dump, /*withGradients=*/true, job.dumpFrozen);
    const StepResult result = trainer.applyGradients();
    const Profiler::Period period{start, Clock::now()};
    if (profiler)
      profiler->endStep(result.step, period);

    reporter.reportStep(result, period.seconds(),
                        evaluateIfDue(result.step, trainer.getTotalSteps()));
    if (trainer.getProgress().skipsInARow < kMaxSkipsInARow)
      return;
    // All ranks are here, and the last checkpoint is the one to go back to.
    if (saver)
      saver->finish();
    executor.getWorld().max(0);
    throw Error("the gradient was not finite in ", kMaxSkipsInARow, " steps in a row, up to step ",
                result.step, "; try a lower learning rate");
  }

  bool isStopRequested() const {
    World &world = executor.getWorld();
    const std::optional<std::string> &file = job.checkpoints->stopFile;
    const bool isAsked = (environment.stopRequest != nullptr && *environment.stopRequest) ||
                         (world.rank() == 0 && file && ::access(file->c_str(), F_OK) == 0);
    return world.max(isAsked ? 1 : 0) != 0;
  }

  std::optional<Loss> evaluateIfDue(int64_t step, int64_t totalSteps) {
    const bool isDue = step == totalSteps || (job.evalSteps > 0 && step % job.evalSteps == 0);
    return evalRows && isDue ? std::optional(evaluate(executor, *evalRows)) : std::nullopt;
  }

  void evaluateOnly() {
    executor.prepare();
    reporter.reportStart(executor, /*totalSteps=*/0);
    if (job.dump)
      dumpParameters(executor, *job.dump, /*withGradients=*/false, job.dumpFrozen);
    if (evalRows)
      reporter.reportEvaluation(evaluate(executor, *evalRows));
  }

  const Job &job;
  const JobEnvironment &environment;
  Program program;
  std::optional<Dataset> trainRows;
  std::optional<Dataset> evalRows;
  WeightSources sources;
  Executor executor;
  Reporter reporter;
  std::optional<Profiler> profiler;
  std::optional<checkpoint::Saver> saver;
  /// Set if the job was stopped before its end.
  std::optional<std::string> stopCheckpoint;
  int64_t stopStep = 0;
  bool hasDumped = false;
};

} // namespace

void runJob(const Job &job, const JobEnvironment &environment) {
  World &world = worldOf(environment);
  std::optional<checkpoint::FolderLock> lock;
  if (world.rank() == 0) {
    if (job.checkpoints)
      lock.emplace(job.checkpoints->folder);
    checkWritable(job.output);
    checkWritable(job.dump);
    checkWritable(job.profile);
  }
  JobRunner runner(job, environment);
  try {
    runner.run();
  } catch (...) {
    world.fail(std::current_exception());
  }
}

} // namespace graft::runtime
