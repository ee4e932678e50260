// Written by `tools/dev generate` from include/graft/Dialect/*.td. Do not edit.
inline constexpr Form kActivation{"a [tokens, ...] tensor of float", Form::kF32 | Form::kBF16 | Form::kF16, Form::Tokens::Required, -1};
inline constexpr Form kChoices{"a [tokens, choices] tensor of i32", Form::kI32, Form::Tokens::Required, 2};
inline constexpr Form kCounter{"a scalar tensor of i32", Form::kI32, Form::Tokens::Forbidden, 0};
inline constexpr Form kExperts{"a stack of float or quantized", Form::kF32 | Form::kBF16 | Form::kF16 | Form::kQuantized, Form::Tokens::Forbidden, 3};
inline constexpr Form kF32Experts{"a stack of f32", Form::kF32, Form::Tokens::Forbidden, 3};
inline constexpr Form kF32Features{"a [tokens, features] tensor of f32", Form::kF32, Form::Tokens::Required, 2};
inline constexpr Form kF32Matrix{"a static matrix of f32", Form::kF32, Form::Tokens::Forbidden, 2};
inline constexpr Form kF32Static{"a static tensor of f32", Form::kF32, Form::Tokens::Forbidden, -1};
inline constexpr Form kF32Tensor{"a tensor with at most a leading token dim of f32", Form::kF32, Form::Tokens::Either, -1};
inline constexpr Form kFeatures{"a [tokens, features] tensor of float", Form::kF32 | Form::kBF16 | Form::kF16, Form::Tokens::Required, 2};
inline constexpr Form kFloatTensor{"a tensor with at most a leading token dim of float", Form::kF32 | Form::kBF16 | Form::kF16, Form::Tokens::Either, -1};
inline constexpr Form kHeads{"a [tokens, heads, head size] tensor of float", Form::kF32 | Form::kBF16 | Form::kF16, Form::Tokens::Required, 3};
inline constexpr Form kIndexTensor{"a [tokens, ...] tensor of i32", Form::kI32, Form::Tokens::Required, -1};
inline constexpr Form kIndices{"a [tokens] tensor of i32", Form::kI32, Form::Tokens::Required, 1};
inline constexpr Form kMatrix{"a static matrix of float", Form::kF32 | Form::kBF16 | Form::kF16, Form::Tokens::Forbidden, 2};
inline constexpr Form kOffsets{"a static vector of i32", Form::kI32, Form::Tokens::Forbidden, 1};
inline constexpr Form kPacked{"a static matrix of quantized", Form::kQuantized, Form::Tokens::Forbidden, 2};
inline constexpr Form kScalar{"a scalar tensor of f32", Form::kF32, Form::Tokens::Forbidden, 0};
inline constexpr Form kStatic{"a static tensor of float", Form::kF32 | Form::kBF16 | Form::kF16, Form::Tokens::Forbidden, -1};
inline constexpr Form kStored{"a static tensor of float or quantized or u8", Form::kF32 | Form::kBF16 | Form::kF16 | Form::kQuantized | Form::kU8, Form::Tokens::Forbidden, -1};
inline constexpr Form kSum{"a scalar tensor of f32", Form::kF32, Form::Tokens::Forbidden, 0};
inline constexpr Form kTensor{"a tensor with at most a leading token dim of float or i32", Form::kF32 | Form::kBF16 | Form::kF16 | Form::kI32, Form::Tokens::Either, -1};
inline constexpr Form kTokenValues{"a [tokens] tensor of f32", Form::kF32, Form::Tokens::Required, 1};
inline constexpr Form kTransferable{"a tensor with at most a leading token dim of float or quantized or u8 or i32", Form::kF32 | Form::kBF16 | Form::kF16 | Form::kQuantized | Form::kU8 | Form::kI32, Form::Tokens::Either, -1};
inline constexpr Form kVector{"a static vector of float", Form::kF32 | Form::kBF16 | Form::kF16, Form::Tokens::Forbidden, 1};
inline constexpr Form kWeight{"a static matrix of float or quantized", Form::kF32 | Form::kBF16 | Form::kF16 | Form::kQuantized, Form::Tokens::Forbidden, 2};

struct AccumulateGroupedWeightGrad {
  explicit AccumulateGroupedWeightGrad(OperandReader &reader);
  Operand lhs{};
  Operand rhs{};
  Operand offsets{};
  Operand slot{};
};

struct Accumulate {
  explicit Accumulate(OperandReader &reader);
  Operand value{};
  Operand slot{};
};

