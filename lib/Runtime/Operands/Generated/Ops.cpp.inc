// Written by `tools/dev generate` from include/graft/Dialect/*.td. Do not edit.

AccumulateGroupedWeightGrad::AccumulateGroupedWeightGrad(OperandReader &reader) {
  lhs = reader.input("lhs", kFeatures);
  rhs = reader.input("rhs", kFeatures);
  offsets = reader.input("offsets", kOffsets);
  slot = reader.output("slot", kF32Experts);
  reader.requireElement(rhs, lhs.type.element);
}

Accumulate::Accumulate(OperandReader &reader) {
  value = reader.input("value", kStatic);
  slot = reader.output("slot", kStatic);
}

AccumulateWeightGrad::AccumulateWeightGrad(OperandReader &reader) {
  lhs = reader.input("lhs", kFeatures);
  rhs = reader.input("rhs", kFeatures);
  slot = reader.output("slot", kF32Matrix);
  reader.requireElement(rhs, lhs.type.element);
}

AdamW::AdamW(OperandReader &reader) {
  learningRate = reader.input("learning_rate", kScalar);
  step = reader.input("step", kCounter);
  factor = reader.input("factor", kScalar);
  parameter = reader.output("parameter", kF32Static);
  gradient = reader.output("gradient", kF32Static);
  expAvg = reader.output("exp_avg", kF32Static);
  expAvgSq = reader.output("exp_avg_sq", kF32Static);
  beta1 = reader.real("beta1", Range::Probability);
  beta2 = reader.real("beta2", Range::Probability);
  epsilon = reader.real("epsilon", Range::NonNegative);
  weightDecay = reader.real("weight_decay", Range::NonNegative);
  reader.requireShape(gradient, parameter.shape());
  reader.requireShape(expAvg, parameter.shape());
  reader.requireShape(expAvgSq, parameter.shape());
}

Add::Add(OperandReader &reader) {
  lhs = reader.input("lhs", kFloatTensor);
  rhs = reader.input("rhs", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  reader.allowInPlace(result, {lhs, rhs});
}

AttentionGrad::AttentionGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kHeads);
  query = reader.input("query", kHeads);
  key = reader.input("key", kHeads);
  value = reader.input("value", kHeads);
  output = reader.input("output", kHeads);
  logsumexp = reader.input("logsumexp", kF32Features);
  bias = reader.optionalInput("bias", kF32Features);
  reader.gradientOutputs({{&query, &queryGradient}, {&key, &keyGradient}, {&value, &valueGradient}}, kHeads);
  scale = reader.real("scale", Range::Any);
  window = reader.has("window") ? reader.integer("window", 0) : int64_t(0);
  probability = reader.has("probability") ? reader.real("probability", Range::Probability) : double(0.0);
  site = reader.has("site") ? reader.integer("site", 0) : int64_t(0);
  firstHead = reader.has("first_head") ? reader.integer("first_head", 0) : std::optional<int64_t>();
  group = reader.has("group") ? reader.integer("group", 1) : std::optional<int64_t>();
  softcap = reader.has("softcap") ? reader.real("softcap", Range::NonNegative) : std::optional<double>();
  roundWeights = reader.flag("round_weights");
  chunk = reader.has("chunk") ? reader.integer("chunk", 1) : std::optional<int64_t>();
  reader.requireType(output, gradient.type);
  reader.requireElement(output, query.type.element);
  reader.requireDims({{&query, "hd"}, {&key, "gd"}, {&value, "ge"}, {&logsumexp, "h"}, {&bias, "h"}, {&output, "he"}});
  reader.requireElement(key, query.type.element);
  reader.requireElement(value, query.type.element);
}

Attention::Attention(OperandReader &reader) {
  query = reader.input("query", kHeads);
  key = reader.input("key", kHeads);
  value = reader.input("value", kHeads);
  bias = reader.optionalInput("bias", kF32Features);
  sinks = reader.optionalInput("sinks", kVector);
  result = reader.output("result", kHeads);
  logsumexp = reader.output("logsumexp", kF32Features);
  scale = reader.real("scale", Range::Any);
  window = reader.has("window") ? reader.integer("window", 0) : int64_t(0);
  probability = reader.has("probability") ? reader.real("probability", Range::Probability) : double(0.0);
  site = reader.has("site") ? reader.integer("site", 0) : int64_t(0);
  firstHead = reader.has("first_head") ? reader.integer("first_head", 0) : std::optional<int64_t>();
  group = reader.has("group") ? reader.integer("group", 1) : std::optional<int64_t>();
  softcap = reader.has("softcap") ? reader.real("softcap", Range::NonNegative) : std::optional<double>();
  roundWeights = reader.flag("round_weights");
  chunk = reader.has("chunk") ? reader.integer("chunk", 1) : std::optional<int64_t>();
  reader.requireElement(result, query.type.element);
  reader.requireDims({{&query, "hd"}, {&key, "gd"}, {&value, "ge"}, {&logsumexp, "h"}, {&bias, "h"}, {&result, "he"}, {&sinks, "h"}});
  reader.requireElement(key, query.type.element);
  reader.requireElement(value, query.type.element);
}

