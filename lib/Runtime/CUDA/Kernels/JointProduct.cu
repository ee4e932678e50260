// Chooses the kernels of a `joint_product`. Its workspace depends on shapes alone, since a plan is
// made without a GPU.

#include "CUDA/Hopper/ProductSums.h"
#include "CUDA/Kernels.h"
#include "LibrarySums.h"
#include "ThinProducts.h"
#include "Weights.h"

namespace graft::runtime::cuda {
namespace {

/// Below this, cuBLASLt's smaller tiles should make up for its extra passes. It is not measured.
constexpr double kLeastEfficiency = 0.7;

/// All terms' weights, each with room of its own to be expanded in.
std::vector<WeightFactor> planWeights(KernelBuilder &builder, const JointProductOperands &op) {
  std::vector<WeightFactor> weights;
  for (const ProductSumOperands &sum : op.sums)
    for (const ProductTerm &term : sum.terms)
      weights.emplace_back(builder, term.weight, op.type);
  return weights;
}

/// As the first halves of adapters are, and their gradients.
bool areThinOfOneInput(const JointProductOperands &op) {
  const Operand &first = op.sums.front().terms.front().input;
  return std::ranges::all_of(op.sums, [&](const ProductSumOperands &sum) {
    const Operand &input = sum.terms.front().input;
    return sum.terms.size() == 1 && !sum.bias && !sum.addend && input.data == first.data &&
           input.type == first.type && isThin(sum.result.dim(1), input.dim(1));
  });
}

Launch planThin(KernelBuilder &builder, const JointProductOperands &op) {
  std::vector<ThinProduct> products;
  for (const ProductSumOperands &sum : op.sums) {
    const int64_t width = sum.result.dim(1);
    products.push_back({{nullptr, width, op.transposed}, Array(sum.result), width, 1, sum.scale});
  }
  return [products, weights = planWeights(builder, op), input = op.sums.front().terms.front().input,
          partialSums = reserveThinPartialSums(builder),
          &context = builder.context()](const Rows &rows, std::byte *workspace) mutable {
    for (size_t index = 0; index < products.size(); ++index)
      products[index].factor.data = weights[index].expand(workspace);
    multiplyThin(context.getStream(), {input.data, rows.tokens(), true}, input.dim(1), products,
                 partialSums.in(workspace));
  };
}

hopper::ProductSums describeForHopper(const JointProductOperands &op) {
  hopper::ProductSums products;
  products.transposed = op.transposed;
  for (const ProductSumOperands &sum : op.sums) {
    products.sums.push_back({static_cast<int>(sum.terms.size()), sum.result.dim(1), Array(sum.bias),
                             sum.addend.data, sum.result.data, sum.scale});
    for (const ProductTerm &term : sum.terms)
      products.terms.push_back({term.input.data, nullptr, term.input.dim(1)});
  }
  return products;
}

/// The count of tokens decides, so a graph's shape does.
Launch planHopperOrLibrary(KernelBuilder &builder, const JointProductOperands &op,
                           hopper::ProductSums products) {
  Launch library;
  std::vector<WeightFactor> weights;
  builder.planInTurn(std::array{true, false}, [&](bool isLibrary) {
    if (isLibrary)
      library = planLibrarySums(builder, op);
    else
      weights = planWeights(builder, op);
  });
  Context &context = builder.context();
  const HopperUse use = context.getHopperKernels().matmul;
  if (use == HopperUse::Never)
    return library;
  products.prepare();
  // cuBLASLt takes a plain product in one pass too, and has more tiles to choose from.
  const bool savesPasses = products.terms.size() > 1 || op.sums.front().bias;
  return [=, &context](const Rows &rows, std::byte *workspace) mutable {
    const bool isFaster =
        savesPasses && products.efficiency(rows.tokens(), context) >= kLeastEfficiency;
    if (!isFaster && use != HopperUse::Always)
      return library(rows, workspace);
    for (size_t index = 0; index < weights.size(); ++index)
      products.terms[index].weight = weights[index].expand(workspace);
    products.run(rows.tokens(), context);
  };
}

Launch planSums(KernelBuilder &builder, const JointProductOperands &op) {
  if (op.type != ElementType::BF16)
    return planLibrarySums(builder, op);
  if (areThinOfOneInput(op))
    return planThin(builder, op);
  hopper::ProductSums products = describeForHopper(op);
  return products.fits() ? planHopperOrLibrary(builder, op, std::move(products))
                         : planLibrarySums(builder, op);
}

} // namespace

Launch buildJointProduct(KernelBuilder &builder) {
  return
      [sum = planSums(builder, readJointProduct(builder))](const Rows &rows, std::byte *workspace) {
        if (rows.tokens() > 0)
          sum(rows, workspace);
      };
}

} // namespace graft::runtime::cuda
