#include "graft/Runtime/Plan.h"

#include "Breakdown.h"
#include "Checkpoint/Plan.h"
#include "Flops.h"
#include "IO/Json.h"
#include "Traffic.h"

#include <nlohmann/json.hpp>

namespace graft::runtime {
namespace {

using namespace planning;
using nlohmann::ordered_json;

constexpr int64_t kMaxThreads = 4096;
constexpr int64_t kMaxRows = int64_t{1} << 40;
constexpr int64_t kCurvePoints = 240;

ordered_json toJson(const Parts &parts) {
  ordered_json object = ordered_json::object();
  for (const auto &[name, bytes] : parts)
    object[name] = bytes;
  return object;
}

/// Each point is the most of the moments that it stands for.
ordered_json describeCurve(const std::vector<Moment> &moments) {
  const int64_t stride = ceilDiv(std::ssize(moments), kCurvePoints);
  ordered_json points = ordered_json::array();
  for (int64_t first = 0; first < std::ssize(moments); first += stride) {
    const auto some =
        std::span(moments).subspan(first, std::min(stride, std::ssize(moments) - first));
    const Moment &highest = *std::ranges::max_element(some, {}, &Moment::liveBytes);
    points.push_back({{"function", highest.function->name}, {"bytes", highest.liveBytes}});
  }
  return points;
}

ordered_json describeInstruction(const Instruction *instruction) {
  if (instruction == nullptr)
    return {{"op", "argument"}, {"location", ""}};
  return {{"op", instruction->op}, {"location", instruction->location}};
}

ordered_json describePeak(const BusiestPhase &phase) {
  const Liveness &liveness = phase.liveness;
  const Moment &moment = liveness.moments[liveness.peak];
  ordered_json peak = describeInstruction(moment.instruction);
  peak["function"] = moment.function->name;
  peak["micro_batches_in_flight"] = phase.microBatchesInFlight;
  peak["buffers"] = ordered_json::array();
  for (const LiveBuffer &buffer : liveness.listLiveAtPeak())
    peak["buffers"].emplace_back(describeInstruction(buffer.writer))["bytes"] = buffer.bytes;
  return peak;
}

ordered_json describeTraffic(const Program &program) {
  ordered_json axes = ordered_json::object();
  for (const auto &[axis, traffic] : countTraffic(program))
    axes[axis] = {{"per_token", traffic.perToken},
                  {"per_micro_batch", traffic.perMicroBatch},
                  {"per_step", traffic.perStep}};
  return axes;
}

/// What limits a mesh, and what sizes its messages.
ordered_json describeShape(const Program &program) {
  int64_t blocks = 0;
  int64_t heads = 0;
  int64_t width = 0;
  for (const auto &[id, function] : program.functions)
    for (const Instruction &instruction : function.instructions) {
      if (id.kind == FunctionKind::Evaluate && instruction.op == "embedding")
        width = program.typeOf(instruction.outputs.front()).staticElements();
      if (id.kind == FunctionKind::Evaluate && instruction.op == "attention") {
        const int64_t own = program.typeOf(instruction.outputs.front()).shape[1];
        heads = blocks++ == 0 ? own : std::min(heads, own);
      }
    }
  return {{"blocks", blocks}, {"heads", heads}, {"width", width}};
}

/// The largest among the data-parallel ranks of each rank program.
std::vector<int64_t> measureSnapshots(const PlanRequest &request, const Program &first) {
  const Mesh &mesh = first.mesh;
  std::vector<int64_t> largest(mesh.pp * mesh.tp);
  if (!request.savesCheckpoints || !first.canTrain())
    return largest;
  const checkpoint::Plan plan = checkpoint::planCheckpoint(first, request.parallelSave);
  for (int64_t rank = 0; rank < mesh.ranks(); ++rank) {
    const MeshPosition position = mesh.positionOf(rank);
    int64_t &bytes = largest[position.pp * mesh.tp + position.tp];
    bytes = std::max(bytes, plan.countBytesOf(rank));
  }
  return largest;
}

ordered_json describeRank(const PlanRequest &request, const Platform &platform,
                          const std::vector<Program> &programs, const Program &program,
                          int64_t snapshotBytes) {
  const std::unique_ptr<Device> device =
      platform.open({.threads = request.threads, .onlyPlans = true});
  // First, since it checks the instructions that the rest reads.
  const Allocations allocations = runDry(program, device->getBackend());
  const BusiestPhase phase = findBusiestPhase(program);
  const Breakdown breakdown = breakDown(request, programs, program,
                                        {.allocations = allocations,
                                         .overhead = device->getBackend().getOverhead(),
                                         .communicationBytes = phase.communicationBytes,
                                         .snapshotBytes = snapshotBytes});
  const Flops flops = countFlops(program, request.rowTokens);
  return {{"stage", program.position.pp},
          {"tp_index", program.position.tp},
          {"memory", toJson(breakdown.memory)},
          {"host_memory", toJson(breakdown.hostMemory)},
          {"offloaded_bytes", allocations.offloadedBytes},
          {"arena_bytes", allocations.activationBytes},
          {"live_bytes", phase.liveBytes},
          {"flops_per_token",
           {{"forward", flops.forward}, {"backward", flops.backward}, {"loss", flops.loss}}},
          {"bytes_sent", describeTraffic(program)},
          {"shape", describeShape(program)},
          {"curve", describeCurve(phase.liveness.moments)},
          {"peak", describePeak(phase)}};
}

} // namespace

PlanRequest loadPlanRequest(const std::string &path) {
  const JsonValue json = JsonValue::parseFile(path);
  json.allowOnlyKeys(
      {"program", "device", "threads", "rows", "row_tokens", "saves_checkpoints", "parallel_save"});
  PlanRequest request{.program = json.at("program").asString()};
  if (const auto value = json.find("device"))
    request.device = value->asChoice<std::string_view>({{"cpu", "cpu"}, {"cuda", "cuda"}});
  if (const auto value = json.find("threads"))
    request.threads = static_cast<int>(value->asInteger(1, kMaxThreads));
  if (const auto value = json.find("rows"))
    request.rows = value->asInteger(0, kMaxRows);
  if (const auto value = json.find("row_tokens"))
    request.rowTokens = value->asInteger(1, kMaxTokenCapacity);
  if (const auto value = json.find("saves_checkpoints"))
    request.savesCheckpoints = value->asBool();
  if (const auto value = json.find("parallel_save"))
    request.parallelSave = value->asBool();
  return request;
}

std::string describePlan(const PlanRequest &request, const Platform &platform) {
  const std::vector<Program> programs = loadRankPrograms(request.program);
  const std::vector<int64_t> snapshots = measureSnapshots(request, programs.front());
  ordered_json ranks = ordered_json::array();
  for (size_t index = 0; index < programs.size(); ++index)
    ranks.push_back(describeRank(request, platform, programs, programs[index], snapshots[index]));
  const ordered_json plan = {{"trainable_parameters", programs.front().countElements(true)},
                             {"frozen_parameters", programs.front().countElements(false)},
                             {"ranks", std::move(ranks)}};
  return plan.dump(-1, ' ', false, ordered_json::error_handler_t::replace);
}

} // namespace graft::runtime
