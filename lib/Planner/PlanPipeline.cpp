#include "graft/Planner/Pipeline.h"

#include "Options.h"
#include "Planner.h"
#include "Report.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/ToolOutputFile.h"

namespace graft::planner {
namespace {

using mlir::failure;
using mlir::LogicalResult;
using mlir::success;

std::unique_ptr<PlanPipelineOptions> copyOptions(const PlanPipelineOptions &options) {
  auto copy = std::make_unique<PlanPipelineOptions>();
  copy->copyOptionValuesFrom(options);
  return copy;
}

/// All but the data.
Request readRequest(const PlanPipelineOptions &options) {
  return {.job = {.globalBatchSize = options.globalBatchSize,
                  .maxLength = options.maxLength,
                  .microBatchTokens = getIfGiven(options.microBatchTokens),
                  .earlierMicroBatchTokens = getIfGiven(options.earlierMicroBatchTokens),
                  .earlierDualBatch = getIfGiven(options.earlierDualBatch),
                  .savesCheckpoints = options.savesCheckpoints,
                  .parallelSave = options.parallelSave},
          .devices = {.kind = options.device,
                      .count = getIfGiven(options.devices),
                      .memoryBytes = getIfGiven(options.maxMemory),
                      .threads = getIfGiven(options.threads),
                      .shareMachine = options.shareMachine},
          .measure = options.measure};
}

/// Replaces a graph by its planned step.
class PlanPass : public mlir::PassWrapper<PlanPass, mlir::OperationPass<mlir::ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PlanPass)

  explicit PlanPass(const PlanPipelineOptions &given) : options(copyOptions(given)) {}

  /// No dialect can be loaded while a pass runs.
  void getDependentDialects(mlir::DialectRegistry &registry) const override {
    mlir::OpPassManager passes;
    buildTrainPipeline(passes, *options);
    passes.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  using File = std::unique_ptr<llvm::ToolOutputFile>;

  mlir::Location nowhere() { return mlir::UnknownLoc::get(&getContext()); }

  /// An empty path leaves `file` null.
  LogicalResult open(const std::string &path, File &file) {
    std::string error;
    file = path.empty() ? nullptr : mlir::openOutputFile(path, &error);
    return error.empty() ? success() : emitError(nowhere(), error);
  }

  LogicalResult keep(llvm::ToolOutputFile &file) {
    file.os().flush();
    if (const std::error_code error = file.os().error()) {
      file.os().clear_error();
      return emitError(nowhere(), "cannot write " + file.getFilename() + ": " + error.message());
    }
    file.keep();
    return success();
  }

  LogicalResult readData(Job &job) {
    if (options->lengths.empty())
      return success();
    auto data = readSequenceLengths(options->lengths);
    if (!data)
      return emitError(nowhere(), options->lengths + ": " + toString(data.takeError()));
    job.data = std::move(*data);
    return success();
  }

  LogicalResult refuse(const Shortfall &shortfall) {
    mlir::InFlightDiagnostic error = emitError(nowhere());
    error << "nothing fits in max-memory=" << options->maxMemory.getValue()
          << ". The least that would do is " << shortfall.leanest.needs.getPeakBytes() << ", with "
          << llvm::Twine(spellOptions(shortfall.leanest));
    if (shortfall.fittingLength)
      error.attachNote() << "it would fit with sequences of at most " << *shortfall.fittingLength
                         << " tokens";
    return error;
  }

  void remarkOn(const Choice &choice) {
    mlir::InFlightDiagnostic remark = emitRemark(nowhere(), "chose " + spellOptions(choice));
    if (!choice.needs.ranks.empty())
      remark << ", for a peak of " << choice.needs.getPeakBytes() << " bytes a rank";
    if (choice.shortfall)
      remark << ", which is over the budget";
  }

  LogicalResult run(mlir::ModuleOp module) {
    Request request = readRequest(*options);
    File report, program;
    if (failed(readData(request.job)) || failed(open(options->report, report)) ||
        failed(open(options->program, program)))
      return failure();
    if (report)
      request.onSearch = [&](int64_t bytes) { reportSearch(report->os(), bytes); };

    std::optional<Plan> plan = findPlanOverwriting(module, *copyOptions(*options), request, {});
    if (!plan)
      return failure();
    const Choice &choice = plan->choice;
    if (report) {
      reportChoice(report->os(), choice);
      if (failed(keep(*report)))
        return failure();
    }
    if (choice.shortfall && options->mustFit)
      return refuse(*choice.shortfall);
    if (!report)
      remarkOn(choice);

    module->setAttrs((*plan->module)->getAttrDictionary());
    module.getBodyRegion().takeBody(plan->module->getBodyRegion());
    if (!program)
      return success();
    program->os() << plan->program;
    return keep(*program);
  }

  std::shared_ptr<const PlanPipelineOptions> options;
};

} // namespace

void registerPlanPipeline() {
  mlir::PassPipelineRegistration<PlanPipelineOptions>(
      "graft-plan-pipeline",
      "The train pipeline, with the fastest mesh and settings that fit a memory budget",
      [](mlir::OpPassManager &passes, const PlanPipelineOptions &options) {
        passes.addPass(std::make_unique<PlanPass>(options));
      });
}

} // namespace graft::planner
