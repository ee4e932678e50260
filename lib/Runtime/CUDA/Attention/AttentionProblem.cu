#include "AttentionProblem.h"

#include "Operands/Attention.h"

namespace graft::runtime::cuda::attention {
namespace {

constexpr int64_t kMaxHeadSize = 512;
/// With the limit on tokens, this keeps a grid's blocks below 2^31.
constexpr int64_t kMaxHeads = 1024;
/// Longer than any row with its last tile's padding.
constexpr int kNoWindow = 2 * kMaxTokenCapacity;

Heads headsOf(const Operand &operand) {
  if (!operand)
    return {};
  return {operand.data, static_cast<int>(operand.dim(1)), static_cast<int>(operand.dim(2)),
          operand.type.element};
}

Problem describeInputs(const KernelBuilder &builder, const AttentionInputs &inputs) {
  const AttentionSettings &settings = inputs.settings;
  const int64_t headSize = std::max(settings.headSize, settings.valueSize);
  builder.require(headSize <= kMaxHeadSize, "CUDA takes head sizes up to ", kMaxHeadSize, ", not ",
                  headSize);
  builder.require(settings.heads <= kMaxHeads, "CUDA takes up to ", kMaxHeads, " heads, not ",
                  settings.heads);
  Problem problem;
  problem.query = headsOf(inputs.query);
  problem.key = headsOf(inputs.key);
  problem.value = headsOf(inputs.value);
  problem.headSize = static_cast<int>(headSize);
  problem.bias = inputs.bias.as<float>();
  problem.chunk = static_cast<int>(settings.chunk);
  problem.window = settings.window == 0 ? kNoWindow : static_cast<int>(settings.window);
  // A group of more heads than this rank has splits them no differently.
  problem.group = static_cast<int>(std::min(settings.group, settings.heads));
  problem.absentHeads = problem.group - static_cast<int>(settings.firstHeadOf(1));
  problem.firstHead = settings.firstHead;
  problem.dropout = settings.dropout;

  constexpr double kLog2E = std::numbers::log2e;
  problem.scale = settings.scale;
  problem.dotFactor = static_cast<float>(settings.scale * kLog2E);
  if (settings.softCap != 0) {
    problem.dotFactor = settings.scale / settings.softCap;
    problem.cap = static_cast<float>(settings.softCap * kLog2E);
    problem.inverseCap = 1 / problem.cap;
  }
  return problem;
}

void choosePath(Problem &problem) {
  auto allAre = [&](ElementType element) {
    for (const Heads &heads :
         {problem.query, problem.queryGradient, problem.keyGradient, problem.valueGradient})
      if (heads.data && heads.element != element)
        return false;
    return true;
  };
  const auto isWholeChunks = [](const Heads &heads) {
    return heads.size * elementBytes(heads.element) % sizeof(uint4) == 0;
  };
  problem.onTensorCores = allAre(ElementType::BF16);
  problem.movesChunks = (problem.onTensorCores || allAre(ElementType::F32)) &&
                        isWholeChunks(problem.key) && isWholeChunks(problem.value);
}

} // namespace

Problem Problem::on(const Rows &hostRows, Context &context) const {
  requireWholeRows(hostRows);
  Problem problem = *this;
  problem.rows = context.uploadRows(hostRows);
  return problem;
}

Problem describeAttention(KernelBuilder &builder) {
  AttentionOperands op = readAttention(builder);
  Problem problem = describeInputs(builder, op);
  if (op.sinks)
    problem.sinks = Array(op.sinks);
  problem.output = headsOf(op.result);
  problem.logSumExp = op.logSumExp.as<float>();
  choosePath(problem);
  return problem;
}

Problem describeAttentionGrad(KernelBuilder &builder) {
  AttentionGradOperands op = readAttentionGrad(builder);
  Problem problem = describeInputs(builder, op);
  problem.output = headsOf(op.output);
  problem.logSumExp = op.logSumExp.as<float>();
  problem.gradient = headsOf(op.gradient);
  problem.queryGradient = headsOf(op.queryGradient);
  problem.keyGradient = headsOf(op.keyGradient);
  problem.valueGradient = headsOf(op.valueGradient);
  choosePath(problem);
  return problem;
}

} // namespace graft::runtime::cuda::attention
