// The first terms of all sums, if they have one input, are a single matmul by their stacked
// weights, provided that stacking costs no copy. Each further term then adds to its sum as it is
// written.

#include "LibrarySums.h"

#include "CUDA/Kernels/Weights.h"
#include "CUDA/Threads.h"
#include "Linear.h"

#include <utility>

namespace graft::runtime::cuda {
namespace {

/// Some columns of a matrix with a row for each token.
struct Columns {
  Array matrix;
  int64_t first, stride;
};

/// result = scale * (sums + bias + addend)
__global__ void finishSum(Columns sums, Array bias, Array addend, float scale, Array result,
                          int64_t tokens, int64_t width) {
  awaitEarlierKernels();
  const auto [token, column, count] = myPlace(tokens, width);
  if (count == 0)
    return;
  const Pack values = sums.matrix.loadPack(token * sums.stride + sums.first + column, count);
  const Pack biases = bias ? bias.loadPack(column, count) : Pack{};
  const Pack addends = addend ? addend.loadPack(token * width + column, count) : Pack{};
  result.storePack(token * width + column, count, makePack([&](int index) {
                     return scale *
                            (values.values[index] + biases.values[index] + addends.values[index]);
                   }));
}

bool sharesFirstInput(const JointMatmulOperands &op) {
  return op.transposed && op.sums.size() > 1 &&
         std::ranges::all_of(op.sums, [&](const MatmulSumOperands &sum) {
           const auto &[input, weight] = sum.terms.front();
           const Operand &first = op.sums.front().terms.front().input;
           // Each weight must start at a whole pack of the stack.
           return input.data == first.data && input.type == first.type &&
                  weight.type.staticElements() % kPackElements == 0;
         });
}

/// Whether the first weights need no expanding, and already follow each other in memory.
bool isStoredStacked(const JointMatmulOperands &op) {
  const std::byte *next = op.sums.front().terms.front().weight.data;
  for (const MatmulSumOperands &sum : op.sums) {
    const Operand &weight = sum.terms.front().weight;
    if (weight.data != next || weight.type.element != op.type)
      return false;
    next += weight.type.staticElements() * elementBytes(op.type);
  }
  return true;
}

/// Whether all first weights are expanded into the workspace anyway, so that they can go side by
/// side. Copying one only to stack it would take longer than the single GEMM saves.
bool areAllExpanded(const JointMatmulOperands &op) {
  return std::ranges::all_of(op.sums, [&](const MatmulSumOperands &sum) {
    return sum.terms.front().weight.type.element != op.type;
  });
}

class LibrarySums {
public:
  LibrarySums(KernelBuilder &builder, const JointMatmulOperands &op)
      : op(op), gemmScratch(Gemm::reserveScratch(builder)) {
    if (sharesFirstInput(op) && (isStoredStacked(op) || areAllExpanded(op)))
      planStack(builder);
    int64_t firstColumn = 0;
    builder.planInTurn(op.sums, [&](const MatmulSumOperands &sum) {
      planSum(builder, sum, firstColumn);
      firstColumn += sum.result.dim(1);
    });
  }

  void operator()(const Rows &rows, std::byte *workspace) const {
    for (const Launch &step : steps)
      step(rows, workspace);
  }

private:
  /// The matmul by the stacked weights.
  struct Stack {
    Scratch<std::byte> sums;
    int64_t stride;
  };

  GemmSpec describe(const Operand &input, int64_t columns, int64_t resultStride) const {
    return {.form = op.transposed ? GemmSpec::Form::Linear : GemmSpec::Form::Matmul,
            .factorType = op.type,
            .resultType = op.type,
            .depth = input.dim(1),
            .columns = columns,
            .lhsStride = input.dim(1),
            .resultStride = resultStride};
  }

  void planStack(KernelBuilder &builder) {
    const auto [input, firstWeight] = op.sums.front().terms.front();
    const int64_t bytes = elementBytes(op.type);
    int64_t columns = 0;
    for (const MatmulSumOperands &sum : op.sums)
      columns += sum.result.dim(1);
    const int64_t stride = roundUp(columns, kPackElements);
    const auto sums = builder.scratch<std::byte>(builder.paddedCapacity() * stride * bytes);
    stack = {sums, stride};

    std::optional<Scratch<std::byte>> copy;
    if (!isStoredStacked(op)) {
      copy = builder.scratch<std::byte>(columns * input.dim(1) * bytes);
      Scratch<std::byte> part = *copy;
      for (const MatmulSumOperands &sum : op.sums) {
        const Operand &weight = sum.terms.front().weight;
        steps.emplace_back([factor = WeightFactor(builder, weight, op.type, part)](
                               const Rows &, std::byte *workspace) { factor.expand(workspace); });
        part.offset += weight.type.staticElements() * bytes;
      }
    }
    const Gemm gemm(builder, describe(input, columns, stride), builder.tokenCapacity(),
                    gemmScratch);
    steps.emplace_back([gemm, copy, sums, lhs = input.data,
                        stored = firstWeight.data](const Rows &rows, std::byte *workspace) {
      gemm.run(rows.tokens(), {lhs, copy ? copy->in(workspace) : stored, sums.in(workspace)},
               workspace);
    });
  }

