// A roofline for each kernel, slowed where its thread blocks cannot fill the GPU.

#include "KernelTimes.h"

#include "CUDA/Attention/KeyGradientSplit.h"
#include "CUDA/Matmul/SkinnyGemmSplit.h"
#include "Planning/Flops.h"

#include "graft/Runtime/Error.h"

#include <nlohmann/json.hpp>

#include <numeric>

namespace graft::runtime::timeline {
namespace {

using cuda::SkinnyDepth;

/// The widest adapter that the skinny kernels take.
constexpr int64_t kMaxSkinnyWidth = 64;
constexpr double kGemmTileElements = 128 * 128;
constexpr double kQueryTileTokens = 128;
constexpr double kKeyTileTokens = 64;
/// Of the seven matmuls that attention's two gradient kernels compute.
constexpr double kKeyGradientShare = 4.0 / 7;
/// The logits are written, measured, replaced by their gradient, and read again.
constexpr double kPassesOverLogits = 5;

class KernelTimer {
public:
  KernelTimer(const Cluster &cluster, const Program &program, const Rows &rows)
      : cluster(cluster), program(program), rows(rows) {}

  void add(const Instruction &instruction);

  Work work;

private:
  void addMatmuls(const Instruction &instruction);
  void addMatmul(BufferId input, BufferId weight, BufferId result, bool accumulates);
  void addWeightGrad(const Instruction &instruction);
  void addSkinny(double bytes, SkinnyDepth depth, BufferId input);
  void addGemm(double resultElements, double depth, double bytes);
  void addAttention(const Instruction &attention, double flops);

  int64_t widthOf(BufferId buffer) const { return program.typeOf(buffer).staticElements(); }
  int64_t tokensOf(BufferId buffer) const {
    return ceilDiv(rows.tokens(), program.typeOf(buffer).extent.shares);
  }
  double bytesOf(BufferId buffer) const { return program.typeOf(buffer).bytes(rows.tokens()); }
  double bytesOfOperands(const Instruction &instruction) const;
  double fillOf(double blocks) const { return std::min(1.0, blocks / cluster.multiprocessors); }

