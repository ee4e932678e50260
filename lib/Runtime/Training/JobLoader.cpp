#include "IO/Json.h"

#include "graft/Runtime/Job.h"

namespace graft::runtime {
namespace {

constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxThreads = 4096;

std::string parsePath(const JsonValue &json) {
  std::string path = json.asString();
  if (path.empty())
    json.fail("the path is empty");
  return path;
}

std::optional<std::string> findPath(const JsonValue &json, std::string_view key) {
  const std::optional<JsonValue> value = json.find(key);
  return value ? std::optional(parsePath(*value)) : std::nullopt;
}

TrainingOptions parseTrainingOptions(const JsonValue &json) {
  TrainingOptions options;
  if (const auto value = json.find("global_batch_size"))
    options.globalBatchSize = value->asInteger(1, kMaxCount);
  if (const auto value = json.find("num_train_epochs"))
    options.epochs = value->asNumber(0, kMaxCount);
  if (const auto value = json.find("max_steps"))
    options.maxSteps = value->asInteger(0, kMaxCount);
  if (const auto value = json.find("learning_rate"))
    options.schedule.peakRate = value->asNumber(0, std::numeric_limits<float>::max());
  if (const auto value = json.find("lr_scheduler_type"))
    options.schedule.decay = value->asChoice<Decay>(
        {{"constant", Decay::Constant}, {"linear", Decay::Linear}, {"cosine", Decay::Cosine}});
  if (const auto value = json.find("warmup_steps"))
    options.schedule.warmupSteps = value->asInteger(0, kMaxCount);
  if (const auto value = json.find("shuffle"))
    options.shuffle = value->asBool();
  if (const auto value = json.find("seed"))
    options.seed = value->asInteger(0);
  if (options.epochs == 0 && options.maxSteps == 0)
    json.fail("num_train_epochs or max_steps must be positive");
  return options;
}

CheckpointOptions parseCheckpointOptions(const JsonValue &json) {
  json.allowOnlyKeys({"folder", "save_steps", "save_seconds", "keep_timed", "save_total_limit",
                      "parallel", "files", "resume", "overwrite", "stop_file", "settings"});
  CheckpointOptions options;
  options.folder = parsePath(json.at("folder"));
  options.files = findPath(json, "files");
  options.resume = findPath(json, "resume");
  options.stopFile = findPath(json, "stop_file");
  if (const auto value = json.find("save_steps"))
    options.saveSteps = value->asInteger(0, kMaxCount);
  if (const auto value = json.find("save_seconds"))
    options.saveSeconds = value->asNumber(0, std::numeric_limits<double>::max());
  if (const auto value = json.find("keep_timed"))
    options.keepTimed = value->asBool();
  if (const auto value = json.find("save_total_limit"))
    options.totalLimit = value->asInteger(0, kMaxCount);
  if (const auto value = json.find("parallel"))
    options.parallel = value->asBool();
  if (const auto value = json.find("overwrite"))
    options.overwrite = value->asBool();
  if (const auto settings = json.find("settings"))
    for (const auto &[name, value] : settings->members())
      options.settings[name] = value.asString();
  return options;
}

} // namespace

Job loadJob(const std::string &path) {
  const JsonValue json = JsonValue::parseFile(path);
  if (json.find("format") && json.find("version"))
    json.fail("this is a program, not a job that names one; `graft compile --job-dir` writes both");
  json.allowOnlyKeys({"program",
                      "model",
                      "adapter",
                      "passed_on",
                      "train_rows",
                      "eval_rows",
                      "eval_steps",
                      "metrics",
                      "output",
                      "global_batch_size",
                      "num_train_epochs",
                      "max_steps",
                      "learning_rate",
                      "lr_scheduler_type",
                      "warmup_steps",
                      "shuffle",
                      "seed",
                      "device",
                      "threads",
                      "timeout_seconds",
                      "dump",
                      "dump_frozen",
                      "offload_folder",
                      "overlap",
                      "cuda_graphs",
                      "profile",
                      "checkpoints"});
  Job job;
  job.program = parsePath(json.at("program"));
  job.model = parsePath(json.at("model"));
  job.adapter = findPath(json, "adapter");
  if (const auto keys = json.find("passed_on"))
    for (const JsonValue &key : keys->items())
      job.passedOn.insert(key.asString());
  job.trainRows = findPath(json, "train_rows");
  job.evalRows = findPath(json, "eval_rows");
  job.metrics = findPath(json, "metrics");
  job.output = findPath(json, "output");
  job.dump = findPath(json, "dump");
  if (const auto value = json.find("dump_frozen"))
    job.dumpFrozen = value->asBool();
  job.offloadFolder = findPath(json, "offload_folder");
  if (const auto value = json.find("overlap"))
    job.overlap = value->asBool();
  if (const auto value = json.find("cuda_graphs"))
    job.cudaGraphs = value->asBool();
  if (const auto value = json.find("profile")) {
    if (!job.trainRows)
      value->fail("only a job with train_rows has steps to profile");
    job.profile = parsePath(*value);
  }
  job.training = parseTrainingOptions(json);
  if (const auto value = json.find("checkpoints")) {
    if (!job.trainRows)
      value->fail("only a job with train_rows has checkpoints");
    job.checkpoints = parseCheckpointOptions(*value);
  }
  if (const auto value = json.find("eval_steps"))
    job.evalSteps = value->asInteger(0, kMaxCount);
  if (const auto value = json.find("device"))
    job.device =
        value->asChoice<std::string_view>({{"auto", "auto"}, {"cpu", "cpu"}, {"cuda", "cuda"}});
  if (const auto value = json.find("threads"))
    job.threads = static_cast<int>(value->asInteger(0, kMaxThreads));
  if (const auto value = json.find("timeout_seconds"))
    job.timeoutSeconds = value->asNumber(1, kMaxCount);
  if (!job.trainRows && !job.evalRows && !job.output && !job.dump)
    json.fail("nothing to do: give train_rows or eval_rows");
  return job;
}

} // namespace graft::runtime
