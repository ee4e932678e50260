// Chooses the kernels of a `joint_matmul`. Its workspace depends on shapes alone, since a plan is
// made without a GPU.

#include "CUDA/Hopper/MatmulSums.h"
#include "CUDA/Kernels.h"
#include "CUDA/Kernels/Weights.h"
#include "LibrarySums.h"
#include "SkinnyBatch.h"

namespace graft::runtime::cuda {
namespace {

/// cuBLASLt must win clearly, since each of its many kernels takes 3 ms to load at its first use.
constexpr double kLibraryHandicap = 1.1;

/// All terms' weights, each with room of its own to be expanded in.
std::vector<WeightFactor> planWeights(KernelBuilder &builder, const JointMatmulOperands &op) {
  std::vector<WeightFactor> weights;
  for (const MatmulSumOperands &sum : op.sums)
    for (const MatmulTerm &term : sum.terms)
      weights.emplace_back(builder, term.weight, op.type);
  return weights;
}

/// As the first halves of adapters are, and their gradients.
bool areSkinny(const JointMatmulOperands &op) {
  return std::ranges::all_of(op.sums, [&](const MatmulSumOperands &sum) {
    return sum.terms.size() == 1 && !sum.bias && !sum.addend &&
           isSkinny(sum.result.dim(1), sum.terms.front().input.dim(1));
  });
}

Launch planSkinny(KernelBuilder &builder, const JointMatmulOperands &op) {
  const Scratch<float> partialSums = SkinnyBatch::reservePartialSums(builder);
  return [=, weights = planWeights(builder, op),
          &batch = builder.skinnyGemms()](const Rows &rows, std::byte *workspace) {
    for (size_t index = 0; index < weights.size(); ++index) {
      const MatmulSumOperands &sum = op.sums[index];
      const Operand &input = sum.terms.front().input;
      batch.add(SkinnyInput::of(input.data, rows.tokens(), input.dim(1), SkinnyDepth::Features),
                {.factor = weights[index].expand(workspace),
                 .result = sum.result.data,
                 .rank = static_cast<int>(sum.result.dim(1)),
                 .isRankMajor = op.transposed,
                 .scale = sum.scale},
                partialSums.in(workspace));
    }
  };
}

/// What cuBLASLt takes, with a launch and a pass over the result for each term and bias. The rates
/// are an H100's.
double estimateLibrarySeconds(const hopper::MatmulSums &products, int64_t tokens) {
  constexpr double kLaunchSeconds = 4.5e-6, kFlops = 650e12, kBytes = 2.5e12;
  constexpr double kElementBytes = sizeof(__nv_bfloat16);
  const auto rows = static_cast<double>(tokens);
  double seconds = 0;
  auto term = products.terms.begin();
  for (const hopper::MatmulSums::Sum &sum : products.sums) {
    const auto columns = static_cast<double>(sum.columns);
    for (int index = 0; index < sum.terms; ++index, ++term) {
      const auto depth = static_cast<double>(term->depth);
      const double elements = (rows + columns) * depth + (index > 0 ? 2 : 1) * rows * columns;
      seconds += kLaunchSeconds +
                 std::max(2 * rows * columns * depth / kFlops, kElementBytes * elements / kBytes);
    }
    if (sum.bias)
      seconds += kLaunchSeconds + 2 * sizeof(float) * rows * columns / kBytes;
  }
  return seconds;
}

hopper::MatmulSums describeForHopper(const JointMatmulOperands &op) {
  hopper::MatmulSums products;
  products.transposed = op.transposed;
  for (const MatmulSumOperands &sum : op.sums) {
    products.sums.push_back({static_cast<int>(sum.terms.size()), sum.result.dim(1), Array(sum.bias),
                             sum.addend.data, sum.result.data, sum.scale});
    for (const MatmulTerm &term : sum.terms)
      products.terms.push_back({term.input.data, nullptr, term.input.dim(1)});
  }
  return products;
}

/// The count of tokens decides, so a graph's shape does.
Launch planHopperOrLibrary(KernelBuilder &builder, const JointMatmulOperands &op,
                           hopper::MatmulSums products) {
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
  // cuBLASLt takes a plain matmul in one pass too, and has more tiles to choose from.
  const bool savesPasses = products.terms.size() > 1 || op.sums.front().bias;
  return [=, &context](const Rows &rows, std::byte *workspace) mutable {
    const bool isFaster =
        savesPasses && products.estimateSeconds(rows.tokens(), context) <
                           kLibraryHandicap * estimateLibrarySeconds(products, rows.tokens());
    if (!isFaster && use != HopperUse::Always)
      return library(rows, workspace);
    for (size_t index = 0; index < weights.size(); ++index)
      products.terms[index].weight = weights[index].expand(workspace);
    products.run(rows.tokens(), context);
  };
}

Launch planSums(KernelBuilder &builder, const JointMatmulOperands &op) {
  if (op.type != ElementType::BF16)
    return planLibrarySums(builder, op);
  if (areSkinny(op))
    return planSkinny(builder, op);
  hopper::MatmulSums products = describeForHopper(op);
  return products.fits() ? planHopperOrLibrary(builder, op, std::move(products))
                         : planLibrarySums(builder, op);
}

} // namespace

Launch buildJointMatmul(KernelBuilder &builder) {
  return
      [sum = planSums(builder, readJointMatmul(builder))](const Rows &rows, std::byte *workspace) {
        if (rows.tokens() > 0)
          sum(rows, workspace);
      };
}

} // namespace graft::runtime::cuda
