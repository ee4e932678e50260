// `linear`, `matmul`, and both forms of `weight_grad`.

#include "Kernels.h"
#include "Matmul/Matmuls.h"
#include "Operands/Matmuls.h"

namespace graft::runtime::cpu {

static Launch buildGemm(KernelBuilder &builder, bool isLinear) {
  MatmulOperands op = readMatmul(builder, isLinear);
  ElementType type = op.input.type.element;
  Weight weight{op.weight, /*transposed=*/isLinear, type};
  WeightMatmul product = planWeightMatmul(builder, {.weight = weight,
                                                    .bias = Elements(op.bias),
                                                    .hasAddend = static_cast<bool>(op.addend),
                                                    .inputType = type,
                                                    .resultType = type,
                                                    .maxTokens = builder.tokenCapacity()});
  return [=](const Rows &rows, std::byte *workspace) {
    product({rows.tokens(), Elements(op.input), Elements(op.addend), Elements(op.result)},
            workspace);
  };
}

static Launch buildOuterProduct(KernelBuilder &builder, bool accumulates) {
  const WeightGradOperands op(builder);
  OuterProduct product = planOuterProduct(
      builder, {op.lhs.type.element, op.lhs.dim(1), op.rhs.dim(1), builder.tokenCapacity()});
  return [=](const Rows &rows, std::byte *workspace) {
    product({rows.tokens(), Elements(op.lhs), Elements(op.rhs), op.result.as<float>(), accumulates},
            workspace);
  };
}

Launch buildLinear(KernelBuilder &builder) { return buildGemm(builder, /*isLinear=*/true); }

Launch buildMatmul(KernelBuilder &builder) { return buildGemm(builder, /*isLinear=*/false); }

Launch buildWeightGrad(KernelBuilder &builder) {
  return buildOuterProduct(builder, /*accumulates=*/false);
}

Launch buildAccumulateWeightGrad(KernelBuilder &builder) {
  return buildOuterProduct(builder, /*accumulates=*/true);
}

} // namespace graft::runtime::cpu
