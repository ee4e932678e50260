// `joint_matmul`, as one panel matmul, or else term by term on oneDNN and the skinny loops.

#include "Kernels.h"
#include "Matmul/Matmuls.h"
#include "Matmul/PanelMatmul.h"
#include "Operands/Matmuls.h"

#include <utility>

namespace graft::runtime::cpu {
namespace {

class JointPanels {
public:
  JointPanels(KernelBuilder &builder, const JointMatmulOperands &op)
      : product(planPanelMatmul(builder, describe(op), builder.tokenCapacity())),
        inputs(std::make_shared<std::vector<std::vector<Elements>>>(op.sums.size())) {
    for (const MatmulSumOperands &sum : op.sums) {
      std::vector<Elements> &own = (*inputs)[operands.size()];
      for (const MatmulTerm &term : sum.terms)
        own.emplace_back(term.input);
      operands.push_back({own, Elements(sum.addend), Elements(sum.result)});
    }
  }

  void operator()(const Rows &rows, std::byte *workspace) const {
    product(rows.tokens(), operands, workspace);
  }

private:
  static std::vector<SumSpec> describe(const JointMatmulOperands &op) {
    std::vector<SumSpec> specs;
    for (const MatmulSumOperands &sum : op.sums) {
      specs.push_back({{}, Elements(sum.bias), sum.scale});
      for (const MatmulTerm &term : sum.terms)
        specs.back().weights.push_back({term.weight, op.transposed, op.type});
    }
    return specs;
  }

  PanelMatmul product;
  /// Shared, since `operands` point into them and a launch is copied.
  std::shared_ptr<std::vector<std::vector<Elements>>> inputs;
  std::vector<SumOperands> operands;
};

Launch planScaling(const Operand &result, float scale) {
  return [=](const Rows &rows, std::byte *) {
    forEachStage(result.type.elements(rows.tokens()), [&](int64_t first, int64_t count) {
      Stage stage;
      Elements piece = Elements(result) + first;
      float *values = piece.target(stage.data());
      simd().scale(piece.read(count, values), scale, values, count);
      piece.write(values, count);
    });
  };
}

Launch planTermByTerm(KernelBuilder &builder, const JointMatmulOperands &op) {
  std::vector<Launch> steps;
  builder.planInTurn(op.sums, [&](const MatmulSumOperands &sum) {
    Elements bias(sum.bias);
    Elements addend(sum.addend);
    Elements result(sum.result);
    builder.planInTurn(sum.terms, [&](const MatmulTerm &term) {
      WeightMatmul product =
          planWeightMatmul(builder, {.weight = {term.weight, op.transposed, op.type},
                                     .bias = std::exchange(bias, {}),
                                     .hasAddend = static_cast<bool>(addend),
                                     .inputType = op.type,
                                     .resultType = op.type,
                                     .maxTokens = builder.tokenCapacity()});
      steps.emplace_back([=, input = Elements(term.input)](const Rows &rows, std::byte *workspace) {
        product({rows.tokens(), input, addend, result}, workspace);
      });
      addend = result;
    });
    if (sum.scale != 1)
      steps.push_back(planScaling(sum.result, sum.scale));
  });
  return [steps](const Rows &rows, std::byte *workspace) {
    for (const Launch &step : steps)
      step(rows, workspace);
  };
}

} // namespace

Launch buildJointMatmul(KernelBuilder &builder) {
  JointMatmulOperands op = readJointMatmul(builder);
  return prefersPanels(op.type) ? JointPanels(builder, op) : planTermByTerm(builder, op);
}

} // namespace graft::runtime::cpu