struct AccumulateWeightGrad {
  explicit AccumulateWeightGrad(OperandReader &reader);
  Operand lhs{};
  Operand rhs{};
  Operand slot{};
};

struct AdamW {
  explicit AdamW(OperandReader &reader);
  Operand learningRate{};
  Operand step{};
  Operand factor{};
  Operand parameter{};
  Operand gradient{};
  Operand expAvg{};
  Operand expAvgSq{};
  double beta1{};
  double beta2{};
  double epsilon{};
  double weightDecay{};
};

struct Add {
  explicit Add(OperandReader &reader);
  Operand lhs{};
  Operand rhs{};
  Operand result{};
};

struct AttentionGrad {
  explicit AttentionGrad(OperandReader &reader);
  Operand gradient{};
  Operand query{};
  Operand key{};
  Operand value{};
  Operand output{};
  Operand logsumexp{};
  Operand bias{};
  Operand queryGradient{};
  Operand keyGradient{};
  Operand valueGradient{};
  double scale{};
  int64_t window{};
  double probability{};
  int64_t site{};
  std::optional<int64_t> firstHead{};
  std::optional<int64_t> group{};
  std::optional<double> softcap{};
  bool roundWeights{};
  std::optional<int64_t> chunk{};
};

struct Attention {
  explicit Attention(OperandReader &reader);
  Operand query{};
  Operand key{};
  Operand value{};
  Operand bias{};
  Operand sinks{};
  Operand result{};
  Operand logsumexp{};
  double scale{};
  int64_t window{};
  double probability{};
  int64_t site{};
  std::optional<int64_t> firstHead{};
  std::optional<int64_t> group{};
  std::optional<double> softcap{};
  bool roundWeights{};
  std::optional<int64_t> chunk{};
};

struct Broadcast {
  explicit Broadcast(OperandReader &reader);
  Operand input{};
  Operand result{};
};

struct Cast {
  explicit Cast(OperandReader &reader);
  Operand input{};
  Operand result{};
};

struct CausalConvGrad {
  explicit CausalConvGrad(OperandReader &reader);
  Operand gradient{};
  Operand input{};
  Operand result{};
  int64_t dilation{};
};

struct CausalConv {
  explicit CausalConv(OperandReader &reader);
  Operand input{};
  Operand weight{};
  Operand bias{};
  Operand result{};
  int64_t dilation{};
  bool reverse{};
};

struct ClampGrad {
  explicit ClampGrad(OperandReader &reader);
  Operand gradient{};
  Operand input{};
  Operand result{};
  std::optional<double> lower{};
  std::optional<double> upper{};
};

struct Clamp {
  explicit Clamp(OperandReader &reader);
  Operand input{};
  Operand result{};
  std::optional<double> lower{};
  std::optional<double> upper{};
};

struct Clear {
  explicit Clear(OperandReader &reader);
  Operand slot{};
};

struct ClipFactor {
  explicit ClipFactor(OperandReader &reader);
  Operand norm{};
  Operand factor{};
  double maxNorm{};
};

struct Combine {
  explicit Combine(OperandReader &reader);
  Operand input{};
  Operand places{};
  Operand weights{};
  Operand result{};
};

struct CombineWeightsGrad {
  explicit CombineWeightsGrad(OperandReader &reader);
  Operand routed{};
  Operand tokens{};
  Operand places{};
  Operand result{};
};

struct Concat {
  explicit Concat(OperandReader &reader);
  std::vector<Operand> inputs{};
  Operand result{};
  int64_t dim{};
};

struct CrossEntropyGrad {
  explicit CrossEntropyGrad(OperandReader &reader);
  Operand gradient{};
  Operand logits{};
  Operand labels{};
  Operand result{};
  std::optional<double> labelSmoothing{};
  std::optional<double> zLoss{};
};

struct CrossEntropy {
  explicit CrossEntropy(OperandReader &reader);
  Operand logits{};
  Operand labels{};
  Operand losses{};
  Operand correct{};
  std::optional<double> labelSmoothing{};
  std::optional<double> zLoss{};
};

struct Dequantize {
  explicit Dequantize(OperandReader &reader);
  Operand input{};
  Operand result{};
};

struct Dispatch {
  explicit Dispatch(OperandReader &reader);
  Operand input{};
  Operand places{};
  Operand weights{};
  Operand result{};
};

struct Div {
  explicit Div(OperandReader &reader);
  Operand lhs{};
  Operand rhs{};
  Operand result{};
};