Broadcast::Broadcast(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
}

Cast::Cast(OperandReader &reader) {
  input = reader.input("input", kTensor);
  result = reader.output("result", kFloatTensor);
  reader.requireShape(result, input.shape());
}

CausalConvGrad::CausalConvGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kFeatures);
  input = reader.input("input", kFeatures);
  result = reader.output("result", kF32Matrix);
  dilation = reader.has("dilation") ? reader.integer("dilation", 1) : int64_t(1);
  reader.requireShape(input, gradient.shape());
  reader.requireDims({{&input, "c"}, {&result, "cw"}});
}

CausalConv::CausalConv(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  weight = reader.input("weight", kMatrix);
  bias = reader.optionalInput("bias", kVector);
  result = reader.output("result", kFeatures);
  dilation = reader.has("dilation") ? reader.integer("dilation", 1) : int64_t(1);
  reverse = reader.flag("reverse");
  reader.requireShape(result, input.shape());
  reader.requireDims({{&input, "c"}, {&weight, "cw"}, {&bias, "c"}});
}

ClampGrad::ClampGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kFloatTensor);
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  lower = reader.has("lower") ? reader.real("lower", Range::Any) : std::optional<double>();
  upper = reader.has("upper") ? reader.real("upper", Range::Any) : std::optional<double>();
  reader.requireShape(input, gradient.shape());
  reader.requireShape(result, gradient.shape());
  reader.allowInPlace(result, {gradient, input});
}

Clamp::Clamp(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  lower = reader.has("lower") ? reader.real("lower", Range::Any) : std::optional<double>();
  upper = reader.has("upper") ? reader.real("upper", Range::Any) : std::optional<double>();
  reader.requireShape(result, input.shape());
  reader.allowInPlace(result, {input});
}

Clear::Clear(OperandReader &reader) {
  slot = reader.output("slot", kStatic);
}

ClipFactor::ClipFactor(OperandReader &reader) {
  norm = reader.input("norm", kScalar);
  factor = reader.output("factor", kScalar);
  maxNorm = reader.real("max_norm", Range::NonNegative);
}

Combine::Combine(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  places = reader.input("places", kChoices);
  weights = reader.optionalInput("weights", kFeatures);
  result = reader.output("result", kFeatures);
  reader.requireShape(result, input.shape());
  reader.requireDims({{&places, "k"}, {&weights, "k"}});
}

CombineWeightsGrad::CombineWeightsGrad(OperandReader &reader) {
  routed = reader.input("routed", kFeatures);
  tokens = reader.input("tokens", kFeatures);
  places = reader.input("places", kChoices);
  result = reader.output("result", kFeatures);
  reader.requireShape(tokens, routed.shape());
  reader.requireShape(result, places.shape());
}

Concat::Concat(OperandReader &reader) {
  inputs = reader.remainingInputs("inputs", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  dim = reader.integer("dim", 0);
}

CrossEntropyGrad::CrossEntropyGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kTokenValues);
  logits = reader.input("logits", kFeatures);
  labels = reader.input("labels", kIndices);
  result = reader.output("result", kFeatures);
  labelSmoothing = reader.has("label_smoothing") ? reader.real("label_smoothing", Range::Probability) : std::optional<double>();
  zLoss = reader.has("z_loss") ? reader.real("z_loss", Range::NonNegative) : std::optional<double>();
  reader.allowInPlace(result, {logits});
  reader.requireType(result, logits.type);
}

