// Written by `tools/dev generate` from Passes.td. Do not edit.

Option<double> weightDecay{*this, "weight-decay", Help("Decoupled weight decay"), llvm::cl::init(0)};
Option<double> maxGradNorm{*this, "max-grad-norm", Help("The norm to clip to, or 0 for none"), llvm::cl::init(1)};
Option<int64_t> bucketBytes{*this, "bucket-bytes", Help("Smaller tensors share a collective, up to about this size"), llvm::cl::init(4194304)};
Option<double> routerAuxLossCoef{*this, "router-aux-loss-coef", Help("The weight of the balancing loss"), llvm::cl::init(0)};
Option<int64_t> lossChunk{*this, "loss-chunk", Help("Hold no more logits than so many tokens have"), llvm::cl::init(256)};
Option<int64_t> loraRank{*this, "lora-r", Help("The adapters' rank"), llvm::cl::init(16)};
Option<double> loraAlpha{*this, "lora-alpha", Help("An adapter's output is scaled by alpha / r"), llvm::cl::init(32)};
Option<double> loraDropout{*this, "lora-dropout", Help("The probability of dropping an adapter's input"), llvm::cl::init(0)};
Option<std::string> loraTargets{*this, "lora-targets", Help("The modules to adapt"), llvm::cl::init("all-linear")};
Option<std::string> loraTargetParameters{*this, "lora-target-parameters", Help("The weights to adapt, such as those of experts")};
Option<std::string> loraExclude{*this, "lora-exclude", Help("The modules that get no adapter, even if they are targets")};
Option<bool> allowUnmatchedTargets{*this, "allow-unmatched-targets", Help("Go on when some names in a list, or some patterns, match nothing"), llvm::cl::init(false)};
Option<bool> useDora{*this, "use-dora", Help("Also train a magnitude for each output"), llvm::cl::init(false)};
Option<bool> useRslora{*this, "use-rslora", Help("Scale by alpha over the root of r"), llvm::cl::init(false)};
Option<std::string> rankPattern{*this, "rank-pattern", Help("Other ranks for some modules"), llvm::cl::init("")};
Option<std::string> alphaPattern{*this, "alpha-pattern", Help("Other alphas for some modules"), llvm::cl::init("")};
Option<std::string> modulesToSave{*this, "modules-to-save", Help("A comma list of modules to train in full"), llvm::cl::init("")};
Option<std::string> bias{*this, "bias", Help("The biases to train: none, lora_only or all"), llvm::cl::init("none")};
Option<bool> offloadActivations{*this, "offload-activations", Help("Offload the values that @forward saves"), llvm::cl::init(false)};
Option<bool> offloadWeights{*this, "offload-weights", Help("Offload frozen matrices"), llvm::cl::init(false)};
Option<int64_t> tp{*this, "tp", Help("Tensor-parallel ranks, up to the number of query heads"), llvm::cl::init(1)};
Option<int64_t> pp{*this, "pp", Help("Pipeline stages"), llvm::cl::init(1)};
Option<int64_t> ppChunks{*this, "pp-chunks", Help("The virtual stages on each rank; several interleave"), llvm::cl::init(1)};
Option<int64_t> tokenCapacity{*this, "token-capacity", Help("The most tokens in a micro-batch"), llvm::cl::init(1024)};
Option<std::string> dtype{*this, "dtype", Help("The compute type: float32 or bfloat16"), llvm::cl::init("float32")};
Option<std::string> storedDtype{*this, "stored-dtype", Help("The checkpoint's type: float32, float16 or bfloat16"), llvm::cl::init("float32")};
Option<std::string> quant{*this, "quant", Help("nf4, fp4, fp6, fp8, fp8_e5m2, fp12, mxfp4, or none for all that no pattern names"), llvm::cl::init("none")};
Option<int64_t> quantGroupSize{*this, "quant-group-size", Help("The elements that share a scale, except in mxfp4; 0 is 64 in nf4 and fp4, and otherwise 128"), llvm::cl::init(0)};
Option<bool> doubleQuant{*this, "double-quant", Help("Store the scales of nf4 and fp4 in 8 bits"), llvm::cl::init(true)};
Option<std::string> quantPattern{*this, "quant-pattern", Help("Other quantization formats for some modules"), llvm::cl::init("")};
Option<bool> quantAllowUnmatched{*this, "quant-allow-unmatched", Help("Go on when some quantization patterns match nothing"), llvm::cl::init(false)};
Option<bool> quantEmbeddings{*this, "quant-embeddings", Help("Quantize embedding tables too, and a head that is tied to one"), llvm::cl::init(false)};
Option<bool> quantHead{*this, "quant-head", Help("Quantize a head that has a weight of its own"), llvm::cl::init(false)};
Option<int64_t> quantSeed{*this, "quant-seed", Help("Round stochastically, unless this is negative"), llvm::cl::init(-1)};
Option<std::string> quantStored{*this, "quant-stored", Help("The formats of weights that files hold quantized"), llvm::cl::init("")};
Option<int64_t> quantTileColumns{*this, "quant-tile-columns", Help("The columns that share a scale in those; 0 is all"), llvm::cl::init(0)};
Option<bool> rebuildAllInputs{*this, "rebuild-all-inputs", Help("Rebuild the inputs of linears that are not quantized too"), llvm::cl::init(false)};
Option<double> recomputeShare{*this, "recompute-share", Help("The share of the blocks to recompute, evenly spread"), llvm::cl::init(1)};
Option<double> labelSmoothing{*this, "label-smoothing", Help("The share of a label that is spread over the vocabulary"), llvm::cl::init(0)};
Option<double> zLoss{*this, "z-loss", Help("The weight of the squared logsumexp"), llvm::cl::init(0)};
Option<int64_t> vocabulary{*this, "vocabulary", Help("The new size of the vocabulary"), llvm::cl::init(0)};
Option<bool> dualBatch{*this, "dual-batch", Help("Run micro-batches in pairs, if there are tensor-parallel ranks"), llvm::cl::init(false)};
Option<int64_t> cp{*this, "cp", Help("Context-parallel ranks"), llvm::cl::init(1)};
Option<int64_t> feedForwardTile{*this, "feed-forward-tile", Help("The tokens that pass a feed-forward block at once"), llvm::cl::init(0)};
Option<std::string> trainableTokens{*this, "trainable-token-indices", Help("The token ids whose rows are trained"), llvm::cl::init("")};
Option<int64_t> dp{*this, "dp", Help("Data-parallel ranks"), llvm::cl::init(1)};
Option<int64_t> zero{*this, "zero", Help("The ZeRO level, from 0 to 3"), llvm::cl::init(0)};
Option<std::string> zeroPattern{*this, "zero-pattern", Help("Other ZeRO levels for some modules")};
Option<int64_t> dpShardSize{*this, "dp-shard-size", Help("The ranks that share out a copy, or 0 for all"), llvm::cl::init(0)};
Option<int64_t> ep{*this, "ep", Help("The data-parallel ranks that share out the experts"), llvm::cl::init(1)};