  const Cluster &cluster;
  const Program &program;
  const Rows &rows;
};

double KernelTimer::bytesOfOperands(const Instruction &instruction) const {
  double bytes = 0;
  // A lookup reads only as much of its table as it writes.
  if (instruction.op == "embedding")
    return 2 * bytesOf(instruction.outputs.front());
  for (const std::optional<BufferId> &input : instruction.inputs)
    bytes += input ? bytesOf(*input) : 0;
  const bool readsOutputs = instruction.op == "accumulate" || instruction.op == "adamw";
  for (const BufferId output : instruction.outputs)
    bytes += (readsOutputs ? 2 : 1) * bytesOf(output);
  return bytes;
}

void KernelTimer::addSkinny(double bytes, SkinnyDepth depth, BufferId input) {
  const double fill =
      fillOf(cuda::splitSkinnyGemm(depth, tokensOf(input), widthOf(input)).blocks());
  work["adapters"] += cluster.launchSeconds + bytes / (cluster.skinnyGemmBytes * fill);
}

void KernelTimer::addGemm(double resultElements, double depth, double bytes) {
  const double rate = cluster.matmulFlops * fillOf(resultElements / kGemmTileElements);
  work[depth <= kMaxSkinnyWidth ? "adapters" : "matmuls"] +=
      cluster.launchSeconds +
      std::max(2 * resultElements * depth / rate, bytes / cluster.memoryBytes);
}

void KernelTimer::addMatmul(BufferId input, BufferId weight, BufferId result, bool accumulates) {
  if (isQuantized(program.typeOf(weight).element)) {
    const double expanded = widthOf(weight) * elementBytes(program.typeOf(input).element);
    work["other"] += cluster.launchSeconds + (bytesOf(weight) + expanded) / cluster.memoryBytes;
  }
  addGemm(static_cast<double>(tokensOf(result) * widthOf(result)), widthOf(input),
          bytesOf(input) + bytesOf(weight) + (accumulates ? 2 : 1) * bytesOf(result));
}

/// Each term is a GEMM of its own, except that skinny ones of one input read it once.
void KernelTimer::addMatmuls(const Instruction &instruction) {
  const auto terms = instruction.attributes->value("terms", std::vector<size_t>{1});
  const size_t allTerms = std::reduce(terms.begin(), terms.end());
  const BufferId first = instruction.inputs.front().value();
  const auto isSkinny = [&](BufferId result) { return widthOf(result) <= kMaxSkinnyWidth; };
  if (allTerms == terms.size() && std::ranges::all_of(instruction.outputs, isSkinny))
    return addSkinny(bytesOf(first), SkinnyDepth::Features, first);

  const bool hasAddend =
      std::ranges::any_of(std::span(instruction.inputs).subspan(2 * allTerms), [&](auto input) {
        return input && program.typeOf(*input).hasTokenDim();
      });
  size_t next = 0;
  for (size_t sum = 0; sum < terms.size(); ++sum)
    for (size_t term = 0; term < terms[sum]; ++term, ++next)
      addMatmul(instruction.inputs[next].value(), instruction.inputs[allTerms + next].value(),
                instruction.outputs[sum], hasAddend || term > 0);
}

void KernelTimer::addWeightGrad(const Instruction &instruction) {
  const BufferId lhs = instruction.inputs[0].value();
  const BufferId rhs = instruction.inputs[1].value();
  const double bytes = bytesOfOperands(instruction);
  if (std::min(widthOf(lhs), widthOf(rhs)) <= kMaxSkinnyWidth)
    addSkinny(bytes, SkinnyDepth::Tokens, widthOf(lhs) >= widthOf(rhs) ? lhs : rhs);
  else
    addGemm(widthOf(instruction.outputs.front()), tokensOf(lhs), bytes);
}

/// A kernel takes at least as long as its longest thread block, which has a row's last queries or
/// its first keys.
void KernelTimer::addAttention(const Instruction &attention, double flops) {
  // The gradient takes the result's gradient first.
  const BufferId keys = attention.inputs[attention.op == "attention" ? 1 : 2].value();
  const auto heads = static_cast<int>(program.typeOf(attention.inputs[0].value()).shape[1]);
  const auto keyHeads = static_cast<int>(program.typeOf(keys).shape[1]);
  const int group = static_cast<int>(ceilDiv(heads, keyHeads));
  const auto length = static_cast<int>(rows.offsets[1]);
  const double meanPairs = 0.5 * length * rows.tokens() * heads / cluster.multiprocessors;
  const auto timeKernel = [&](double share, double longestPairs) {
    return cluster.launchSeconds +
           share * flops / cluster.attentionFlops * std::max(1.0, longestPairs / meanPairs);
  };

  double &seconds = work["attention"];
  const double keyShare = attention.op == "attention" ? 0 : kKeyGradientShare;
  seconds += timeKernel(1 - keyShare, kQueryTileTokens * length);
  if (keyShare == 0)
    return;
  const int parts = cuda::attention::countKeyGradientParts(keyHeads, group, length);
  seconds += timeKernel(keyShare, kKeyTileTokens * length * group / parts);
  // The partial sums of dK and dV are written in fp32, and read again.
  if (parts > 1)
    seconds += cluster.launchSeconds +
               4.0 * sizeof(float) * parts * rows.tokens() * widthOf(keys) / cluster.memoryBytes;
}

void KernelTimer::add(const Instruction &instruction) {
  const std::string &op = instruction.op;
  if (op == "offload" || op == "fetch")
    throw InputError("offload is not modelled");
  if (op == "linear" || op == "matmul" || op == "joint_matmul")
    return addMatmuls(instruction);
  if (op == "weight_grad" || op == "accumulate_weight_grad")
    return addWeightGrad(instruction);

  const double flops = planning::countFlops(instruction, rows);
  if (op == "attention" || op == "attention_grad") {
    addAttention(instruction, flops);
  } else if (op == "linear_cross_entropy") {
    const TensorType &head = program.typeOf(instruction.inputs[1].value());
    const double logitBytes = static_cast<double>(rows.tokens() * head.shape.front()) *
                              elementBytes(program.typeOf(instruction.inputs[0].value()).element);
    work["matmuls"] += flops / cluster.matmulFlops;
    work["other"] += kPassesOverLogits * logitBytes / cluster.memoryBytes;
  } else {
    work["other"] += cluster.launchSeconds + bytesOfOperands(instruction) / cluster.memoryBytes;
  }
}

} // namespace

Work timeKernel(const Cluster &cluster, const Program &program, const Instruction &instruction,
                const Rows &rows) {
  if (instruction.starts || instruction.ends)
    return {};
  KernelTimer timer(cluster, program, rows);
  timer.add(instruction);
  if (instruction.body)
    for (const Instruction &inner : instruction.body->instructions)
      timer.add(inner);
  return std::move(timer.work);
}

} // namespace graft::runtime::timeline
