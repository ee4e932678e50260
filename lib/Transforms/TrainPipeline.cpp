#include "graft/Transforms/Passes.h"

#include "Utils/StepModule.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/StringExtras.h"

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

static void addCleanup(OpPassManager &passes) {
  // Functions have one block, so there is no control flow to simplify.
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // The driver revisits what a rewrite touches, so a second sweep would only find nothing to do.
  config.setMaxIterations(1);
  passes.addPass(createCanonicalizerPass(config));
  passes.addPass(createCSEPass());
}

static void addHook(OpPassManager &passes, const TrainPipelineHooks::Hook &hook,
                    const TrainPipelineOptions::Option<std::string> &named) {
  if (hook)
    hook(passes);
  std::string diagnostic;
  llvm::raw_string_ostream stream(diagnostic);
  // A trial, because the parser keeps a pass whose options it has refused.
  OpPassManager trial(ModuleOp::getOperationName());
  if (named.empty() || (succeeded(parsePassPipeline(named, trial, stream)) &&
                        succeeded(parsePassPipeline(named, passes, stream))))
    return;
  // The parser may put its own name before the cause, and quote the text below.
  StringRef cause = StringRef(diagnostic).split('\n').first;
  if (cause.contains("error: "))
    cause = cause.split("error: ").second;
  passes.addPass(std::make_unique<RefusalPass>(("in " + named.ArgStr + ", " + cause).str()));
}

/// Takes each rank's finished step to its memory plan.
static void addRankPasses(OpPassManager &passes, const TrainPipelineOptions &options,
                          const TrainPipelineHooks &hooks) {
  // After recomputation, which would otherwise repeat a matmul only for the sum that it carries.
  passes.addPass(createFuseAdditionsPass());
  if (options.fuseProducts)
    passes.addPass(createFuseProductsPass());
  // Function by function, so that all threads work, each on what fits its cache.
  const bool hasRankModules = options.tp != 1 || options.cp != 1 || options.pp != 1;
  OpPassManager &ranks = hasRankModules ? passes.nest<ModuleOp>() : passes;
  addCleanup(ranks.nest<func::FuncOp>());
  addHook(passes, hooks.beforeScheduling, options.beforeScheduling);
  if (options.overlap && (hasRankModules || options.dp > 1))
    passes.addPass(createSchedulePass(options.forSchedulePass()));
  if (options.feedForwardTile != 0)
    passes.addPass(createTileFeedForwardPass(options.forTileFeedForwardPass()));
  if (options.train && options.fuseProducts)
    passes.addPass(createFuseAccumulationPass());
  if (options.offloadActivations || options.offloadWeights)
    passes.addPass(createOffloadPass(options.forOffloadPass()));
  passes.addPass(createPlanMemoryPass(options.forPlanMemoryPass()));
}

/// Takes an exported graph to one device's forward and backward pass.
static void addModelPasses(OpPassManager &passes, const TrainPipelineOptions &options,
                           const TrainPipelineHooks &hooks) {
  passes.addPass(createRaisePass());
  addCleanup(passes);
  passes.addPass(createReportPrimitivesPass());
  addHook(passes, hooks.afterRaising, options.afterRaising);

  if (options.vocabulary != 0)
    passes.addPass(createResizeVocabularyPass(options.forResizeVocabularyPass()));
  if (options.lora)
    passes.addPass(createLoraPass(options.forLoraPass()));
  if (!options.trainableTokens.empty())
    passes.addPass(createTrainTokensPass(options.forTrainTokensPass()));
  if (options.quant != "none" || !options.quantPattern.empty() || !options.quantStored.empty())
    passes.addPass(createQuantizePass(options.forQuantizePass()));
  addHook(passes, hooks.afterAdapters, options.afterAdapters);
  if (options.disableDropout)
    passes.addPass(createDisableDropoutPass());
  // Before autodiff, so that logits are never saved.
  if (options.fuseLoss)
    passes.addPass(createFuseLinearCrossEntropyPass(options.forFuseLinearCrossEntropyPass()));
  passes.addPass(createAddEvaluatePass({.only = !options.train}));
  // After @evaluate is copied, so that the held-out loss stays the plain cross-entropy.
  if (options.train && (options.labelSmoothing != 0 || options.zLoss != 0))
    passes.addPass(createRegularizeLossPass(options.forRegularizeLossPass()));
  if (options.train && options.routerAuxLossCoef != 0)
    passes.addPass(createBalanceExpertsPass(options.forBalanceExpertsPass()));
  passes.addPass(createPrecisionPass(options.forPrecisionPass()));
  if (options.roundAttention && options.dtype == "bfloat16")
    passes.addPass(createRoundAttentionPass());
  addCleanup(passes);

  if (options.pruneTokens && !options.stopAfterAutodiff)
    passes.addPass(createPruneTokensPass());

  // On whole tensors, so that collectives need no derivatives.
  if (options.train)
    passes.addPass(createAutodiffPass());
  addHook(passes, hooks.afterAutodiff, options.afterAutodiff);
}

/// Takes those to a planned step.
static void addStepPasses(OpPassManager &passes, const TrainPipelineOptions &options,
                          const TrainPipelineHooks &hooks) {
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
  // After recomputation, so that a block saves only the rank's own tokens.
  if (options.cp != 1)
    passes.addPass(createSplitSequencesPass(options.forSplitSequencesPass()));

  // Before ZeRO, which then gathers the narrow copies.
  if (options.train)
    passes.addPass(createHoistCastsPass());
  passes.addPass(createZeroPass(options.forZeroPass()));
  if (options.train)
    passes.addPass(createAdamWPass(options.forAdamWPass()));

  addRankPasses(passes, options, hooks);
}

/// Each of Graft's passes after autodiff, with its options.
static SmallVector<std::string> spellStepPasses(const TrainPipelineOptions &options) {
  OpPassManager passes;
  addStepPasses(passes, options, {});
  SmallVector<std::string> texts;
  for (Pass &pass : passes.getPasses()) {
    if (!pass.getArgument().starts_with("graft-"))
      continue;
    llvm::raw_string_ostream text(texts.emplace_back());
    pass.printAsTextualPipeline(text);
  }
  return texts;
}

/// Refuses the options that would have no effect.
static void addStop(OpPassManager &passes, const TrainPipelineOptions &options) {
  const SmallVector<std::string> usual = spellStepPasses(TrainPipelineOptions());
  SmallVector<std::string> wanted;
  for (const std::string &pass : spellStepPasses(options))
    if (!llvm::is_contained(usual, pass))
      wanted.push_back(pass.substr(0, pass.find('{')));
  if (wanted.empty() && !options.beforeScheduling.empty())
    wanted.push_back(options.beforeScheduling);
  if (!wanted.empty())
    passes.addPass(std::make_unique<RefusalPass>(
        "stop-after-autodiff ends the pipeline before the passes that its other options ask for: " +
        llvm::join(wanted, ", ") + "; leave those options out, or run the passes on its result"));
}

void buildTrainPipeline(OpPassManager &passes, const TrainPipelineOptions &options,
                        const TrainPipelineHooks &hooks) {
  addModelPasses(passes, options, hooks);
  if (options.stopAfterAutodiff)
    addStop(passes, options);
  else
    addStepPasses(passes, options, hooks);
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
