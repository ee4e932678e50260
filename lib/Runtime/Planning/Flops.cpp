#include "Flops.h"

#include <algorithm>
#include <array>

namespace graft::runtime::planning {
namespace {

/// Of a query and a key that it sees.
double countPairs(int64_t window, const Rows &rows) {
  double pairs = 0;
  for (int64_t row = 0; row < rows.count(); ++row) {
    const int64_t length = rows.offsets[row + 1] - rows.offsets[row];
    const double reach = window == 0 ? length : std::min(window, length);
    pairs += length * reach - reach * (reach - 1) / 2;
  }
  return pairs;
}

double evaluateCost(const Instruction &instruction, const Rows &rows, bool countsRepeats) {
  const Cost &cost = instruction.cost;
  const bool isSelected = cost.skipsUnlabelled || instruction.extent.kind == ExtentKind::Selected;
  const double tokens = isSelected ? rows.selectedTokens() : rows.tokens();
  double flops = cost.flopsPerToken * tokens / instruction.extent.shares;
  if (cost.flopsPerPair != 0)
    flops += cost.flopsPerPair * countPairs(cost.window, rows);
  if (!countsRepeats)
    flops -= flops * cost.repeatedShare;
  if (instruction.body)
    for (const Instruction &inner : instruction.body->instructions)
      flops += evaluateCost(inner, rows, countsRepeats);
  return flops;
}

} // namespace

Flops countFlops(const Program &program, int64_t rowTokens) {
  const std::array<int64_t, 2> offsets = {0, rowTokens};
  const std::array<uint64_t, 1> randomKeys = {0};
  const Rows row{offsets, randomKeys};
  Flops flops;
  for (const auto &[id, function] : program.functions) {
    if (!program.isInStep(id.kind))
      continue;
    double &pass = id.kind == FunctionKind::Backward ? flops.backward : flops.forward;
    for (const Instruction &instruction : function.instructions) {
      const bool hasAllTokens = instruction.extent.kind == ExtentKind::Context;
      const int64_t parts = hasAllTokens ? 1 : program.mesh[Axis::Context];
      (instruction.cost.skipsUnlabelled ? flops.loss : pass) +=
          countFlops(instruction, row) / (rowTokens * parts);
    }
  }
  return flops;
}

double countFlops(const Instruction &instruction, const Rows &rows) {
  return evaluateCost(instruction, rows, /*countsRepeats=*/true);
}

double countNecessaryFlops(const Instruction &instruction, const Rows &rows) {
  return evaluateCost(instruction, rows, /*countsRepeats=*/false);
}

} // namespace graft::runtime::planning
