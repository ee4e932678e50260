#include "Report.h"

#include "Meshes.h"

#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace graft::planner {

namespace json = llvm::json;

// Not static, since LLVM's templates find it by its argument.
bool fromJSON(const json::Value &value, SequenceLengths &lengths, json::Path path) {
  json::ObjectMapper fields(value, path);
  std::map<std::string, int64_t> counts;
  if (!fields || !fields.map("name", lengths.name) || !fields.map("counts", counts) ||
      !fields.mapOptional("least_useful_length", lengths.leastUsefulLength))
    return false;
  for (const auto &[key, count] : counts) {
    int64_t length = 0;
    if (llvm::StringRef(key).getAsInteger(10, length)) {
      path.field("counts").report("expected lengths as keys");
      return false;
    }
    lengths.counts[length] = count;
  }
  return true;
}

llvm::Expected<std::vector<SequenceLengths>> readSequenceLengths(llvm::StringRef path) {
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return llvm::errorCodeToError(file.getError());
  return json::parse<std::vector<SequenceLengths>>((*file)->getBuffer());
}

static json::Object describeParallelism(const Parallelism &parallelism) {
  json::Object object{{"zero", parallelism.zero}, {"ep", parallelism.mesh[Axis::Expert]}};
  for (const Axis axis : kSearchedAxes)
    object[stringifyAxis(axis)] = parallelism.mesh[axis];
  return object;
}

static llvm::StringRef nameOffload(Offload offload) {
  if (offload.activations)
    return offload.weights ? "all" : "activations";
  return offload.weights ? "weights" : "none";
}

static json::Object describeSettings(const Settings &settings) {
  return json::Object{{"micro_batch_tokens", settings.microBatchTokens},
                      {"dual_batch", settings.dualBatch},
                      {"loss_chunk", settings.lossChunk},
                      {"rebuild_all_inputs", settings.rebuildAllInputs},
                      {"recompute_share", settings.recomputeShare},
                      {"feed_forward_tile", settings.feedForwardTile},
                      {"offload", nameOffload(settings.offload)}};
}

static json::Object describeWork(const runtime::Work &work, const Step &step) {
  json::Object sent;
  for (const auto &[axis, traffic] : work.traffic)
    sent[axis] = step.bytesOf(traffic);
  return json::Object{{"flops", work.flops.total() * step.tokens}, {"bytes_sent", std::move(sent)}};
}

static void writeNeeds(json::OStream &out, const Choice &choice) {
  out.attribute("threads", choice.threads);
  out.attributeBegin("needs");
  out.rawValue(runtime::describeNeeds(choice.needs));
  out.attributeEnd();
  out.attributeArray("work", [&] {
    for (const runtime::RankNeeds &rank : choice.needs.ranks)
      out.value(describeWork(rank.work, choice.step));
  });
}

static json::Object describeShortfall(const Shortfall &shortfall) {
  json::Object memory;
  for (const auto &[part, bytes] : shortfall.leanest.needs.getLargest().memory.parts)
    memory[part] = bytes;
  return json::Object{{"settings", describeSettings(shortfall.leanest.settings)},
                      {"memory", std::move(memory)},
                      {"unconstrained_settings", describeSettings(shortfall.unconstrained)},
                      {"fitting_length", shortfall.fittingLength}};
}

void reportSearch(llvm::raw_ostream &output, int64_t fastestBytes) {
  output << json::Value(json::Object{{"event", "search"}, {"fastest_bytes", fastestBytes}}) << '\n';
  output.flush();
}

void reportChoice(llvm::raw_ostream &output, const Choice &choice) {
  json::OStream out(output);
  out.object([&] {
    out.attribute("event", "choice");
    out.attribute("mesh", describeParallelism(choice.parallelism));
    out.attribute("settings", describeSettings(choice.settings));
    out.attribute("step", json::Object{{"tokens", choice.step.tokens},
                                       {"micro_batches", choice.step.microBatches},
                                       {"pipeline_bubble", choice.step.pipelineBubble}});
    out.attributeArray("meshes", [&] {
      for (const RankedMesh &ranked : choice.meshes)
        out.value(json::Object{{"mesh", describeParallelism(ranked.parallelism)},
                               {"step_seconds", ranked.stepSeconds},
                               {"peak_memory_bytes", ranked.peakBytes}});
    });
    if (!choice.needs.ranks.empty())
      writeNeeds(out, choice);
    if (choice.shortfall)
      out.attribute("shortfall", describeShortfall(*choice.shortfall));
  });
  output << '\n';
  output.flush();
}

} // namespace graft::planner
