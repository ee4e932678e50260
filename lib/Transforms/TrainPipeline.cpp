#include "graft/Transforms/Passes.h"

#include "Utils/StepModule.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace graft {

namespace {
#define GEN_PASS_REGISTRATION
#include "graft/Transforms/Passes.h.inc"

/// Stands for a pipeline whose options contradict each other, since building one cannot fail.
struct RefusalPass : PassWrapper<RefusalPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RefusalPass)

  explicit RefusalPass(std::string reason) : reason(std::move(reason)) {}

  void runOnOperation() override {
    emitModuleError(getOperation()) << reason;
    signalPassFailure();
  }

  std::string reason;
};

} // namespace

/// Those that ask for something of the passes after autodiff.
static SmallVector<StringRef> findLateOptions(const TrainPipelineOptions &options) {
  SmallVector<StringRef> flags;
  auto addIfChanged = [&](const auto &...option) {
    const auto add = [&](const auto &it) {
      if (it.getValue() != it.getDefault().getValue())
        flags.push_back(it.ArgStr);
    };
    (add(option), ...);
  };
  addIfChanged(options.tp, options.pp, options.ppChunks, options.dp, options.zero,
               options.dpShardSize, options.dualBatch, options.recompute, options.rebuildAllInputs,
               options.feedForwardTile, options.offloadActivations, options.offloadWeights,
               options.weightDecay, options.maxGradNorm);
  return flags;
}

static void addCleanup(OpPassManager &passes) {
  // Functions have one block, so there is no control flow to simplify.
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  passes.addPass(createCanonicalizerPass(config));
  passes.addPass(createCSEPass());
}

static void addHook(OpPassManager &passes, const TrainPipelineHooks::Hook &hook) {
  if (hook)
    hook(passes);
}

/// Takes each rank's finished step to its memory plan.
static void addRankPasses(OpPassManager &passes, const TrainPipelineOptions &options,
                          const TrainPipelineHooks &hooks) {
  // After recomputation, which would otherwise repeat a matmul only for the sum that it carries.
  passes.addPass(createFuseAdditionsPass());
  if (options.fuseProducts)
    passes.addPass(createFuseProductsPass());
  // Function by function, so that all threads work, each on what fits its cache.
  OpPassManager &ranks = options.tp == 1 && options.pp == 1 ? passes : passes.nest<ModuleOp>();
  addCleanup(ranks.nest<func::FuncOp>());
  addHook(passes, hooks.beforeScheduling);
  if (options.overlap && (options.tp > 1 || options.pp > 1 || options.dp > 1))
    passes.addPass(createSchedulePass(options.forSchedulePass()));
  if (options.feedForwardTile != 0)
    passes.addPass(createTileFeedForwardPass(options.forTileFeedForwardPass()));
  if (options.train && options.fuseProducts)
    passes.addPass(createFuseAccumulationPass());
  if (options.offloadActivations || options.offloadWeights)
    passes.addPass(createOffloadPass(options.forOffloadPass()));
  passes.addPass(createPlanMemoryPass(options.forPlanMemoryPass()));
}

void buildTrainPipeline(OpPassManager &passes, const TrainPipelineOptions &options,
                        const TrainPipelineHooks &hooks) {
  if (auto late = findLateOptions(options); options.stopAfterAutodiff && !late.empty()) {
    passes.addPass(std::make_unique<RefusalPass>(
        "stop-after-autodiff ends the pipeline before the passes that would use " +
        llvm::join(late, " and ") + "; leave it out, or run those passes on its result"));
    return;
  }
  passes.addPass(createRaisePass());
  addCleanup(passes);
  passes.addPass(createReportPrimitivesPass());
  addHook(passes, hooks.afterRaising);

  if (options.vocabulary != 0)
    passes.addPass(createResizeVocabularyPass(options.forResizeVocabularyPass()));
  if (options.lora)
    passes.addPass(createLoraPass(options.forLoraPass()));
  if (!options.trainableTokens.empty())
    passes.addPass(createTrainTokensPass(options.forTrainTokensPass()));
  if (options.quant != "none" || !options.quantPattern.empty())
    passes.addPass(createQuantizePass(options.forQuantizePass()));
  addHook(passes, hooks.afterAdapters);
  if (options.disableDropout)
    passes.addPass(createDisableDropoutPass());
  // Before autodiff, so that logits are never saved.
  if (options.fuseLoss)
    passes.addPass(createFuseLinearCrossEntropyPass(options.forFuseLinearCrossEntropyPass()));
  passes.addPass(createAddEvaluatePass({.only = !options.train}));
  // After @evaluate is copied, so that the held-out loss stays the plain cross-entropy.
  if (options.train && (options.labelSmoothing != 0 || options.zLoss != 0))
    passes.addPass(createRegularizeLossPass(options.forRegularizeLossPass()));
  passes.addPass(createPrecisionPass(options.forPrecisionPass()));
  if (options.roundAttention && options.dtype == "bfloat16")
    passes.addPass(createRoundAttentionPass());
  addCleanup(passes);

  if (options.pruneTokens && !options.stopAfterAutodiff)
    passes.addPass(createPruneTokensPass());

  // On whole tensors, so that collectives need no derivatives.
  if (options.train)
    passes.addPass(createAutodiffPass());
  addHook(passes, hooks.afterAutodiff);
  if (options.stopAfterAutodiff)
    return;
  if (options.tp != 1) {
    passes.addPass(createPartitionPass(options.forPartitionPass()));
    passes.addPass(createSplitAdaptersPass());
  }
  // After partitioning, so that a block's gathers are repeated instead of saved.
  if (options.train && options.recompute) {
    RecomputePassOptions recompute = options.forRecomputePass();
    recompute.lastFeedForward = options.feedForwardTile != 0;
    passes.addPass(createRecomputePass(recompute));
  }
  if (options.train && (options.rebuildInputs || options.rebuildAllInputs))
    passes.addPass(createRebuildInputsPass(options.forRebuildInputsPass()));
  if (options.pp != 1 || options.ppChunks != 1)
    passes.addPass(createPipelinePass(options.forPipelinePass()));
  passes.addPass(createLocalizePass());

  // Before ZeRO, which then gathers the narrow copies.
  if (options.train)
    passes.addPass(createHoistCastsPass());
  passes.addPass(createZeroPass(options.forZeroPass()));
  if (options.train)
    passes.addPass(createAdamWPass(options.forAdamWPass()));

  addRankPasses(passes, options, hooks);
}

void registerPasses() {
  registerGraftPasses();
  PassPipelineRegistration<TrainPipelineOptions>(
      "graft-train-pipeline", "Takes an exported graph to a planned training step",
      [](OpPassManager &passes, const TrainPipelineOptions &options) {
        buildTrainPipeline(passes, options);
      });
}

} // namespace graft