AdamWPassOptions forAdamWPass() const {
  return {
      .weightDecay = weightDecay,
      .maxGradNorm = maxGradNorm,
      .bucketBytes = bucketBytes,
  };
}

BalanceExpertsPassOptions forBalanceExpertsPass() const {
  return {
      .routerAuxLossCoef = routerAuxLossCoef,
  };
}

FuseLinearCrossEntropyPassOptions forFuseLinearCrossEntropyPass() const {
  return {
      .chunk = lossChunk,
  };
}

LoraPassOptions forLoraPass() const {
  return {
      .rank = loraRank,
      .alpha = loraAlpha,
      .dropout = loraDropout,
      .targets = loraTargets,
      .targetParameters = loraTargetParameters,
      .exclude = loraExclude,
      .allowUnmatchedTargets = allowUnmatchedTargets,
      .useDora = useDora,
      .useRslora = useRslora,
      .rankPattern = rankPattern,
      .alphaPattern = alphaPattern,
      .modulesToSave = modulesToSave,
      .bias = bias,
  };
}

OffloadPassOptions forOffloadPass() const {
  return {
      .activations = offloadActivations,
      .weights = offloadWeights,
  };
}

PartitionPassOptions forPartitionPass() const {
  return {
      .tp = tp,
  };
}

PipelinePassOptions forPipelinePass() const {
  return {
      .pp = pp,
      .chunks = ppChunks,
  };
}

PlanMemoryPassOptions forPlanMemoryPass() const {
  return {
      .tokenCapacity = tokenCapacity,
  };
}

PrecisionPassOptions forPrecisionPass() const {
  return {
      .dtype = dtype,
      .storedDtype = storedDtype,
  };
}

QuantizePassOptions forQuantizePass() const {
  return {
      .format = quant,
      .groupSize = quantGroupSize,
      .doubleQuant = doubleQuant,
      .pattern = quantPattern,
      .allowUnmatched = quantAllowUnmatched,
      .embeddings = quantEmbeddings,
      .head = quantHead,
      .seed = quantSeed,
      .stored = quantStored,
      .tileColumns = quantTileColumns,
  };
}

RebuildInputsPassOptions forRebuildInputsPass() const {
  return {
      .allLinears = rebuildAllInputs,
  };
}

RecomputePassOptions forRecomputePass() const {
  return {
      .share = recomputeShare,
  };
}

RegularizeLossPassOptions forRegularizeLossPass() const {
  return {
      .labelSmoothing = labelSmoothing,
      .zLoss = zLoss,
  };
}

ResizeVocabularyPassOptions forResizeVocabularyPass() const {
  return {
      .size = vocabulary,
  };
}

SchedulePassOptions forSchedulePass() const {
  return {
      .dualBatch = dualBatch,
  };
}

SplitSequencesPassOptions forSplitSequencesPass() const {
  return {
      .cp = cp,
  };
}

TileFeedForwardPassOptions forTileFeedForwardPass() const {
  return {
      .tokens = feedForwardTile,
  };
}

TrainTokensPassOptions forTrainTokensPass() const {
  return {
      .tokens = trainableTokens,
  };
}

ZeroPassOptions forZeroPass() const {
  return {
      .dp = dp,
      .level = zero,
      .patterns = zeroPattern,
      .shardSize = dpShardSize,
      .ep = ep,
      .bucketBytes = bucketBytes,
  };
}
