#include "graft/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace graft {

namespace {
#define GEN_PASS_REGISTRATION
#include "graft/Transforms/Passes.h.inc"
} // namespace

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
  // After recomputation, which would otherwise repeat a product only for the sum that it carries.
  passes.addPass(createFuseAdditionsPass());
  if (options.fuseProducts)
    passes.addPass(createFuseProductsPass());
  // Function by function, so that all threads work, each on what fits its cache.
  OpPassManager &ranks = options.tp == 1 && options.pp == 1 ? passes : passes.nest<ModuleOp>();
  addCleanup(ranks.nest<func::FuncOp>());
  addHook(passes, hooks.beforeScheduling);
  if (options.overlap)
    passes.addPass(createSchedulePass({.dualBatch = options.dualBatch}));
  if (options.feedForwardTile != 0)
    passes.addPass(createTileFeedForwardPass({.tokens = options.feedForwardTile}));
  if (options.train && options.fuseProducts)
    passes.addPass(createFuseAccumulationPass());
  if (options.offloadActivations || options.offloadWeights)
    passes.addPass(createOffloadPass(
        {.activations = options.offloadActivations, .weights = options.offloadWeights}));
  passes.addPass(createPlanMemoryPass({.tokenCapacity = options.tokenCapacity}));
}

void buildTrainPipeline(OpPassManager &passes, const TrainPipelineOptions &options,
                        const TrainPipelineHooks &hooks) {
  passes.addPass(createRaisePass());
  addCleanup(passes);
  passes.addPass(createReportPrimitivesPass());
  addHook(passes, hooks.afterRaising);

  if (options.vocabulary != 0)
    passes.addPass(createResizeVocabularyPass({.size = options.vocabulary}));
  if (options.lora)
    passes.addPass(createLoraPass({.rank = options.loraRank,
                                   .alpha = options.loraAlpha,
                                   .dropout = options.loraDropout,
                                   .targets = options.loraTargets,
                                   .allowUnmatchedTargets = options.allowUnmatchedTargets,
                                   .useDora = options.useDora,
                                   .useRslora = options.useRslora,
                                   .rankPattern = options.rankPattern,
                                   .alphaPattern = options.alphaPattern,
                                   .modulesToSave = options.modulesToSave,
                                   .bias = options.bias}));
  if (!options.trainableTokens.empty())
    passes.addPass(createTrainTokensPass({.tokens = options.trainableTokens}));
  if (options.quant != "none" || !options.quantPattern.empty())
    passes.addPass(createQuantizePass({.format = options.quant,
                                       .groupSize = options.quantGroupSize,
                                       .doubleQuant = options.doubleQuant,
                                       .pattern = options.quantPattern,
                                       .allowUnmatched = options.quantAllowUnmatched,
                                       .embeddings = options.quantEmbeddings,
                                       .head = options.quantHead,
                                       .seed = options.quantSeed}));
  addHook(passes, hooks.afterAdapters);
  if (options.disableDropout)
    passes.addPass(createDisableDropoutPass());
  // Before autodiff, so that logits are never saved.
  if (options.fuseLoss)
    passes.addPass(createFuseLinearCrossEntropyPass({.chunk = options.lossChunk}));
  passes.addPass(createAddEvaluatePass({.only = !options.train}));
  // After @evaluate is copied, so that the held-out loss stays the plain cross-entropy.
  if (options.train && (options.labelSmoothing != 0 || options.zLoss != 0))
    passes.addPass(createRegularizeLossPass(
        {.labelSmoothing = options.labelSmoothing, .zLoss = options.zLoss}));
  passes.addPass(createPrecisionPass({.dtype = options.dtype, .storedDtype = options.storedDtype}));
  if (options.roundAttention)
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
    passes.addPass(createPartitionPass({.tp = options.tp}));
    passes.addPass(createSplitAdaptersPass());
  }
  // After partitioning, so that a block's gathers are repeated instead of saved.
  if (options.train && options.recompute)
    passes.addPass(createRecomputePass(
        {.share = options.recomputeShare, .lastFeedForward = options.feedForwardTile != 0}));
  if (options.train && (options.rebuildInputs || options.rebuildAllInputs))
    passes.addPass(createRebuildInputsPass({.allLinears = options.rebuildAllInputs}));
  if (options.pp != 1 || options.ppChunks != 1)
    passes.addPass(createPipelinePass({.pp = options.pp, .chunks = options.ppChunks}));
  passes.addPass(createLocalizePass());

  // Before ZeRO, which then gathers the narrow copies.
  if (options.train)
    passes.addPass(createHoistCastsPass());
  passes.addPass(createZeroPass({.dp = options.dp,
                                 .level = options.zero,
                                 .patterns = options.zeroPattern,
                                 .shardSize = options.dpShardSize,
                                 .bucketBytes = options.bucketBytes}));
  if (options.train)
    passes.addPass(createAdamWPass({.weightDecay = options.weightDecay,
                                    .maxGradNorm = options.maxGradNorm,
                                    .bucketBytes = options.bucketBytes}));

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
