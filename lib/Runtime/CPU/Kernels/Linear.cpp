// `linear`, `matmul`, and both forms of `weight_grad`.

#include "Kernels.h"
#include "Matmul/Products.h"
#include "Operands/Products.h"

namespace graft::runtime::cpu {

static Launch buildProduct(KernelBuilder &builder, bool isLinear) {
  ProductOperands op = readProduct(builder, isLinear);
  ElementType type = op.input.type.element;
  Weight weight{op.weight, /*transposed=*/isLinear, type};
  WeightProduct product = planWeightProduct(builder, {.weight = weight,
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
  WeightGradOperands op = readWeightGrad(builder);
  OuterProduct product = planOuterProduct(
      builder, {op.lhs.type.element, op.lhs.dim(1), op.rhs.dim(1), builder.tokenCapacity()});
  return [=](const Rows &rows, std::byte *workspace) {
    product({rows.tokens(), Elements(op.lhs), Elements(op.rhs), op.result.as<float>(), accumulates},
            workspace);
  };
}

Launch buildLinear(KernelBuilder &builder) { return buildProduct(builder, /*isLinear=*/true); }

Launch buildMatmul(KernelBuilder &builder) { return buildProduct(builder, /*isLinear=*/false); }

Launch buildWeightGrad(KernelBuilder &builder) {
  return buildOuterProduct(builder, /*accumulates=*/false);
}

Launch buildAccumulateWeightGrad(KernelBuilder &builder) {
  return buildOuterProduct(builder, /*accumulates=*/true);
}

} // namespace graft::runtime::cpu
