#include "Declarations.h"

#include "Distributed/Groups.h"

#include <set>

namespace graft::runtime {
namespace {

template <typename Choice, size_t Count>
Choice parseChoice(const JsonValue &json,
                   const std::array<std::pair<std::string_view, Choice>, Count> &choices) {
  return json.asChoice<Choice>({choices.begin(), choices.end()});
}

Axis parseAxis(const JsonValue &place, const std::string &name) {
  const std::optional<Axis> axis = symbolizeAxis(name);
  if (!axis)
    place.fail("'", name, "' is not an axis of the mesh");
  return *axis;
}

Cost parseCost(const JsonValue &json) {
  json.allowOnlyKeys(
      {"flops_per_token", "flops_per_pair", "window", "skips_unlabelled", "repeated_share"});
  const auto number = [&](std::string_view key, double most) {
    const std::optional<JsonValue> value = json.find(key);
    return value ? value->asNumber(0, most) : 0;
  };
  constexpr double kMaxFlops = 1e30;
  const std::optional<JsonValue> window = json.find("window");
  const std::optional<JsonValue> skips = json.find("skips_unlabelled");
  return {.flopsPerToken = number("flops_per_token", kMaxFlops),
          .flopsPerPair = number("flops_per_pair", kMaxFlops),
          .window = window ? window->asInteger(0) : 0,
          .skipsUnlabelled = skips && skips->asBool(),
          .repeatedShare = number("repeated_share", 1)};
}

CollectiveStart parseStart(const JsonValue &json, const Program &program) {
  json.allowOnlyKeys({"id", "kind", "axis", "stages"});
  const Mesh &mesh = program.mesh;
  CollectiveStart start;
  start.id = json.at("id").asInteger(0);
  start.kind =
      json.at("kind").asChoice<CollectiveKind>({{"all_gather", CollectiveKind::AllGather},
                                                {"reduce_scatter", CollectiveKind::ReduceScatter},
                                                {"all_reduce", CollectiveKind::AllReduce},
                                                {"all_to_all", CollectiveKind::AllToAll}});
  start.axis = parseAxis(json.at("axis"), json.at("axis").asString());
  start.ranks = ranksAlong(start.axis, mesh, program.position);

  const std::optional<JsonValue> list = json.find("stages");
  if (!list)
    return start;
  std::set<int64_t> stages;
  for (const JsonValue &stage : list->items())
    if (!stages.insert(stage.asInteger(0, mesh[Axis::Pipeline] - 1)).second)
      stage.fail("it is listed twice");
  if (!stages.contains(program.position[Axis::Pipeline]))
    list->fail("this rank's stage is not among them");
  std::erase_if(start.ranks, [&](int64_t rank) {
    return !stages.contains(mesh.positionOf(rank)[Axis::Pipeline]);
  });
  return start;
}

Extent findExtent(const Instruction &instruction, const Program &program) {
  std::optional<Extent> common, context;
  const auto include = [&](BufferId buffer) {
    const TensorType &type = program.typeOf(buffer);
    if (!type.hasTokenDim())
      return;
    if (type.extent.kind == ExtentKind::Context)
      context = type.extent;
    else if (common && *common != type.extent)
      common = common->whole() == type.extent.whole() ? common->whole() : Extent();
    else
      common = type.extent;
  };
  for (const std::optional<BufferId> &input : instruction.inputs)
    if (input)
      include(*input);
  std::ranges::for_each(instruction.outputs, include);
  return context.value_or(common.value_or(Extent()));
}

} // namespace

Mesh parseMesh(const JsonValue &json) {
  json.allowOnlyKeys({"axes", "chunks", "dual_batch"});
  Mesh mesh;
  for (const auto &[name, size] : json.at("axes").members())
    mesh = mesh.with(parseAxis(size, name), size.asInteger(1, kMaxAxisSize));
  if (const std::optional<JsonValue> chunks = json.find("chunks"))
    mesh.chunks = chunks->asInteger(1, kMaxAxisSize);
  if (const std::optional<JsonValue> dualBatch = json.find("dual_batch"))
    mesh.dualBatch = dualBatch->asBool();
  if (const std::string fault = mesh.findFault(); !fault.empty())
    json.fail(fault);
  return mesh;
}

Objective parseObjective(const JsonValue &json) {
  json.allowOnlyKeys({"columns", "normalizer", "metrics"});
  Objective objective{.columns = {},
                      .normalizer = parseChoice(json.at("normalizer"), kNormalizers)};
  for (const JsonValue &name : json.at("columns").items()) {
    const Column column = parseChoice(name, kColumns);
    if (std::ranges::count(objective.columns, column) != 0)
      name.fail("it is listed twice");
    objective.columns.push_back(column);
  }
  for (const JsonValue &entry : json.at("metrics").items()) {
    entry.allowOnlyKeys({"name", "normalizer"});
    Metric metric{entry.at("name").asString(), parseChoice(entry.at("normalizer"), kNormalizers)};
    if (isReservedMetricName(metric.name) ||
        std::ranges::count(objective.metrics, metric.name, &Metric::name) != 0)
      entry.fail("the name '", metric.name, "' is taken");
    if (objective.metrics.size() == kMaxMetrics)
      entry.fail("more than ", kMaxMetrics, " metrics");
    objective.metrics.push_back(std::move(metric));
  }
  return objective;
}

Extent parseExtent(const JsonValue &json, const Mesh &mesh) {
  json.allowOnlyKeys({"name", "shares", "tile", "factor", "max_factor", "site"});
  Extent extent{parseChoice(json.at("name"), kExtentKinds)};
  if (const std::optional<JsonValue> shares = json.find("shares"))
    extent.shares = shares->asInteger(mesh[Axis::Tensor], mesh[Axis::Tensor]);
  if (const std::optional<JsonValue> tile = json.find("tile"))
    extent.tile = tile->asInteger(1, kMaxTokenCapacity);
  if (const std::optional<JsonValue> factor = json.find("factor"))
    extent.factor = factor->asInteger(1, extent.hasFactor() ? kMaxExtentFactor : 1);
  if (extent.kind == ExtentKind::Context &&
      extent != Extent{.kind = ExtentKind::Context, .factor = mesh[Axis::Context]})
    json.fail("the context has the factor cp, and neither shares nor tiles");
  if (extent.kind == ExtentKind::Received) {
    extent.maxFactor = json.at("max_factor").asInteger(extent.factor, kMaxExtentFactor);
    extent.site = json.at("site").asInteger(0, kMaxExtentFactor);
  }
  return extent;
}

void parseDeclarations(const JsonValue &json, const Program &program, Instruction &instruction) {
  instruction.extent = findExtent(instruction, program);
  if (const std::optional<JsonValue> cost = json.find("cost"))
    instruction.cost = parseCost(*cost);

  const auto has = [&](std::string_view key) { return json.find(key).has_value(); };
  if (std::ranges::count_if(std::array{"starts", "ends", "exchanges", "metric", "body"}, has) > 1)
    json.fail("it can have only one of starts, ends, exchanges, metric and body");
  if (const std::optional<JsonValue> start = json.find("starts"))
    instruction.starts = parseStart(*start, program);
  if (const std::optional<JsonValue> id = json.find("ends"))
    instruction.ends = id->asInteger(0);
  if (const std::optional<JsonValue> axis = json.find("exchanges"))
    instruction.exchanges = axis->asChoice<bool>({{"tp", true}});
  if (const std::optional<JsonValue> metric = json.find("metric"))
    instruction.metric = metric->asInteger(0, std::ssize(program.objective.metrics) - 1);
}

} // namespace graft::runtime
