#include "Prober.h"

#include "Meshes.h"

#include "graft/Runtime/Cores.h"
#include "graft/Runtime/Plan.h"
#include "graft/Target/Program.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

namespace graft::planner {
namespace {

class FindShapePass : public mlir::PassWrapper<FindShapePass, mlir::OperationPass<mlir::ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FindShapePass)

  explicit FindShapePass(std::optional<ModelShape> &shape) : shape(&shape) {}

  void runOnOperation() override { *shape = findModelShape(getOperation()); }

private:
  std::optional<ModelShape> *shape;
};

} // namespace

mlir::LogicalResult Prober::runPasses(Compiled &compiled) {
  mlir::MLIRContext *context = source.graph.getContext();
  const mlir::ScopedDiagnosticHandler collector(context, [&](mlir::Diagnostic &diagnostic) {
    compiled.diagnostics.push_back(std::move(diagnostic));
    return mlir::success();
  });
  if (failed(source.options.parseFromString(spellOptions(compiled.candidate))))
    return emitError(mlir::UnknownLoc::get(context), "the pipeline refuses the planner's options");

  TrainPipelineHooks hooks = source.hooks;
  // The last moment before a mesh can be refused.
  hooks.afterAutodiff = [&](mlir::OpPassManager &passes) {
    if (source.hooks.afterAutodiff)
      source.hooks.afterAutodiff(passes);
    if (!shape)
      passes.addPass(std::make_unique<FindShapePass>(shape));
  };
  mlir::PassManager passes(context);
  // Verifying after every pass, and not only at the end, would nearly double the time.
  passes.enableVerifier(false);
  buildTrainPipeline(passes, source.options, hooks);

  // Only those of the choice are to be reported.
  std::optional<StatisticsScope> scope;
  if (areStatisticsWanted())
    scope.emplace(compiled.statistics);
  compiled.module = source.graph.clone();
  llvm::raw_string_ostream program(compiled.program);
  return mlir::success(succeeded(passes.run(*compiled.module)) &&
                       succeeded(mlir::verify(*compiled.module)) &&
                       succeeded(translateToProgram(*compiled.module, program)));
}

/// Adds to the error with which a pass has refused a mesh.
void Prober::suggestMeshes(Compiled &compiled) const {
  const Mesh &mesh = compiled.candidate.parallelism.mesh;
  if (!shape || shape->allows(mesh) || compiled.diagnostics.empty())
    return;
  mlir::Diagnostic &error = compiled.diagnostics.back();
  error << ". The nearest meshes that work:";
  for (const Mesh &nearest : findNearestMeshes(mesh, *shape))
    error << "\n  " << llvm::Twine(describeMeshFlags(nearest));
}

void Prober::emitDiagnostics(Compiled &compiled) {
  for (mlir::Diagnostic &diagnostic : compiled.diagnostics)
    source.graph.getContext()->getDiagEngine().emit(std::move(diagnostic));
}

Prober::Compiled Prober::compile(const Candidate &candidate) {
  Compiled compiled{candidate};
  if (succeeded(runPasses(compiled)))
    return compiled;
  suggestMeshes(compiled);
  emitDiagnostics(compiled);
  throw CompilationFailed();
}

/// As the runtime will decide. They change nothing in what a GPU needs.
int Prober::countThreads(const Mesh &mesh) const {
  const Devices &devices = task.devices;
  if (devices.threads || task.isOnGpus())
    return devices.threads.value_or(1);
  return runtime::getDefaultThreads(runtime::findPlatform(devices.kind).describe().threads,
                                    devices.shareMachine ? static_cast<int>(mesh.ranks()) : 1);
}

const Probe &Prober::probe(const Candidate &candidate) {
  for (const Probe &known : probes)
    if (candidate == known)
      return known;

  Compiled compiled = compile(candidate);
  Probe probe{candidate, {}};
  if (source.measures) {
    probe.threads = countThreads(candidate.parallelism.mesh);
    probe.needs = runtime::measureNeeds(compiled.program,
                                        {.program = "the program",
                                         .device = task.devices.kind,
                                         .threads = probe.threads,
                                         .rows = task.countSequences(),
                                         .rowTokens = task.getMeanSequence(candidate.settings),
                                         .savesCheckpoints = task.job.savesCheckpoints,
                                         .parallelSave = task.job.parallelSave},
                                        runtime::findPlatform(task.devices.kind));
  }
  if (!kept || fits(probe))
    kept = std::move(compiled);
  return probes.emplace_back(std::move(probe));
}

bool Prober::fits(const Probe &probe) const {
  return !task.devices.memoryBytes || probe.needs.getPeakBytes() <= *task.devices.memoryBytes;
}

Plan Prober::finish(Choice choice) {
  Compiled compiled = kept && kept->candidate == choice ? std::move(*kept) : compile(choice);
  kept.reset();
  emitDiagnostics(compiled);
  compiled.statistics.replay();
  return {std::move(choice), std::move(compiled.module), std::move(compiled.program)};
}

} // namespace graft::planner