CrossEntropy::CrossEntropy(OperandReader &reader) {
  logits = reader.input("logits", kFeatures);
  labels = reader.input("labels", kIndices);
  losses = reader.output("losses", kF32Tensor);
  correct = reader.optionalOutput("correct", kTokenValues);
  labelSmoothing = reader.has("label_smoothing") ? reader.real("label_smoothing", Range::Probability) : std::optional<double>();
  zLoss = reader.has("z_loss") ? reader.real("z_loss", Range::NonNegative) : std::optional<double>();
}

Dequantize::Dequantize(OperandReader &reader) {
  input = reader.input("input", kPacked);
  result = reader.output("result", kMatrix);
  reader.requireShape(result, input.shape());
}

Dispatch::Dispatch(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  places = reader.input("places", kChoices);
  weights = reader.optionalInput("weights", kFeatures);
  result = reader.output("result", kFeatures);
  reader.requireShape(result, input.shape());
  reader.requireDims({{&places, "k"}, {&weights, "k"}});
}

Div::Div(OperandReader &reader) {
  lhs = reader.input("lhs", kFloatTensor);
  rhs = reader.input("rhs", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  reader.allowInPlace(result, {lhs, rhs});
}

Dropout::Dropout(OperandReader &reader) {
  input = reader.input("input", kActivation);
  result = reader.output("result", kActivation);
  probability = reader.real("probability", Range::Probability);
  site = reader.integer("site", 0);
  firstElement = reader.has("first_element") ? reader.integer("first_element", 0) : std::optional<int64_t>();
  reader.allowInPlace(result, {input});
  reader.requireShape(result, input.shape());
}

EmbeddingGrad::EmbeddingGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kFeatures);
  indices = reader.input("indices", kIndices);
  result = reader.output("result", kF32Matrix);
  paddingIndex = reader.has("padding_index") ? reader.integer("padding_index", 0) : std::optional<int64_t>();
  firstIndex = reader.has("first_index") ? reader.integer("first_index", 0) : std::optional<int64_t>();
  entries = reader.has("entries") ? reader.integer("entries", 1) : std::optional<int64_t>();
  reader.requireDims({{&gradient, "f"}, {&result, "f"}});
}

Embedding::Embedding(OperandReader &reader) {
  table = reader.input("table", kWeight);
  indices = reader.input("indices", kIndices);
  result = reader.output("result", kFeatures);
  paddingIndex = reader.has("padding_index") ? reader.integer("padding_index", 0) : std::optional<int64_t>();
  firstIndex = reader.has("first_index") ? reader.integer("first_index", 0) : std::optional<int64_t>();
  entries = reader.has("entries") ? reader.integer("entries", 1) : std::optional<int64_t>();
  reader.requireDims({{&result, "f"}, {&table, "f"}});
}

GatedGrad::GatedGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kActivation);
  gate = reader.input("gate", kActivation);
  up = reader.input("up", kActivation);
  gateGradient = reader.output("gate_gradient", kActivation);
  upGradient = reader.output("up_gradient", kActivation);
  function = reader.function("function");
  reader.requireShape(gate, gradient.shape());
  reader.requireShape(up, gradient.shape());
  reader.requireShape(gateGradient, gradient.shape());
  reader.requireShape(upGradient, gradient.shape());
  reader.allowInPlace(gateGradient, {gate});
  reader.allowInPlace(upGradient, {up});
}

Gated::Gated(OperandReader &reader) {
  gate = reader.input("gate", kActivation);
  up = reader.input("up", kActivation);
  result = reader.output("result", kActivation);
  function = reader.function("function");
  reader.requireShape(up, gate.shape());
  reader.requireShape(result, gate.shape());
  reader.allowInPlace(result, {gate, up});
}

Gather::Gather(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  indices = reader.input("indices", kIndexTensor);
  result = reader.output("result", kActivation);
  reader.requireShape(result, indices.shape());
}

GlobalNorm::GlobalNorm(OperandReader &reader) {
  inputs = reader.remainingInputs("inputs", kStatic);
  norm = reader.output("norm", kScalar);
}

GroupedMatmul::GroupedMatmul(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  weight = reader.input("weight", kExperts);
  offsets = reader.input("offsets", kOffsets);
  bias = reader.optionalInput("bias", kMatrix);
  addend = reader.optionalInput("addend", kFeatures);
  result = reader.output("result", kFeatures);
  transposed = reader.flag("transposed");
  reader.allowInPlace(result, {addend});
  reader.requireElement(result, input.type.element);
  reader.requireType(addend, result.type);
}

