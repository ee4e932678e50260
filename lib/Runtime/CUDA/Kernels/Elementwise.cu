// Kernels that treat each element alone. A thread mostly takes one pack.

#include "Operands/Elementwise.h"

#include "CUDA/Dropout.h"
#include "CUDA/Kernels.h"
#include "CUDA/UsualArrays.h"
#include "Functions.h"
#include "Views.h"

namespace graft::runtime::cuda {
namespace {

__device__ __forceinline__ Pack multiply(const Pack &lhs, const Pack &rhs) {
  return makePack([&](int index) { return lhs.values[index] * rhs.values[index]; });
}

__global__ void combine(Arithmetic op, View lhs, View rhs, Array result, Sweep sweep) {
  awaitEarlierKernels();
  const auto [row, column, count] = myPlace(sweep.rows, sweep.width);
  if (count == 0)
    return;
  const int64_t first = row + column;
  const Pack left = lhs.loadPack(first, count);
  const Pack right = rhs.loadPack(first, count);
  result.storePack(first, count, makePack([&](int index) {
                     const float a = left.values[index];
                     const float b = right.values[index];
                     if (op == Arithmetic::Div)
                       return a / b;
                     if (op == Arithmetic::Mul)
                       return a * b;
                     return op == Arithmetic::Add ? a + b : a - b;
                   }));
}

__global__ void selectElements(View condition, View onPositive, View otherwise, Array result,
                               Sweep sweep) {
  awaitEarlierKernels();
  const auto [row, column, count] = myPlace(sweep.rows, sweep.width);
  if (count == 0)
    return;
  const int64_t first = row + column;
  const Pack signs = condition.loadPack(first, count);
  const Pack chosen = onPositive.loadPack(first, count);
  const Pack others = otherwise.loadPack(first, count);
  result.storePack(first, count, makePack([&](int index) {
                     return signs.values[index] > 0 ? chosen.values[index] : others.values[index];
                   }));
}

__global__ void raiseToPower(Array input, float exponent, Array result, int64_t elements) {
  awaitEarlierKernels();
  const auto [row, first, count] = myPlace(1, elements);
  if (count == 0)
    return;
  const Pack bases = input.loadPack(first, count);
  result.storePack(first, count, exponent == 2 ? multiply(bases, bases) : makePack([&](int index) {
                     return powf(bases.values[index], exponent);
                   }));
}

/// Gives the gradient, if there is an incoming one.
__global__ void clamp(Array gradient, Array input, float lower, float upper, Array result,
                      int64_t elements) {
  awaitEarlierKernels();
  const auto [row, first, count] = myPlace(1, elements);
  if (count == 0)
    return;
  const Pack inputs = input.loadPack(first, count);
  const Pack incoming = gradient ? gradient.loadPack(first, count) : Pack{};
  result.storePack(first, count, makePack([&](int index) {
                     const float x = inputs.values[index];
                     if (gradient)
                       return lower < x && x < upper ? incoming.values[index] : 0;
                     // Unlike fmaxf and fminf, comparisons keep a NaN.
                     const float raised = x < lower ? lower : x;
                     return upper < raised ? upper : raised;
                   }));
}

template <typename Values>
__global__ void activate(ScalarFunction function, Values input, Values up, Values result,
                         int64_t elements) {
  awaitEarlierKernels();
  const auto [row, first, count] = myPlace(1, elements);
  if (count == 0)
    return;
  const Pack factors = up ? up.loadPack(first, count) : Pack{};
  const Pack values = evaluate(function, input.loadPack(first, count)).values;
  result.storePack(first, count, up ? multiply(values, factors) : values);
}

template <typename Values>
__global__ void activateGrad(ScalarFunction function, Values gradient, Values input, Values up,
                             Values inputGradient, Values upGradient, int64_t elements) {
  awaitEarlierKernels();
  const auto [row, first, count] = myPlace(1, elements);
  if (count == 0)
    return;
  const Pack inputs = input.loadPack(first, count);
  Pack incoming = gradient.loadPack(first, count);
  // Without a branch, all three loads are under way at once.
  const Pack factors = (up ? Values(up) : Values(input)).loadPack(first, count);
  const Tangents activation = evaluate(function, inputs);
  if (up) {
    upGradient.storePack(first, count, multiply(incoming, activation.values));
    incoming = multiply(incoming, factors);
  }
  inputGradient.storePack(first, count, multiply(incoming, activation.slopes));
}

/// A warp takes a run's worth of one token's elements, so that each key serves several packs.
template <typename A>
__global__ void drop(Dropout dropout, DeviceRows rows, typename A::Activations input,
                     typename A::Activations result, int64_t tokens, int64_t width,
                     int64_t firstElement) {
  awaitEarlierKernels();
  constexpr int kRun = kDropoutRunElements;
  constexpr int kStride = kWarpSize * kPackElements;
  const int64_t stretches = ceilDiv(width, kRun);
  const int64_t token = myWarp() / stretches;
  if (token >= tokens)
    return;
  const int64_t start = myWarp() % stretches * kRun;
  const int64_t first = token * width + start;
  const auto load = [&](int64_t column, int count) {
    return input.loadPack(first + column, count);
  };
  const LoadedPacks<A, kRun / kStride, decltype(load)> packs(
      lane() * kPackElements, kStride, min(int64_t{kRun}, width - start), load);

  const int64_t row = rows.find(token);
  const auto keyOfRun = [&](int64_t element) {
    return dropout.keyOf(rows.randomKeys[row], token - rows.offsets[row], element);
  };
  // On a rank's part, the warp's elements can reach into the next run.
  const auto skipped = static_cast<uint32_t>((firstElement + start) % kRun);
  const uint64_t key = keyOfRun(firstElement + start - skipped);
  const uint64_t nextKey = skipped != 0 ? keyOfRun(firstElement + start - skipped + kRun) : key;
  packs.forEach([&](const Pack &pack, int64_t column, int count) {
    result.storePack(first + column, count, makePack([&](int index) {
                       const auto place = static_cast<uint32_t>(skipped + column + index);
                       return pack.values[index] * dropoutFactor(dropout.rate,
                                                                 place < kRun ? key : nextKey,
                                                                 place % kRun);
                     }));
  });
}

Launch buildArithmetic(KernelBuilder &builder, Arithmetic arithmetic,
                       const ArithmeticOperands &op) {
  const View lhs{Array(op.lhs), Strides(op.lhsDims)};
  const View rhs{Array(op.rhs), Strides(op.rhsDims)};
  const bool inPacks = lhs.strides.keepsPacks() && rhs.strides.keepsPacks();
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const Sweep sweep(op.result.type.elements(rows.tokens()), inPacks);
    launch(combine, sweep.shape(), context.getStream(), arithmetic, lhs, rhs, Array(op.result),
           sweep);
  };
}

Launch buildActivation(KernelBuilder &builder, const ActivationOperands &op) {
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t elements = op.result.type.elements(rows.tokens());
    const Array input(op.input), up(op.up), result(op.result);
    chooseArrays(elements, {input, up, result}, {}, [&]<typename A>(A) {
      launch(activate<typename A::Activations>, overPacks(1, elements), context.getStream(),
             op.function, input, up, result, elements);
    });
  };
}

