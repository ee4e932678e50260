#include "graft/Runtime/Plan.h"

#include "Breakdown.h"
#include "Checkpoint/Plan.h"
#include "Flops.h"
#include "IO/Json.h"
#include "Program/ProgramLoader.h"
#include "Traffic.h"

#include <filesystem>

namespace graft::runtime {
namespace {

using namespace planning;

constexpr int64_t kMaxPlannedThreads = 4096;
constexpr int64_t kMaxRows = int64_t{1} << 40;
constexpr int64_t kCurvePoints = 240;

/// Each point is the most of the moments that it stands for.
std::vector<RankNeeds::CurvePoint> sampleCurve(const std::vector<Moment> &moments) {
  const int64_t stride = ceilDiv(std::ssize(moments), kCurvePoints);
  std::vector<RankNeeds::CurvePoint> points;
  for (int64_t first = 0; first < std::ssize(moments); first += stride) {
    const auto some =
        std::span(moments).subspan(first, std::min(stride, std::ssize(moments) - first));
    const Moment &highest = *std::ranges::max_element(some, {}, &Moment::liveBytes);
    points.push_back({highest.function->name, highest.liveBytes});
  }
  return points;
}

std::string opOf(const Instruction *instruction) {
  return instruction != nullptr ? instruction->op : "argument";
}

std::string locationOf(const Instruction *instruction) {
  return instruction != nullptr ? instruction->location : "";
}

RankNeeds::Peak findPeak(const BusiestPhase &phase) {
  const Liveness &liveness = phase.liveness;
  const Moment &moment = liveness.moments[liveness.peak];
  RankNeeds::Peak peak{.function = moment.function->name,
                       .op = opOf(moment.instruction),
                       .location = locationOf(moment.instruction),
                       .microBatchesInFlight = phase.microBatchesInFlight};
  for (const LiveBuffer &buffer : liveness.listLiveAtPeak())
    peak.buffers.push_back({opOf(buffer.writer), locationOf(buffer.writer), buffer.bytes});
  return peak;
}

/// A block has one instruction whose cost grows with the pairs of tokens. The width is that of what
/// the tokens are looked up as.
void addToShape(RankNeeds::Shape &shape, const Program &program, const Function &function) {
  const auto tokens = function.columns.find(Column::Tokens);
  for (const Instruction &instruction : function.instructions) {
    if (instruction.outputs.empty())
      continue;
    const TensorType &type = program.typeOf(instruction.outputs.front());
    if (instruction.cost.flopsPerPair != 0 && type.shape.size() > 1)
      shape.heads = shape.blocks++ == 0 ? type.shape[1] : std::min(shape.heads, type.shape[1]);
    if (tokens != function.columns.end() &&
        std::ranges::count(instruction.inputs, std::optional(tokens->second)) != 0)
      shape.width = std::max(shape.width, type.staticElements());
  }
}

RankNeeds::Shape measureShape(const Program &program) {
  RankNeeds::Shape shape;
  for (const auto &[id, function] : program.functions)
    if (id.kind == FunctionKind::Evaluate)
      addToShape(shape, program, function);
  return shape;
}

/// The largest among the data-parallel ranks of each rank program.
std::vector<int64_t> measureSnapshots(const PlanRequest &request, const Program &first) {
  const Mesh &mesh = first.mesh;
  std::vector<int64_t> largest(mesh.countPrograms());
  if (!request.savesCheckpoints || !first.canTrain())
    return largest;
  const checkpoint::Plan plan = checkpoint::planCheckpoint(first, request.parallelSave);
  for (int64_t rank = 0; rank < mesh.ranks(); ++rank) {
    const MeshPosition position = mesh.positionOf(rank);
    int64_t &bytes = largest[mesh.indexAlong(kProgramAxes, position)];
    bytes = std::max(bytes, plan.countBytesOf(rank));
  }
  return largest;
}

/// `sizes` lacks what only the dry run shows.
RankNeeds measureRank(const PlanRequest &request, const Platform &platform,
                      const std::vector<Program> &programs, const Program &program,
                      RankSizes sizes) {
  const std::unique_ptr<Device> device =
      platform.open({.threads = request.threads, .onlyPlans = true});
  // First, since it checks the instructions that the rest reads.
  sizes.allocations = runDry(program, device->getBackend());
  sizes.overhead = device->getBackend().getOverhead();
  const BusiestPhase phase = findBusiestPhase(program);
  sizes.communicationBytes = phase.communicationBytes;
  Breakdown breakdown = breakDown(request, programs, program, sizes);
  return {.position = program.position,
          .memory = std::move(breakdown.memory),
          .hostMemory = std::move(breakdown.hostMemory),
          .offloadedBytes = sizes.allocations.offloadedBytes,
          .arenaBytes = sizes.allocations.activationBytes,
          .liveBytes = phase.liveBytes,
          .work = {countFlops(program, request.rowTokens), countTraffic(program)},
          .shape = measureShape(program),
          .curve = sampleCurve(phase.liveness.moments),
          .peak = findPeak(phase)};
}

Needs measureRanks(const std::vector<Program> &programs, int64_t textBytes,
                   const PlanRequest &request, const Platform &platform) {
  const std::vector<int64_t> snapshots = measureSnapshots(request, programs.front());
  Needs needs;
  for (size_t index = 0; index < programs.size(); ++index) {
    RankSizes sizes;
    sizes.snapshotBytes = snapshots[index];
    sizes.programTextBytes = textBytes;
    needs.ranks.push_back(measureRank(request, platform, programs, programs[index], sizes));
  }
  needs.trainableParameters = programs.front().countElements(true);
  needs.frozenParameters = programs.front().countElements(false);
  return needs;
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
    request.threads = static_cast<int>(value->asInteger(1, kMaxPlannedThreads));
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

Needs measureNeeds(std::string_view programText, const PlanRequest &request,
                   const Platform &platform) {
  return measureRanks(readRankPrograms(programText, request.program), std::ssize(programText),
                      request, platform);
}

std::string describePlan(const PlanRequest &request, const Platform &platform) {
  const std::vector<Program> programs = loadRankPrograms(request.program);
  const auto textBytes = static_cast<int64_t>(std::filesystem::file_size(request.program));
  return describeNeeds(measureRanks(programs, textBytes, request, platform));
}

} // namespace graft::runtime
