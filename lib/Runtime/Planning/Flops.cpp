#include "Flops.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace graft::runtime::planning {
namespace {

/// Whether it is a product by weights of `[out, in]`.
bool isLinear(const Instruction &instruction) {
  return instruction.op == "linear" ||
         (instruction.op == "joint_product" && instruction.attributes->value("transposed", false));
}

bool isMatmul(const Instruction &instruction) {
  return (instruction.op == "matmul" || instruction.op == "joint_product") &&
         !isLinear(instruction);
}

/// Calls `visit` with the instruction, or if it is a loop with those of its body.
template <typename Visit> void forEachInner(const Instruction &instruction, const Visit &visit) {
  if (!instruction.body)
    return visit(instruction);
  for (const Instruction &inner : instruction.body->instructions)
    visit(inner);
}

/// The products of attention's gradient. The first computes the scores again.
constexpr int kAttentionGradProducts = 5;

/// Counts for one micro-batch. The operands that follow have been checked by their kernels.
class FlopCounter {
public:
  FlopCounter(const Program &program, const Rows &rows) : program(program), rows(rows) {}

  /// `isSelected` is that of the instruction, or of the loop that holds it.
  double count(const Instruction &instruction, bool isSelected) const {
    const std::string &op = instruction.op;
    if (isLinear(instruction) || isMatmul(instruction))
      return 2 * countMatrixElements(instruction) * countTokens(instruction, isSelected);
    if (op == "weight_grad" || op == "accumulate_weight_grad")
      return 2 * countElements(instruction.outputs.front()) * countTokens(instruction, isSelected);
    if (op == "attention" || op == "attention_grad")
      return (op == "attention" ? 2 : kAttentionGradProducts) * 2 * countPairs(instruction) *
             countElements(instruction.inputs.front().value());
    if (op == "linear_cross_entropy")
      return 2 * countLossElements(instruction) * countTokens(instruction, /*isSelected=*/true);
    return 0;
  }

private:
  double countElements(BufferId buffer) const { return program.typeOf(buffer).staticElements(); }

  double countMatrixElements(const Instruction &instruction) const {
    double elements = 0;
    for (const std::optional<BufferId> &input : instruction.inputs)
      if (input && !program.typeOf(*input).hasTokenDim() && program.typeOf(*input).rank() == 2)
        elements += countElements(*input);
    return elements;
  }

  double countTokens(const Instruction &instruction, bool isSelected) const {
    const double tokens = isSelected ? rows.selectedTokens() : rows.tokens();
    const bool isShard = program.typeOf(instruction.inputs.front().value()).isTokenShard();
    return isShard ? tokens / program.mesh.tp : tokens;
  }

  /// Of a query and a key that it meets.
  double countPairs(const Instruction &attention) const {
    const int64_t window = attention.attributes->value("window", int64_t{0});
    double pairs = 0;
    for (int64_t row = 0; row < rows.count(); ++row) {
      const int64_t length = rows.offsets[row + 1] - rows.offsets[row];
      const double reach = window == 0 ? length : std::min(window, length);
      pairs += length * reach - reach * (reach - 1) / 2;
    }
    return pairs;
  }

  /// The elements of each weight, once for every product that it takes part in.
  double countLossElements(const Instruction &loss) const {
    const nlohmann::json wanted = loss.attributes->value("wrt", nlohmann::json::array());
    const auto countTerm = [&](size_t input, const char *inputName, size_t weight,
                               const char *weightName) -> double {
      if (input >= loss.inputs.size() || !loss.inputs[input])
        return 0;
      return countElements(loss.inputs[weight].value()) *
             (1 + std::count(wanted.begin(), wanted.end(), inputName) +
              std::count(wanted.begin(), wanted.end(), weightName));
    };
    return countTerm(0, "input", 1, "weight") + countTerm(5, "adapter_input", 6, "adapter_weight") +
           countTerm(7, "bypass", 1, "weight");
  }

  const Program &program;
  const Rows &rows;
};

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
    for (const Instruction &instruction : function.instructions)
      (instruction.op == "linear_cross_entropy" ? flops.loss : pass) +=
          countFlops(program, instruction, row) / rowTokens;
  }
  return flops;
}

double countFlops(const Program &program, const Instruction &instruction, const Rows &rows) {
  const FlopCounter counter(program, rows);
  double flops = 0;
  forEachInner(instruction, [&](const Instruction &inner) {
    flops += counter.count(inner, instruction.selected);
  });
  return flops;
}

NecessaryFlops::NecessaryFlops(const Program &program) : program(program) {
  for (const auto &[id, function] : program.functions)
    for (const Instruction &instruction : function.instructions)
      forEachInner(instruction, [&](const Instruction &inner) {
        if (id.kind == FunctionKind::Forward && isMatmul(inner))
          matmulModules.insert(inner.location);
      });
}

double NecessaryFlops::count(FunctionKind kind, const Instruction &instruction,
                             const Rows &rows) const {
  const FlopCounter counter(program, rows);
  double flops = 0;
  forEachInner(instruction, [&](const Instruction &inner) {
    if (kind == FunctionKind::Backward && repeatsForward(inner))
      return;
    const double all = counter.count(inner, instruction.selected);
    flops += inner.op == "attention_grad" ? all - all / kAttentionGradProducts : all;
  });
  return flops;
}

/// A gradient multiplies by a weight the other way round than the forward pass did.
bool NecessaryFlops::repeatsForward(const Instruction &instruction) const {
  return instruction.op == "attention" ||
         (isLinear(instruction) && !matmulModules.contains(instruction.location));
}

} // namespace graft::runtime::planning