struct Dropout {
  explicit Dropout(OperandReader &reader);
  Operand input{};
  Operand result{};
  double probability{};
  int64_t site{};
  std::optional<int64_t> firstElement{};
};

struct EmbeddingGrad {
  explicit EmbeddingGrad(OperandReader &reader);
  Operand gradient{};
  Operand indices{};
  Operand result{};
  std::optional<int64_t> paddingIndex{};
  std::optional<int64_t> firstIndex{};
  std::optional<int64_t> entries{};
};

struct Embedding {
  explicit Embedding(OperandReader &reader);
  Operand table{};
  Operand indices{};
  Operand result{};
  std::optional<int64_t> paddingIndex{};
  std::optional<int64_t> firstIndex{};
  std::optional<int64_t> entries{};
};

struct GatedGrad {
  explicit GatedGrad(OperandReader &reader);
  Operand gradient{};
  Operand gate{};
  Operand up{};
  Operand gateGradient{};
  Operand upGradient{};
  ScalarFunction function{};
};

struct Gated {
  explicit Gated(OperandReader &reader);
  Operand gate{};
  Operand up{};
  Operand result{};
  ScalarFunction function{};
};

struct Gather {
  explicit Gather(OperandReader &reader);
  Operand input{};
  Operand indices{};
  Operand result{};
};

struct GlobalNorm {
  explicit GlobalNorm(OperandReader &reader);
  std::vector<Operand> inputs{};
  Operand norm{};
};

struct GroupedMatmul {
  explicit GroupedMatmul(OperandReader &reader);
  Operand input{};
  Operand weight{};
  Operand offsets{};
  Operand bias{};
  Operand addend{};
  Operand result{};
  bool transposed{};
};

struct GroupedSum {
  explicit GroupedSum(OperandReader &reader);
  Operand input{};
  Operand offsets{};
  Operand result{};
};

struct GroupedWeightGrad {
  explicit GroupedWeightGrad(OperandReader &reader);
  Operand lhs{};
  Operand rhs{};
  Operand offsets{};
  Operand result{};
};

struct JointMatmul {
  explicit JointMatmul(OperandReader &reader);
  std::vector<Operand> inputs{};
  std::vector<Operand> weights{};
  std::vector<Operand> biases{};
  std::vector<Operand> addends{};
  std::vector<Operand> sums{};
  bool transposed{};
  std::vector<int64_t> terms{};
  std::vector<float> scales{};
  std::vector<int64_t> biased{};
  std::vector<int64_t> added{};
};

struct LayerNormGrad {
  explicit LayerNormGrad(OperandReader &reader);
  Operand gradient{};
  Operand input{};
  Operand weight{};
  Operand addend{};
  Operand result{};
  double epsilon{};
};

struct LayerNorm {
  explicit LayerNorm(OperandReader &reader);
  Operand input{};
  Operand weight{};
  Operand bias{};
  Operand result{};
  double epsilon{};
};

struct LinearAttentionGrad {
  explicit LinearAttentionGrad(OperandReader &reader);
  Operand gradient{};
  Operand query{};
  Operand key{};
  Operand value{};
  Operand decay{};
  Operand beta{};
  Operand queryGradient{};
  Operand keyGradient{};
  Operand valueGradient{};
  Operand decayGradient{};
  Operand betaGradient{};
  bool delta{};
  std::optional<int64_t> firstHead{};
  std::optional<int64_t> group{};
};

struct LinearAttention {
  explicit LinearAttention(OperandReader &reader);
  Operand query{};
  Operand key{};
  Operand value{};
  Operand decay{};
  Operand beta{};
  Operand result{};
  bool delta{};
  std::optional<int64_t> firstHead{};
  std::optional<int64_t> group{};
};

struct LinearCrossEntropy {
  explicit LinearCrossEntropy(OperandReader &reader);
  Operand input{};
  Operand weight{};
  Operand labels{};
  Operand bias{};
  Operand gain{};
  Operand adapterInput{};
  Operand adapterWeight{};
  Operand bypass{};
  Operand tokenWeights{};
  Operand losses{};
  Operand correct{};
  Operand inputGradient{};
  Operand weightGradient{};
  Operand biasGradient{};
  Operand gainGradient{};
  Operand adapterInputGradient{};
  Operand adapterWeightGradient{};
  Operand bypassGradient{};
  int64_t chunk{};
  std::optional<double> scale{};
  std::optional<double> softcap{};
  std::optional<double> labelSmoothing{};
  std::optional<double> zLoss{};
  std::optional<int64_t> firstIndex{};
  std::optional<int64_t> entries{};
};