GroupedSum::GroupedSum(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  offsets = reader.input("offsets", kOffsets);
  result = reader.output("result", kF32Matrix);
  reader.requireDims({{&input, "n"}, {&result, "n"}});
}

GroupedWeightGrad::GroupedWeightGrad(OperandReader &reader) {
  lhs = reader.input("lhs", kFeatures);
  rhs = reader.input("rhs", kFeatures);
  offsets = reader.input("offsets", kOffsets);
  result = reader.output("result", kF32Experts);
  reader.requireElement(rhs, lhs.type.element);
  reader.requireDims({{&lhs, "m"}, {&rhs, "n"}, {&result, "mn"}});
}

JointMatmul::JointMatmul(OperandReader &reader) {
  inputs = reader.countedInputs("inputs", kFeatures);
  weights = reader.countedInputs("weights", kWeight);
  biases = reader.countedInputs("biases", kVector);
  addends = reader.countedInputs("addends", kFeatures);
  sums = reader.remainingOutputs("sums", kFeatures);
  transposed = reader.flag("transposed");
  terms = reader.integers("terms");
  scales = reader.reals("scales");
  biased = reader.has("biased") ? reader.integers("biased") : std::vector<int64_t>();
  added = reader.has("added") ? reader.integers("added") : std::vector<int64_t>();
}

LayerNormGrad::LayerNormGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kActivation);
  input = reader.input("input", kActivation);
  weight = reader.optionalInput("weight", kVector);
  addend = reader.optionalInput("addend", kActivation);
  result = reader.output("result", kActivation);
  epsilon = reader.real("epsilon", Range::NonNegative);
  reader.requireShape(result, input.shape());
  reader.requireDims({{&input, "f"}, {&weight, "f"}});
  reader.requireType(addend, result.type);
  reader.allowInPlace(result, {addend, gradient});
  reader.requireShape(gradient, input.shape());
}

LayerNorm::LayerNorm(OperandReader &reader) {
  input = reader.input("input", kActivation);
  weight = reader.optionalInput("weight", kVector);
  bias = reader.optionalInput("bias", kVector);
  result = reader.output("result", kActivation);
  epsilon = reader.real("epsilon", Range::NonNegative);
  reader.requireShape(result, input.shape());
  reader.requireDims({{&input, "f"}, {&weight, "f"}, {&bias, "f"}});
  reader.allowInPlace(result, {input});
}

LinearAttentionGrad::LinearAttentionGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kHeads);
  query = reader.input("query", kHeads);
  key = reader.input("key", kHeads);
  value = reader.input("value", kHeads);
  decay = reader.input("decay", kFeatures);
  beta = reader.input("beta", kFeatures);
  reader.gradientOutputs({{&query, &queryGradient}, {&key, &keyGradient}, {&value, &valueGradient}, {&decay, &decayGradient}, {&beta, &betaGradient}}, kActivation);
  delta = reader.flag("delta");
  firstHead = reader.has("first_head") ? reader.integer("first_head", 0) : std::optional<int64_t>();
  group = reader.has("group") ? reader.integer("group", 1) : std::optional<int64_t>();
  reader.requireShape(gradient, value.shape());
  reader.requireShape(key, query.shape());
  reader.requireDims({{&value, "hd"}, {&decay, "h"}, {&beta, "h"}});
}

LinearAttention::LinearAttention(OperandReader &reader) {
  query = reader.input("query", kHeads);
  key = reader.input("key", kHeads);
  value = reader.input("value", kHeads);
  decay = reader.input("decay", kFeatures);
  beta = reader.input("beta", kFeatures);
  result = reader.output("result", kHeads);
  delta = reader.flag("delta");
  firstHead = reader.has("first_head") ? reader.integer("first_head", 0) : std::optional<int64_t>();
  group = reader.has("group") ? reader.integer("group", 1) : std::optional<int64_t>();
  reader.requireShape(result, value.shape());
  reader.requireShape(key, query.shape());
  reader.requireDims({{&value, "hd"}, {&decay, "h"}, {&beta, "h"}});
}

