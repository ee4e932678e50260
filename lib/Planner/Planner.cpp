#include "Planner.h"

#include "MeshSearch.h"
#include "Options.h"
#include "SettingsSearch.h"
#include "Shortfall.h"
#include "StepTime.h"

#include "graft/Runtime/Error.h"

namespace graft::planner {

static Choice choose(Prober &prober, const Request &request) {
  const Task &task = prober.getTask();
  std::vector<RankedMesh> meshes;
  if (task.devices.count)
    meshes = rankMeshes(prober);
  const Parallelism parallelism = meshes.empty() ? task.given : meshes.front().parallelism;

  SettingsSearch search(prober, parallelism);
  const Probe &fastest = search.getFastest();
  if (!prober.fits(fastest) && request.onSearch)
    request.onSearch(fastest.needs.getPeakBytes());
  if (const Probe *best = search.findBest())
    return {*best, describeStep(task, *best), std::move(meshes), std::nullopt};
  return {fastest, describeStep(task, fastest), std::move(meshes),
          findShortfall(prober, parallelism)};
}

std::optional<Plan> findPlanOverwriting(mlir::ModuleOp graph, TrainPipelineOptions &options,
                                        const Request &request, const TrainPipelineHooks &hooks) {
  const bool measures = request.measure || request.devices.memoryBytes || request.devices.count;
  // MLIR is built without exceptions, so none may pass through a caller that is a pass.
  try {
    Prober prober({graph, options, hooks, measures}, readTask(graph, options, request));
    return prober.finish(choose(prober, request));
  } catch (const CompilationFailed &) {
    return std::nullopt;
  } catch (const std::exception &) {
    mlir::emitError(mlir::UnknownLoc::get(graph.getContext()),
                    runtime::describeFailure(std::current_exception()).cause);
    return std::nullopt;
  }
}

std::optional<Plan> findPlan(mlir::ModuleOp graph, const TrainPipelineOptions &options,
                             const Request &request, const TrainPipelineHooks &hooks) {
  TrainPipelineOptions copy;
  copy.copyOptionValuesFrom(options);
  return findPlanOverwriting(graph, copy, request, hooks);
}

} // namespace graft::planner