struct Linear {
  explicit Linear(OperandReader &reader);
  Operand input{};
  Operand weight{};
  Operand bias{};
  Operand addend{};
  Operand result{};
};

struct Matmul {
  explicit Matmul(OperandReader &reader);
  Operand input{};
  Operand weight{};
  Operand addend{};
  Operand result{};
};

struct Max {
  explicit Max(OperandReader &reader);
  Operand input{};
  Operand result{};
};

struct Mean {
  explicit Mean(OperandReader &reader);
  Operand input{};
  Operand result{};
};

struct Mul {
  explicit Mul(OperandReader &reader);
  Operand lhs{};
  Operand rhs{};
  Operand result{};
};

struct Pad {
  explicit Pad(OperandReader &reader);
  Operand input{};
  Operand result{};
  int64_t dim{};
  int64_t start{};
};

struct Pow {
  explicit Pow(OperandReader &reader);
  Operand input{};
  Operand result{};
  double exponent{};
};

struct Quantize {
  explicit Quantize(OperandReader &reader);
  Operand input{};
  Operand result{};
  std::optional<int64_t> seed{};
};

struct RmsNormGrad {
  explicit RmsNormGrad(OperandReader &reader);
  Operand gradient{};
  Operand input{};
  Operand weight{};
  Operand addend{};
  Operand result{};
  double epsilon{};
};

struct RmsNorm {
  explicit RmsNorm(OperandReader &reader);
  Operand input{};
  Operand weight{};
  Operand result{};
  double epsilon{};
};

struct Rope {
  explicit Rope(OperandReader &reader);
  Operand input{};
  Operand cos{};
  Operand sin{};
  Operand result{};
  bool inverse{};
  bool interleaved{};
  int64_t start{};
};

struct RotaryTable {
  explicit RotaryTable(OperandReader &reader);
  Operand positions{};
  Operand frequencies{};
  Operand cos{};
  Operand sin{};
  double scale{};
};

struct Scatter {
  explicit Scatter(OperandReader &reader);
  Operand input{};
  Operand indices{};
  Operand result{};
};

struct Select {
  explicit Select(OperandReader &reader);
  Operand condition{};
  Operand onPositive{};
  Operand otherwise{};
  Operand result{};
};

struct SelectTokens {
  explicit SelectTokens(OperandReader &reader);
  Operand input{};
  Operand labels{};
  Operand result{};
};

struct SequenceMean {
  explicit SequenceMean(OperandReader &reader);
  Operand input{};
  Operand result{};
};

struct Slice {
  explicit Slice(OperandReader &reader);
  Operand input{};
  Operand result{};
  int64_t dim{};
  int64_t start{};
};

struct Softmax {
  explicit Softmax(OperandReader &reader);
  Operand input{};
  Operand result{};
};

struct SortChoices {
  explicit SortChoices(OperandReader &reader);
  Operand choices{};
  Operand places{};
  Operand offsets{};
};

struct SpreadTokens {
  explicit SpreadTokens(OperandReader &reader);
  Operand input{};
  Operand labels{};
  Operand result{};
};

struct SquaredNorms {
  explicit SquaredNorms(OperandReader &reader);
  Operand weight{};
  Operand left{};
  Operand right{};
  Operand result{};
  int64_t dim{};
  double scale{};
};

struct Sub {
  explicit Sub(OperandReader &reader);
  Operand lhs{};
  Operand rhs{};
  Operand result{};
};

struct Sum {
  explicit Sum(OperandReader &reader);
  Operand input{};
  Operand result{};
};

struct TopK {
  explicit TopK(OperandReader &reader);
  Operand input{};
  Operand indices{};
};

struct Transpose {
  explicit Transpose(OperandReader &reader);
  Operand input{};
  Operand result{};
  std::vector<int64_t> permutation{};
};

struct UnaryGrad {
  explicit UnaryGrad(OperandReader &reader);
  Operand gradient{};
  Operand input{};
  Operand result{};
  ScalarFunction function{};
};

struct Unary {
  explicit Unary(OperandReader &reader);
  Operand input{};
  Operand result{};
  ScalarFunction function{};
};

struct WeightGrad {
  explicit WeightGrad(OperandReader &reader);
  Operand lhs{};
  Operand rhs{};
  Operand result{};
};

struct Write {
  explicit Write(OperandReader &reader);
  Operand value{};
  Operand slot{};
};
