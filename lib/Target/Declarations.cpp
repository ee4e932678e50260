#include "Declarations.h"

#include "graft/Dialect/Ranks.h"

#include <deque>

using namespace mlir;
using namespace graft;
using func::FuncOp;

Json graft::describeMesh(const Mesh &mesh) {
  // An object does not own its keys.
  std::deque<std::string> names;
  JsonObject axes;
  for (const auto &[axis, size] : mesh.listAxes())
    axes.add(names.emplace_back(stringifyAxis(axis)), size);
  return JsonObject{
      {"axes", axes.inOneLine()}, {"chunks", mesh.chunks}, {"dual_batch", mesh.dualBatch}}
      .inOneLine();
}

Json graft::describeExtent(const Extent &extent) {
  JsonObject object{{"name", StringRef(nameOf(extent.kind))}};
  if (extent.isShare())
    object.add("shares", extent.shares);
  if (extent.tile != 0)
    object.add("tile", extent.tile);
  if (extent.factor != 1)
    object.add("factor", extent.factor);
  if (extent.kind == ExtentKind::Received) {
    object.add("max_factor", extent.maxFactor);
    object.add("site", extent.site);
  }
  return object.inOneLine();
}

std::optional<Objective> graft::collectObjective(ModuleOp module) {
  Objective objective = getObjective(module);
  std::vector<Metric> &metrics = objective.metrics;
  WalkResult walk = module.walk([&](MetricOp op) -> WalkResult {
    const Metric metric{op.getName().str(), op.getNormalizer()};
    auto known = std::ranges::find(metrics, metric.name, &Metric::name);
    if (known != metrics.end())
      return *known == metric ? success()
                              : op.emitOpError() << "has another normalizer than its namesake";
    metrics.push_back(metric);
    if (metrics.size() > kMaxMetrics)
      return op.emitOpError() << "is one more than the " << kMaxMetrics << " that a step can have";
    return success();
  });
  return walk.wasInterrupted() ? std::nullopt : std::optional(objective);
}

Json graft::describeObjective(const Objective &objective) {
  JsonList columns, metrics;
  for (Column column : objective.columns)
    columns.add(StringRef(nameOf(column)));
  for (const Metric &metric : objective.metrics)
    metrics.add(JsonObject{{"name", StringRef(metric.name)},
                           {"normalizer", StringRef(nameOf(metric.normalizer))}}
                    .inOneLine());
  return JsonObject{{"columns", columns.inOneLine()},
                    {"metrics", metrics.inOneLine()},
                    {"normalizer", StringRef(nameOf(objective.normalizer))}}
      .inLines();
}

static bool isIn(StringRef function, Operation *op) {
  return parseVirtualStageName(op->getParentOfType<FuncOp>().getName()).function == function;
}

CostWriter::CostWriter(ModuleOp rank) {
  rank.walk([&](WeightMatmulOpInterface matmul) {
    if (!matmul.transposesWeights() && isIn(kForward, matmul))
      untransposedLayers.insert(matmul.getLoc());
  });
}

/// A gradient multiplies by a weight the other way round than the forward pass did, and a mixer's
/// gradient has no derivative of its own.
bool CostWriter::repeatsForward(Operation *op) const {
  if (!isIn(kBackward, op))
    return false;
  if (auto matmul = dyn_cast<WeightMatmulOpInterface>(op))
    return matmul.transposesWeights() && !untransposedLayers.contains(op->getLoc());
  return isa<TokenMixerOpInterface>(op) && isa<DifferentiableOpInterface>(op);
}

std::optional<Json> CostWriter::describe(Operation *op) const {
  if (!isa<CostOpInterface>(op))
    return std::nullopt;
  const Cost cost = getCost(op);
  JsonObject object;
  for (auto [key, value] :
       {std::pair("flops_per_token", cost.flopsPerToken),
        std::pair("flops_per_pair", cost.flopsPerPair),
        std::pair("repeated_share", repeatsForward(op) ? 1 : cost.repeatedShare)})
    if (value != 0)
      object.add(key, value);
  if (cost.window != 0)
    object.add("window", cost.window);
  if (cost.skipsUnlabelled)
    object.add("skips_unlabelled", true);
  return object.inOneLine();
}
