#include "Turns.h"

#include "Planning/Flops.h"

#include <array>

namespace graft::runtime {
namespace {

/// It only weighs attention against the matmuls.
constexpr int64_t kTypicalRowTokens = 4096;

/// The cut among the instructions from `begin` to `end` that best halves their FLOPs.
size_t findMiddle(const Program &program, const Function &function, size_t begin, size_t end) {
  const std::array<int64_t, 2> offsets = {0, std::min(program.tokenCapacity, kTypicalRowTokens)};
  const std::array<uint64_t, 1> randomKeys = {0};
  std::vector<double> before = {0};
  for (size_t index = begin; index < end; ++index) {
    const Instruction &instruction = function.instructions[index];
    before.push_back(before.back() + planning::countFlops(instruction, {offsets, randomKeys}));
  }
  const auto imbalance = [&](double flops) { return std::abs(2 * flops - before.back()); };
  return begin + (std::ranges::min_element(before, {}, imbalance) - before.begin());
}

} // namespace

std::vector<size_t> findTurns(const Program &program, const Function &function) {
  std::vector<size_t> turns = {0};
  bool followsGather = false;
  for (size_t index = 0; program.mesh.dualBatch && index < function.instructions.size(); ++index) {
    const Instruction &instruction = function.instructions[index];
    const std::optional<CollectiveStart> &start = instruction.starts;
    // No cut of one rank's may pass an instruction that trades with ranks of other FLOPs.
    const bool tradesHeads =
        start && start->kind == CollectiveKind::AllToAll && start->axis == Axis::Context;
    followsGather &= !instruction.exchanges && !tradesHeads;
    if (!start || start->axis != Axis::Tensor)
      continue;
    if (followsGather)
      turns.push_back(findMiddle(program, function, turns.back(), index));
    turns.push_back(index + 1);
    followsGather = start->kind == CollectiveKind::AllGather;
  }
  turns.push_back(function.instructions.size());
  return turns;
}

} // namespace graft::runtime