LinearCrossEntropy::LinearCrossEntropy(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  weight = reader.input("weight", kWeight);
  labels = reader.input("labels", kIndices);
  bias = reader.optionalInput("bias", kVector);
  gain = reader.optionalInput("gain", kVector);
  adapterInput = reader.optionalInput("adapter_input", kFeatures);
  adapterWeight = reader.optionalInput("adapter_weight", kMatrix);
  bypass = reader.optionalInput("bypass", kFeatures);
  tokenWeights = reader.optionalInput("token_weights", kTokenValues);
  losses = reader.output("losses", kTokenValues);
  correct = reader.output("correct", kTokenValues);
  reader.gradientOutputs({{&input, &inputGradient}, {&weight, &weightGradient}, {&bias, &biasGradient}, {&gain, &gainGradient}, {&adapterInput, &adapterInputGradient}, {&adapterWeight, &adapterWeightGradient}, {&bypass, &bypassGradient}}, kF32Tensor);
  chunk = reader.integer("chunk", 1);
  scale = reader.has("scale") ? reader.real("scale", Range::Any) : std::optional<double>();
  softcap = reader.has("softcap") ? reader.real("softcap", Range::NonNegative) : std::optional<double>();
  labelSmoothing = reader.has("label_smoothing") ? reader.real("label_smoothing", Range::Probability) : std::optional<double>();
  zLoss = reader.has("z_loss") ? reader.real("z_loss", Range::NonNegative) : std::optional<double>();
  firstIndex = reader.has("first_index") ? reader.integer("first_index", 0) : std::optional<int64_t>();
  entries = reader.has("entries") ? reader.integer("entries", 1) : std::optional<int64_t>();
  reader.requireDims({{&input, "f"}, {&weight, "vf"}, {&bias, "v"}, {&gain, "v"}, {&bypass, "f"}, {&adapterInput, "r"}, {&adapterWeight, "vr"}});
}

Linear::Linear(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  weight = reader.input("weight", kWeight);
  bias = reader.optionalInput("bias", kVector);
  addend = reader.optionalInput("addend", kFeatures);
  result = reader.output("result", kFeatures);
  reader.allowInPlace(result, {addend});
  reader.requireElement(result, input.type.element);
  reader.requireType(addend, result.type);
  reader.requireDims({{&input, "k"}, {&result, "n"}, {&weight, "nk"}, {&bias, "n"}});
}

Matmul::Matmul(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  weight = reader.input("weight", kWeight);
  addend = reader.optionalInput("addend", kFeatures);
  result = reader.output("result", kFeatures);
  reader.allowInPlace(result, {addend});
  reader.requireElement(result, input.type.element);
  reader.requireType(addend, result.type);
  reader.requireDims({{&input, "k"}, {&result, "n"}, {&weight, "kn"}});
}

Max::Max(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
}

Mean::Mean(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
}

Mul::Mul(OperandReader &reader) {
  lhs = reader.input("lhs", kFloatTensor);
  rhs = reader.input("rhs", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  reader.allowInPlace(result, {lhs, rhs});
}

Pad::Pad(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  dim = reader.integer("dim", 0);
  start = reader.integer("start", 0);
}

Pow::Pow(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  exponent = reader.real("exponent", Range::Any);
  reader.requireShape(result, input.shape());
  reader.allowInPlace(result, {input});
}

Quantize::Quantize(OperandReader &reader) {
  input = reader.input("input", kMatrix);
  result = reader.output("result", kPacked);
  seed = reader.has("seed") ? reader.integer("seed", 0) : std::optional<int64_t>();
  reader.requireShape(result, input.shape());
}

RmsNormGrad::RmsNormGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kActivation);
  input = reader.input("input", kActivation);
  weight = reader.optionalInput("weight", kVector);
  addend = reader.optionalInput("addend", kActivation);
  result = reader.output("result", kActivation);
  epsilon = reader.real("epsilon", Range::NonNegative);
  reader.requireShape(result, input.shape());
  reader.requireDims({{&input, "f"}, {&weight, "f"}});
  reader.requireType(addend, result.type);
  reader.allowInPlace(result, {addend, gradient});
  reader.requireShape(gradient, input.shape());
}

RmsNorm::RmsNorm(OperandReader &reader) {
  input = reader.input("input", kActivation);
  weight = reader.optionalInput("weight", kVector);
  result = reader.output("result", kActivation);
  epsilon = reader.real("epsilon", Range::NonNegative);
  reader.requireShape(result, input.shape());
  reader.requireDims({{&input, "f"}, {&weight, "f"}});
  reader.allowInPlace(result, {input});
}

Rope::Rope(OperandReader &reader) {
  input = reader.input("input", kHeads);
  cos = reader.input("cos", kF32Features);
  sin = reader.input("sin", kF32Features);
  result = reader.output("result", kHeads);
  inverse = reader.flag("inverse");
  interleaved = reader.flag("interleaved");
  start = reader.has("start") ? reader.integer("start", 0) : int64_t(0);
  reader.allowInPlace(result, {input});
  reader.requireShape(result, input.shape());
  reader.requireType(sin, cos.type);
}

