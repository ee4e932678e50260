#include "Identity.h"

#include "Checksums.h"
#include "IO/File.h"
#include "graft/Runtime/Error.h"
#include "graft/Runtime/Safetensors.h"

#include <set>

namespace graft::runtime::checkpoint {
namespace {

constexpr int64_t kSampleBytes = 4096;

std::string fingerprintModel(const std::string &folder) {
  RunningChecksum checksum;
  for (const auto &[name, tensor] : openModelFolder(folder)) {
    const std::string description = name + " " + tensor.dtype + formatShape(tensor.shape);
    checksum.add(std::as_bytes(std::span(description)));
    std::vector<std::byte> sample(std::min(kSampleBytes, tensor.sizeBytes));
    const int64_t lastStart = tensor.sizeBytes - std::ssize(sample);
    for (const int64_t start : {int64_t{0}, lastStart / 2, lastStart}) {
      tensor.readBytes(start, sample);
      checksum.add(sample);
    }
  }
  return toHex(checksum.take());
}

std::string describeRounding(const std::optional<int64_t> &seed) {
  return seed ? ", rounded with the seed " + std::to_string(*seed) : "";
}

std::string describeQuantization(const Program &program) {
  std::set<std::string> formats;
  for (const WholeParameter &whole : program.wholeParameters)
    if (const TensorType &type = whole.type; !isFloat(type.element))
      formats.insert(std::string(nameOf(type.element)) + " in blocks of " +
                     std::to_string(type.block) + (type.nested != 0 ? ", double" : "") +
                     describeRounding(whole.common().roundingSeed));
  std::string description;
  for (const std::string &format : formats)
    description.append(description.empty() ? "" : "; ").append(format);
  return description.empty() ? "none" : description;
}

template <typename... Parts>
[[noreturn]] void refuse(const Path &checkpoint, const Parts &...parts) {
  throw InputError("cannot resume from ", checkpoint.string(), ": ", parts...);
}

void checkParameters(const Path &checkpoint, const Manifest &manifest, const Program &program) {
  std::map<std::string, const StoredParameter *> stored;
  for (const StoredParameter &parameter : manifest.parameters)
    stored.emplace(parameter.name, &parameter);
  for (const WholeParameter &whole : program.wholeParameters) {
    const Parameter &parameter = whole.common();
    if (!parameter.trainable)
      continue;
    const auto found = stored.extract(parameter.name);
    if (!found)
      refuse(checkpoint, "this run trains ", parameter.name, ", which that one did not");
    if (found.mapped()->shape != whole.type.shape ||
        found.mapped()->layout.transposed != parameter.transposed)
      refuse(checkpoint, "its ", parameter.name, " has the shape ",
             formatShape(found.mapped()->shape), ", but this run's has ",
             formatShape(whole.type.shape));
  }
  if (!stored.empty())
    refuse(checkpoint, "it trained ", stored.begin()->first, ", which this run does not");
}

} // namespace

Identity identify(const Job &job, const Program &program) {
  RunningChecksum data;
  if (job.trainRows)
    InputFile(*job.trainRows).forEachChunk([&](auto bytes) { data.add(bytes); });
  return {fingerprintModel(job.model), describeQuantization(program), toHex(data.take()),
          job.checkpoints.value_or(CheckpointOptions{}).settings};
}

void checkResumable(const Path &checkpoint, const Manifest &manifest, const Job &job,
                    const Program &program, const Identity &identity, int64_t totalSteps) {
  if (manifest.identity.model != identity.model)
    refuse(checkpoint, "it was trained on another base model than ", job.model);
  if (manifest.identity.data != identity.data)
    refuse(checkpoint, "it was trained on other data, or on data that was tokenized differently");
  const auto requireSame = [&](std::string_view name, const auto &before, const auto &now) {
    if (before != now)
      refuse(checkpoint, std::boolalpha, "its ", name, " is ", before, ", but this run's is ", now);
  };
  requireSame("quantization", manifest.identity.quantization, identity.quantization);
  checkParameters(checkpoint, manifest, program);
  // A setting that only one side knows came with another version of Graft.
  for (const auto &[name, before] : manifest.identity.settings)
    if (const auto now = identity.settings.find(name); now != identity.settings.end())
      requireSame(name, before, now->second);
  // These decide which rows come next.
  requireSame("global_batch_size", manifest.training.globalBatchSize, job.training.globalBatchSize);
  requireSame("shuffle", manifest.training.shuffle, job.training.shuffle);
  requireSame("seed", manifest.training.seed, job.training.seed);
  if (manifest.progress.steps > totalSteps)
    refuse(checkpoint, "it is at step ", manifest.progress.steps, ", but this run has only ",
           totalSteps);
}

} // namespace graft::runtime::checkpoint