  void planSum(KernelBuilder &builder, const MatmulSumOperands &sum, int64_t firstColumn) {
    std::span<const MatmulTerm> terms = sum.terms;
    const Operand none;
    float scale = sum.scale;
    if (!stack) {
      planTerm(builder, terms.front(), sum.bias, sum.addend, sum.result);
    } else if (terms.size() > 1 && !sum.bias && !sum.addend &&
               firstColumn * elementBytes(op.type) % kBufferAlignment == 0) {
      terms = terms.subspan(1);
      planTermOnStack(builder, terms.front(), firstColumn, sum.result);
    } else {
      planUnstacking(builder, sum, firstColumn, terms.size() == 1 ? std::exchange(scale, 1) : 1);
    }
    builder.planInTurn(terms.subspan(1), [&](const MatmulTerm &term) {
      planTerm(builder, term, /*bias=*/none, /*addend=*/sum.result, sum.result);
    });
    if (scale != 1)
      planScaling(builder, sum.result, scale);
  }

  void planTerm(KernelBuilder &builder, const MatmulTerm &term, const Operand &bias,
                const Operand &addend, const Operand &result) {
    const WeightFactor weight(builder, term.weight, op.type);
    const BiasedGemm gemm(builder, describe(term.input, result.dim(1), result.dim(1)), bias,
                          builder.tokenCapacity(), gemmScratch);
    steps.emplace_back([=](const Rows &rows, std::byte *workspace) {
      gemm.run(rows.tokens(), {term.input.data, weight.expand(workspace), result.data, addend.data},
               workspace);
    });
  }

  /// The term takes its addend from the stack, which then needs no pass of its own to split it.
  void planTermOnStack(KernelBuilder &builder, const MatmulTerm &term, int64_t firstColumn,
                       const Operand &result) {
    const WeightFactor weight(builder, term.weight, op.type);
    GemmSpec spec = describe(term.input, result.dim(1), result.dim(1));
    spec.addendStride = stack->stride;
    const Gemm gemm(builder, spec, builder.tokenCapacity(), gemmScratch);
    const Scratch<std::byte> addend{stack->sums.offset + firstColumn * elementBytes(op.type)};
    steps.emplace_back([=](const Rows &rows, std::byte *workspace) {
      gemm.run(rows.tokens(),
               {term.input.data, weight.expand(workspace), result.data, addend.in(workspace)},
               workspace);
    });
  }

  void planUnstacking(KernelBuilder &builder, const MatmulSumOperands &sum, int64_t firstColumn,
                      float scale) {
    steps.emplace_back([sum, firstColumn, scale, from = *stack,
                        &context = builder.context()](const Rows &rows, std::byte *workspace) {
      const int64_t width = sum.result.dim(1);
      const Array sums(sum.result.type.element, from.sums.in(workspace));
      launch(finishSum, overPacks(rows.tokens(), width), context.getStream(),
             Columns{sums, firstColumn, from.stride}, Array(sum.bias), Array(sum.addend), scale,
             Array(sum.result), rows.tokens(), width);
    });
  }

  void planScaling(KernelBuilder &builder, const Operand &result, float scale) {
    steps.emplace_back(
        [result, scale, &context = builder.context()](const Rows &rows, std::byte *) {
          const int64_t width = result.dim(1);
          launch(finishSum, overPacks(rows.tokens(), width), context.getStream(),
                 Columns{Array(result), 0, width}, Array(), Array(), scale, Array(result),
                 rows.tokens(), width);
        });
  }

  JointMatmulOperands op;
  Scratch<std::byte> gemmScratch;
  std::optional<Stack> stack;
  std::vector<Launch> steps;
};

} // namespace

Launch planLibrarySums(KernelBuilder &builder, const JointMatmulOperands &op) {
  return LibrarySums(builder, op);
}

} // namespace graft::runtime::cuda
