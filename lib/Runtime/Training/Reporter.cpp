#include "Reporter.h"

#include <nlohmann/json.hpp>

#include <fstream>

namespace graft::runtime {
namespace {

/// It writes a number that is not finite as null.
using nlohmann::ordered_json;

constexpr size_t kMaxKeysShown = 3;

/// Not `getrusage`, whose peak includes the parent's memory from before the `exec`.
int64_t peakResidentBytes() {
  constexpr std::string_view kField = "VmHWM:";
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);)
    if (line.starts_with(kField))
      return std::stoll(line.substr(kField.size())) * 1024;
  return 0;
}

int64_t peakMemoryBytes(const Backend &backend) {
  const std::optional<int64_t> deviceBytes = backend.getUsedBytes();
  return deviceBytes ? *deviceBytes : peakResidentBytes();
}

/// The bytes of the whole lines of metrics up to `lastStep`.
int64_t measureMetrics(const std::string &path, int64_t lastStep) {
  int64_t bytes = 0;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line) && !file.eof(); bytes += std::ssize(line) + 1) {
    const auto fields = ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!fields.contains("step") || !fields["step"].is_number() || fields["step"] > lastStep)
      break;
  }
  return bytes;
}

void addMeans(ordered_json &fields, const std::string &prefix, const Objective &objective,
              const Loss &loss) {
  fields[prefix + "loss"] = loss.mean();
  for (size_t index = 0; index < objective.metrics.size(); ++index)
    // A step that ran nothing still has all fields.
    if (loss.measured[index] || loss.measured.none())
      fields[prefix + objective.metrics[index].name] = loss.meanOf(objective, index);
}

} // namespace

Reporter::Reporter(const JobEnvironment &environment, World &world, const Objective &objective,
                   const std::optional<std::string> &metricsPath)
    : environment(environment), world(world), objective(objective) {
  if (metricsPath && world.rank() == 0)
    metrics.emplace(*metricsPath, OutputFile::Start::AsItIs);
}

void Reporter::reportLoaded(size_t done, size_t total) {
  emit("load", {{"done", done}, {"total", total}});
}

void Reporter::warnOfUnusedTensors(const std::vector<std::string> &keys) {
  if (keys.empty() || world.rank() != 0)
    return;
  std::ostream &log = environment.log;
  log << "graft-run: warning: the program does not use " << keys.size()
      << " of the model's tensors, so check that the config belongs to these weights: ";
  for (size_t index = 0; index < std::min(keys.size(), kMaxKeysShown); ++index)
    log << (index == 0 ? "" : ", ") << keys[index];
  log << (keys.size() > kMaxKeysShown ? ", ...\n" : "\n") << std::flush;
}

void Reporter::reportStart(const Executor &executor, int64_t totalSteps, int64_t resumedStep,
                           int64_t snapshotBytes) {
  if (metrics)
    metrics->truncate(resumedStep == 0 ? 0 : measureMetrics(metrics->path(), resumedStep));
  const Program &program = executor.getProgram();
  emit("start", {{"total_steps", totalSteps},
                 {"resumed_step", resumedStep},
                 {"trainable_parameters", program.countElements(/*trainable=*/true)},
                 {"frozen_parameters", program.countElements(/*trainable=*/false)},
                 {"state_bytes", world.max(program.stateBytes)},
                 {"activation_bytes", world.max(executor.getActivationBytes())},
                 {"workspace_bytes", world.max(executor.getWorkspaceBytes())},
                 {"checkpoint_bytes", world.max(snapshotBytes)},
                 {"ranks", world.size()},
                 {"device", environment.device},
                 {"threads", environment.threads},
                 {"simd", environment.simd}});
}

void Reporter::reportStep(const StepResult &result, double seconds,
                          const std::optional<Loss> &heldOut) {
  ordered_json fields = {{"step", result.step}};
  addMeans(fields, "", objective, result.loss);
  fields.update({{"grad_norm", result.gradNorm},
                 {"learning_rate", result.learningRate},
                 {"tokens", result.loss.tokens},
                 {"supervised_tokens", result.loss.supervisedTokens},
                 {"step_seconds", seconds},
                 {"peak_memory_bytes", world.max(peakMemoryBytes(environment.backend))}});
  if (const ExpertLoad &load = result.loss.expertLoad; load.experts != 0)
    fields.update({{"max_expert_load", load.largest},
                   {"unused_expert_share",
                    static_cast<double>(load.unused) / static_cast<double>(load.experts)}});
  if (result.skipped)
    fields["skipped"] = true;
  if (heldOut)
    addMeans(fields, "eval_", objective, *heldOut);
  if (metrics) {
    const std::string line = fields.dump() + "\n";
    metrics->append(std::as_bytes(std::span(line)));
  }
  emit("step", fields);
}

void Reporter::reportEvaluation(const Loss &loss) {
  ordered_json fields;
  addMeans(fields, "", objective, loss);
  fields.update({{"supervised_tokens", loss.supervisedTokens},
                 {"peak_memory_bytes", world.max(peakMemoryBytes(environment.backend))}});
  emit("eval", fields);
}

void Reporter::reportProfile(const Program &program, std::string tables) {
  // Through rank 0, since a launcher would mix the lines of several ranks.
  if (world.rank() != 0) {
    if (program.dataIndex() == 0) {
      world.sendValue(0, tables.size());
      world.send(0, std::as_bytes(std::span(tables)));
    }
    return;
  }
  for (int64_t rank = 0; rank < world.size(); ++rank) {
    if (program.mesh.indexAlong(Axis::Data, program.mesh.positionOf(rank)) != 0)
      continue;
    if (rank != 0) {
      tables.resize(world.receiveValue<size_t>(rank));
      world.receive(rank, std::as_writable_bytes(std::span(tables)));
    }
    if (world.size() > 1)
      environment.log << (rank == 0 ? "" : "\n") << "rank " << rank << ":\n";
    environment.log << tables << std::flush;
  }
}

void Reporter::reportSkippedCheckpoint(const std::string &path, const std::string &cause) {
  emit("skip_checkpoint", {{"path", path}, {"cause", cause}});
}

void Reporter::reportResume(const std::string &path, int64_t step, double seconds,
                            const std::vector<std::string> &setAside) {
  emit("resume", {{"path", path}, {"step", step}, {"seconds", seconds}, {"set_aside", setAside}});
}

void Reporter::reportCheckpoint(const SavedCheckpoint &checkpoint) {
  emit("checkpoint", {{"path", checkpoint.path},
                      {"step", checkpoint.step},
                      {"bytes", checkpoint.bytes},
                      {"pause_seconds", checkpoint.pauseSeconds},
                      {"write_seconds", checkpoint.writeSeconds}});
}

void Reporter::reportStop(const std::string &path, int64_t step) {
  emit("stopped", {{"path", path}, {"step", step}});
}

void Reporter::syncMetrics() const {
  if (metrics)
    metrics->sync();
}

void Reporter::reportDone() { emit("done", ordered_json::object()); }

void Reporter::emit(std::string_view event, const ordered_json &fields) {
  if (world.rank() != 0)
    return;
  ordered_json line = {{"event", event}};
  line.update(fields);
  // A damaged file can put any bytes into a message.
  environment.events << line.dump(-1, ' ', false, ordered_json::error_handler_t::replace) << '\n'
                     << std::flush;
}

} // namespace graft::runtime
