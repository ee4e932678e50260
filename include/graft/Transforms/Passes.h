// The passes, and the pipeline that takes an exported graph to a planned training step.

#ifndef GRAFT_TRANSFORMS_PASSES_H
#define GRAFT_TRANSFORMS_PASSES_H

#include "graft/Transforms/Phases.h"

#include "mlir/Pass/PassOptions.h"

namespace graft {

#define GEN_PASS_DECL
#include "graft/Transforms/Passes.h.inc"

/// The options of `--graft-train-pipeline`. Those here choose passes. Each other one is a
/// `Graft_Option` of a pass in Passes.td, which a method such as `forLoraPass()` hands over.
struct TrainPipelineOptions : mlir::PassPipelineOptions<TrainPipelineOptions> {
  using Help = llvm::cl::desc;

  Option<bool> train{*this, "train", Help("Train, and not only evaluate"), llvm::cl::init(true)};
  Option<bool> stopAfterAutodiff{
      *this, "stop-after-autodiff",
      Help("End with one device's forward and backward graph, for another compiler")};
  Option<bool> lora{*this, "lora", Help("Train adapters, and not the model's own parameters"),
                    llvm::cl::init(true)};
  Option<bool> fuseLoss{*this, "fuse-loss", Help("Join the head and the loss"),
                        llvm::cl::init(true)};
  Option<bool> fuseProducts{
      *this, "fuse-products",
      Help("Join the matmuls that share a result or an input, and let them add to gradients"),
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
  Option<bool> recompute{*this, "recompute", Help("Save one activation a block"),
                         llvm::cl::init(false)};
  Option<bool> disableDropout{*this, "disable-dropout", Help("Turn off all dropout")};
  Option<bool> overlap{*this, "overlap", Help("Compute while collectives are under way"),
                       llvm::cl::init(true)};

  // Textual pipelines, each of which runs after the `TrainPipelineHooks` member of its name.
  Option<std::string> afterRaising{*this, "after-raising",
                                   Help("Other passes, to run before adapters are added")};
  Option<std::string> afterAdapters{*this, "after-adapters",
                                    Help("Other passes, to run once adapters are added")};
  Option<std::string> afterAutodiff{*this, "after-autodiff",
                                    Help("Other passes, to run once there is a backward pass")};
  Option<std::string> beforeScheduling{
      *this, "before-scheduling", Help("Other passes, to run on the ranks' finished functions")};

#include "graft/Transforms/PipelineOptions.h.inc"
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