Launch buildActivationGrad(KernelBuilder &builder, const ActivationGradOperands &op) {
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t elements = op.input.type.elements(rows.tokens());
    const Array gradient(op.gradient), input(op.input), up(op.up);
    const Array inputGradient(op.inputGradient), upGradient(op.upGradient);
    chooseArrays(
        elements, {gradient, input, up, inputGradient, upGradient}, {}, [&]<typename A>(A) {
          launch(activateGrad<typename A::Activations>, overPacks(1, elements), context.getStream(),
                 op.function, gradient, input, up, inputGradient, upGradient, elements);
        });
  };
}

template <typename Op> Launch buildClamping(KernelBuilder &builder, const Op &op, Array gradient) {
  const auto lower = static_cast<float>(op.lower.value_or(-INFINITY));
  const auto upper = static_cast<float>(op.upper.value_or(INFINITY));
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t elements = op.result.type.elements(rows.tokens());
    launch(clamp, overPacks(1, elements), context.getStream(), gradient, Array(op.input), lower,
           upper, Array(op.result), elements);
  };
}

} // namespace

Launch buildAdd(KernelBuilder &builder) {
  return buildArithmetic(builder, Arithmetic::Add, readArithmetic(builder));
}

Launch buildSub(KernelBuilder &builder) {
  return buildArithmetic(builder, Arithmetic::Sub, readArithmetic(builder));
}

Launch buildMul(KernelBuilder &builder) {
  return buildArithmetic(builder, Arithmetic::Mul, readArithmetic(builder));
}

Launch buildDiv(KernelBuilder &builder) {
  return buildArithmetic(builder, Arithmetic::Div, readArithmetic(builder));
}

Launch buildAccumulate(KernelBuilder &builder) {
  return buildArithmetic(builder, Arithmetic::Add, readAccumulate(builder));
}

Launch buildSelect(KernelBuilder &builder) {
  const SelectOperands op = readSelect(builder);
  const View condition{Array(op.condition), Strides(op.conditionDims)};
  const View onPositive{Array(op.onPositive), Strides(op.onPositiveDims)};
  const View otherwise{Array(op.otherwise), Strides(op.otherwiseDims)};
  const bool inPacks = condition.strides.keepsPacks() && onPositive.strides.keepsPacks() &&
                       otherwise.strides.keepsPacks();
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const Sweep sweep(op.result.type.elements(rows.tokens()), inPacks);
    launch(selectElements, sweep.shape(), context.getStream(), condition, onPositive, otherwise,
           Array(op.result), sweep);
  };
}

Launch buildUnary(KernelBuilder &builder) { return buildActivation(builder, readUnary(builder)); }

Launch buildGated(KernelBuilder &builder) { return buildActivation(builder, readGated(builder)); }

Launch buildUnaryGrad(KernelBuilder &builder) {
  return buildActivationGrad(builder, readUnaryGrad(builder));
}

Launch buildGatedGrad(KernelBuilder &builder) {
  return buildActivationGrad(builder, readGatedGrad(builder));
}

Launch buildPow(KernelBuilder &builder) {
  return [op = readPow(builder), &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t elements = op.result.type.elements(rows.tokens());
    launch(raiseToPower, overPacks(1, elements), context.getStream(), Array(op.input), op.exponent,
           Array(op.result), elements);
  };
}

Launch buildClamp(KernelBuilder &builder) {
  return buildClamping(builder, ops::Clamp(builder), Array());
}

Launch buildClampGrad(KernelBuilder &builder) {
  const ops::ClampGrad op(builder);
  return buildClamping(builder, op, Array(op.gradient));
}

Launch buildDropout(KernelBuilder &builder) {
  return [op = readDropout(builder), &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t width = op.input.type.staticElements();
    const DeviceRows deviceRows = context.uploadRows(rows);
    const LaunchShape shape = overWarps(rows.tokens() * ceilDiv(width, kDropoutRunElements));
    const Array input(op.input), result(op.result);
    chooseArrays(width, {input, result}, {}, [&]<typename A>(A) {
      launch(drop<A>, shape, context.getStream(), op.dropout, deviceRows, input, result,
             rows.tokens(), width, op.firstElement);
    });
  };
}

} // namespace graft::runtime::cuda