RotaryTable::RotaryTable(OperandReader &reader) {
  positions = reader.input("positions", kIndices);
  frequencies = reader.input("frequencies", kVector);
  cos = reader.output("cos", kF32Features);
  sin = reader.output("sin", kF32Features);
  scale = reader.real("scale", Range::Any);
  reader.requireType(sin, cos.type);
  reader.requireDims({{&frequencies, "f"}, {&cos, "f"}});
}

Scatter::Scatter(OperandReader &reader) {
  input = reader.input("input", kActivation);
  indices = reader.input("indices", kIndexTensor);
  result = reader.output("result", kActivation);
  reader.requireShape(indices, input.shape());
}

Select::Select(OperandReader &reader) {
  condition = reader.input("condition", kFloatTensor);
  onPositive = reader.input("on_positive", kFloatTensor);
  otherwise = reader.input("otherwise", kFloatTensor);
  result = reader.output("result", kFloatTensor);
}

SelectTokens::SelectTokens(OperandReader &reader) {
  input = reader.input("input", kActivation);
  labels = reader.input("labels", kIndices);
  result = reader.output("result", kActivation);
  reader.requireShape(result, input.shape());
  reader.requireElement(result, input.type.element);
}

SequenceMean::SequenceMean(OperandReader &reader) {
  input = reader.input("input", kFeatures);
  result = reader.output("result", kFeatures);
  reader.requireShape(result, input.shape());
}

Slice::Slice(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  dim = reader.integer("dim", 0);
  start = reader.integer("start", 0);
}

Softmax::Softmax(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  reader.requireShape(result, input.shape());
  reader.allowInPlace(result, {input});
}

SortChoices::SortChoices(OperandReader &reader) {
  choices = reader.input("choices", kChoices);
  places = reader.output("places", kChoices);
  offsets = reader.output("offsets", kOffsets);
  reader.requireShape(places, choices.shape());
}

SpreadTokens::SpreadTokens(OperandReader &reader) {
  input = reader.input("input", kActivation);
  labels = reader.input("labels", kIndices);
  result = reader.output("result", kActivation);
  reader.requireShape(result, input.shape());
  reader.requireElement(result, input.type.element);
}

SquaredNorms::SquaredNorms(OperandReader &reader) {
  weight = reader.input("weight", kWeight);
  left = reader.input("left", kMatrix);
  right = reader.input("right", kMatrix);
  result = reader.output("result", kVector);
  dim = reader.integer("dim", 0);
  scale = reader.real("scale", Range::Any);
  reader.requireDims({{&weight, "mn"}, {&left, "mr"}, {&right, "rn"}});
}

Sub::Sub(OperandReader &reader) {
  lhs = reader.input("lhs", kFloatTensor);
  rhs = reader.input("rhs", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  reader.allowInPlace(result, {lhs, rhs});
}

Sum::Sum(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
}

TopK::TopK(OperandReader &reader) {
  input = reader.input("input", kActivation);
  indices = reader.output("indices", kIndexTensor);
}

Transpose::Transpose(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  permutation = reader.integers("permutation");
}

UnaryGrad::UnaryGrad(OperandReader &reader) {
  gradient = reader.input("gradient", kFloatTensor);
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  function = reader.function("function");
  reader.requireShape(input, gradient.shape());
  reader.requireShape(result, gradient.shape());
  reader.allowInPlace(result, {gradient, input});
}

Unary::Unary(OperandReader &reader) {
  input = reader.input("input", kFloatTensor);
  result = reader.output("result", kFloatTensor);
  function = reader.function("function");
  reader.requireShape(result, input.shape());
  reader.allowInPlace(result, {input});
}

WeightGrad::WeightGrad(OperandReader &reader) {
  lhs = reader.input("lhs", kFeatures);
  rhs = reader.input("rhs", kFeatures);
  result = reader.output("result", kF32Matrix);
  reader.requireElement(rhs, lhs.type.element);
  reader.requireDims({{&lhs, "m"}, {&rhs, "n"}, {&result, "mn"}});
}

Write::Write(OperandReader &reader) {
  value = reader.input("value", kStatic);
  slot = reader.output("slot", kStatic);
}
