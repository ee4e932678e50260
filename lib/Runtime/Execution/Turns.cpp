#include "Turns.h"

#include "Distributed/Groups.h"
#include "Planning/Flops.h"

#include <nlohmann/json.hpp>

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
    before.push_back(before.back() +
                     planning::countFlops(program, instruction, {offsets, randomKeys}));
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
    // The loss trades numbers with the other ranks, so no cut of one rank's may pass it.
    followsGather &= instruction.op != "linear_cross_entropy";
    if (instruction.op != "start" || findGroup(instruction, program).axis != Axis::Tensor)
      continue;
    if (followsGather)
      turns.push_back(findMiddle(program, function, turns.back(), index));
    turns.push_back(index + 1);
    followsGather = instruction.attributes->at("kind") == "all_gather";
  }
  turns.push_back(function.instructions.size());
  return turns;
}

} // namespace graft::runtime
