// The passes, and the pipeline that takes an exported graph to a planned training step.

#ifndef GRAFT_TRANSFORMS_PASSES_H
#define GRAFT_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassOptions.h"

namespace graft {

#define GEN_PASS_DECL
#include "graft/Transforms/Passes.h.inc"

/// The options of `--graft-train-pipeline`. Most go to one pass, which describes them.
struct TrainPipelineOptions : mlir::PassPipelineOptions<TrainPipelineOptions> {
  using Help = llvm::cl::desc;

  Option<bool> train{*this, "train", Help("Train, and not only evaluate"), llvm::cl::init(true)};
  Option<bool> stopAfterAutodiff{
      *this, "stop-after-autodiff",
      Help("End with one device's forward and backward graph, for another compiler")};
  Option<bool> lora{*this, "lora", Help("Train adapters, and not the model's own parameters"),
                    llvm::cl::init(true)};
  Option<int64_t> loraRank{*this, "lora-r", Help("The adapters' rank"),
                           llvm::cl::init(LoraPassOptions().rank)};
  Option<double> loraAlpha{*this, "lora-alpha", Help("Their output is scaled by alpha / r"),
                           llvm::cl::init(LoraPassOptions().alpha)};
  Option<double> loraDropout{*this, "lora-dropout", Help("Dropout on the adapters' inputs"),
                             llvm::cl::init(LoraPassOptions().dropout)};
  Option<std::string> loraTargets{*this, "lora-targets", Help("The modules to adapt"),
                                  llvm::cl::init(LoraPassOptions().targets)};
  Option<bool> allowUnmatchedTargets{*this, "allow-unmatched-targets",
                                     Help("Go on when some names in a list match nothing")};
  Option<bool> useDora{*this, "use-dora", Help("Also train a magnitude for each output")};
  Option<bool> useRslora{*this, "use-rslora", Help("Scale by alpha over the root of r")};
  Option<std::string> rankPattern{*this, "rank-pattern", Help("Other ranks for some modules")};
  Option<std::string> alphaPattern{*this, "alpha-pattern", Help("Other alphas for some modules")};
  Option<std::string> modulesToSave{*this, "modules-to-save", Help("Modules to train in full")};
  Option<std::string> bias{*this, "bias", Help("The biases to train: none, lora_only or all"),
                           llvm::cl::init(LoraPassOptions().bias)};
  Option<int64_t> vocabulary{*this, "vocabulary",
                             Help("Resize the embedding and the head to this, unless it is 0")};
  Option<std::string> trainableTokens{*this, "trainable-token-indices",
                                      Help("With adapters, the tokens whose rows are trained")};
  Option<double> labelSmoothing{*this, "label-smoothing",
                                Help("The share of a label that is spread over the vocabulary")};
  Option<double> zLoss{*this, "z-loss", Help("The weight of the squared logsumexp")};
  Option<std::string> quant{*this, "quant", Help("The format of frozen linears, or none"),
                            llvm::cl::init("none")};
  Option<bool> doubleQuant{*this, "double-quant", Help("Store the blocks' scales in 8 bits"),
                           llvm::cl::init(QuantizePassOptions().doubleQuant)};
  Option<int64_t> quantGroupSize{*this, "quant-group-size", Help("The elements to a scale")};
  Option<std::string> quantPattern{*this, "quant-pattern", Help("Other formats for some modules")};
  Option<bool> quantAllowUnmatched{*this, "quant-allow-unmatched",
                                   Help("Go on when some of those match nothing")};
  Option<bool> quantEmbeddings{*this, "quant-embeddings", Help("Quantize embedding tables too")};
  Option<bool> quantHead{*this, "quant-head", Help("Quantize an untied head too")};
  Option<int64_t> quantSeed{*this, "quant-seed", Help("Round stochastically, unless negative"),
                            llvm::cl::init(QuantizePassOptions().seed)};
  Option<std::string> dtype{*this, "dtype", Help("The compute type: float32 or bfloat16"),
                            llvm::cl::init(PrecisionPassOptions().dtype)};
  Option<std::string> storedDtype{*this, "stored-dtype", Help("The checkpoint's type"),
                                  llvm::cl::init(PrecisionPassOptions().storedDtype)};
  Option<bool> fuseLoss{*this, "fuse-loss", Help("Join the head and the loss"),
                        llvm::cl::init(true)};
  Option<bool> fuseProducts{
      *this, "fuse-products",
      Help("Join the products that share a result or an input, and let them add to gradients"),
      llvm::cl::init(true)};
  Option<bool> rebuildInputs{*this, "rebuild-inputs",
                             Help("Compute the inputs of quantized linears again"),
                             llvm::cl::init(true)};
  Option<bool> pruneTokens{*this, "prune-tokens",
                           Help("Drop unsupervised tokens after the last attention"),
                           llvm::cl::init(true)};
  Option<bool> roundAttention{*this, "round-attention",
                              Help("Let bf16 attention round its probabilities to bf16"),
                              llvm::cl::init(true)};
  Option<bool> recompute{*this, "recompute", Help("Save one activation a block")};
  Option<double> recomputeShare{*this, "recompute-share",
                                Help("With recompute, the share of the blocks"),
                                llvm::cl::init(RecomputePassOptions().share)};
  Option<bool> rebuildAllInputs{*this, "rebuild-all-inputs",
                                Help("Compute the inputs of all linears again")};
  Option<int64_t> lossChunk{*this, "loss-chunk",
                            Help("Hold no more logits than so many tokens have"),
                            llvm::cl::init(FuseLinearCrossEntropyPassOptions().chunk)};
  Option<int64_t> feedForwardTile{
      *this, "feed-forward-tile",
      Help("The tokens that pass a feed-forward block at once, or 0 for all")};
  Option<bool> offloadActivations{*this, "offload-activations",
                                  Help("Keep saved values off the device")};
  Option<bool> offloadWeights{*this, "offload-weights", Help("Keep frozen weights off the device")};
  Option<bool> disableDropout{*this, "disable-dropout", Help("Turn off all dropout")};
  Option<double> weightDecay{*this, "weight-decay", Help("Decoupled weight decay"),
                             llvm::cl::init(AdamWPassOptions().weightDecay)};
  Option<double> maxGradNorm{*this, "max-grad-norm", Help("The norm to clip to, or 0 for none"),
                             llvm::cl::init(AdamWPassOptions().maxGradNorm)};
  Option<int64_t> tokenCapacity{*this, "token-capacity", Help("The most tokens in a micro-batch"),
                                llvm::cl::init(PlanMemoryPassOptions().tokenCapacity)};
  Option<int64_t> tp{*this, "tp", Help("Tensor-parallel ranks"), llvm::cl::init(1)};
  Option<int64_t> pp{*this, "pp", Help("Pipeline stages"), llvm::cl::init(1)};
  Option<int64_t> ppChunks{*this, "pp-chunks", Help("The pieces of the model in each stage"),
                           llvm::cl::init(1)};
  Option<int64_t> dp{*this, "dp", Help("Data-parallel ranks"), llvm::cl::init(1)};
  Option<int64_t> zero{*this, "zero", Help("The ZeRO level, from 0 to 3"), llvm::cl::init(0)};
  Option<std::string> zeroPattern{*this, "zero-pattern", Help("Other levels for some modules")};
  Option<int64_t> dpShardSize{*this, "dp-shard-size",
                              Help("The ranks that share out one copy under ZeRO, or 0 for all")};
  Option<int64_t> bucketBytes{*this, "bucket-bytes", Help("The size of a bucket of tensors"),
                              llvm::cl::init(ZeroPassOptions().bucketBytes)};
  Option<bool> overlap{*this, "overlap", Help("Compute while collectives are under way"),
                       llvm::cl::init(true)};
  Option<bool> dualBatch{
      *this, "dual-batch",
      Help("With overlap and tp, run two micro-batches of token-capacity at once")};
};

/// Places in the pipeline for other passes. Each may be empty.
struct TrainPipelineHooks {
  using Hook = std::function<void(mlir::OpPassManager &)>;

  /// `@forward` has norms, rotary embeddings and linears, but no adapters yet.
  Hook afterRaising{};
  /// The last at which `@forward` is the only form of the model. What is added here is evaluated,
  /// differentiated and partitioned like the rest.
  Hook afterAdapters{};
  /// `@forward` and `@backward` work on whole tensors, in their final types.
  Hook afterAutodiff{};
  /// Each rank has all its functions, with collectives and fused ops, but no order or offsets.
  Hook beforeScheduling{};
};

/// `passes` must run on modules.
void buildTrainPipeline(mlir::OpPassManager &passes, const TrainPipelineOptions &options,
                        const TrainPipelineHooks &hooks = {});

/// Makes every pass, and the pipeline, known by its flag.
void registerPasses();

} // namespace graft

#endif // GRAFT_TRANSFORMS_PASSES_H
