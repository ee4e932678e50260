// Kernels that treat each element alone. A task is a run of the flattened result.

#include "Operands/Elementwise.h"

#include "Kernels.h"
#include "StridedView.h"

#include <cmath>

namespace graft::runtime::cpu {
namespace {

/// Fills `result` by calling `compute(first, count, values)` for pieces that fit a `Stage`.
template <typename Compute> Launch fill(const Operand &result, Compute compute) {
  return [=](const Rows &rows, std::byte *) {
    forEachStage(result.type.elements(rows.tokens()), [&](int64_t first, int64_t count) {
      Stage stage;
      Elements piece = Elements(result) + first;
      float *values = piece.target(stage.data());
      compute(first, count, values);
      piece.write(values, count);
    });
  };
}

/// A piece of an operand, as fp32.
class Piece {
public:
  Piece(const Operand &operand, int64_t first, int64_t count)
      : start((Elements(operand) + first).read(count, stage.data())) {}
  Piece(const StridedView &view, int64_t first, int64_t count)
      : start(view.read(first, count, stage.data())) {}

  const float *values() const { return start; }

private:
  Stage stage;
  const float *start;
};

Launch buildArithmetic(Arithmetic arithmetic, const ArithmeticOperands &op) {
  StridedView lhs(Elements(op.lhs), op.lhsDims);
  StridedView rhs(Elements(op.rhs), op.rhsDims);
  return fill(op.result, [=](int64_t first, int64_t count, float *values) {
    simd().combine(arithmetic, Piece(lhs, first, count).values(), Piece(rhs, first, count).values(),
                   values, count);
  });
}

} // namespace

Launch buildAdd(KernelBuilder &builder) {
  return buildArithmetic(Arithmetic::Add, readArithmetic(builder));
}

Launch buildSub(KernelBuilder &builder) {
  return buildArithmetic(Arithmetic::Sub, readArithmetic(builder));
}

Launch buildMul(KernelBuilder &builder) {
  return buildArithmetic(Arithmetic::Mul, readArithmetic(builder));
}

Launch buildDiv(KernelBuilder &builder) {
  return buildArithmetic(Arithmetic::Div, readArithmetic(builder));
}

Launch buildAccumulate(KernelBuilder &builder) {
  return buildArithmetic(Arithmetic::Add, readAccumulate(builder));
}

Launch buildSelect(KernelBuilder &builder) {
  SelectOperands op = readSelect(builder);
  StridedView condition(Elements(op.condition), op.conditionDims);
  StridedView onPositive(Elements(op.onPositive), op.onPositiveDims);
  StridedView otherwise(Elements(op.otherwise), op.otherwiseDims);
  return fill(op.result, [=](int64_t first, int64_t count, float *values) {
    simd().select(Piece(condition, first, count).values(), Piece(onPositive, first, count).values(),
                  Piece(otherwise, first, count).values(), values, count);
  });
}

Launch buildPow(KernelBuilder &builder) {
  PowOperands op = readPow(builder);
  return fill(op.result, [=](int64_t first, int64_t count, float *values) {
    Piece bases(op.input, first, count);
    if (op.exponent == 2)
      simd().combine(Arithmetic::Mul, bases.values(), bases.values(), values, count);
    else
      std::transform(bases.values(), bases.values() + count, values,
                     [&](float base) { return std::pow(base, op.exponent); });
  });
}

Launch buildClamp(KernelBuilder &builder) {
  const ops::Clamp op(builder);
  const auto lower = static_cast<float>(op.lower.value_or(-INFINITY));
  const auto upper = static_cast<float>(op.upper.value_or(INFINITY));
  return fill(op.result, [=](int64_t first, int64_t count, float *values) {
    Piece input(op.input, first, count);
    std::transform(input.values(), input.values() + count, values,
                   [=](float x) { return std::min(std::max(x, lower), upper); });
  });
}

Launch buildClampGrad(KernelBuilder &builder) {
  const ops::ClampGrad op(builder);
  const auto lower = static_cast<float>(op.lower.value_or(-INFINITY));
  const auto upper = static_cast<float>(op.upper.value_or(INFINITY));
  return fill(op.result, [=](int64_t first, int64_t count, float *values) {
    Piece input(op.input, first, count), gradient(op.gradient, first, count);
    std::transform(input.values(), input.values() + count, gradient.values(), values,
                   [=](float x, float slope) { return lower < x && x < upper ? slope : 0; });
  });
}

Launch buildUnary(KernelBuilder &builder) {
  ActivationOperands op = readUnary(builder);
  return fill(op.result, [=](int64_t first, int64_t count, float *values) {
    simd().activate(op.function, Piece(op.input, first, count).values(), nullptr, values, count);
  });
}

Launch buildUnaryGrad(KernelBuilder &builder) {
  ActivationGradOperands op = readUnaryGrad(builder);
  return fill(op.inputGradient, [=](int64_t first, int64_t count, float *values) {
    simd().activateGrad(op.function, Piece(op.gradient, first, count).values(),
                        Piece(op.input, first, count).values(), values, count);
  });
}

Launch buildGated(KernelBuilder &builder) {
  ActivationOperands op = readGated(builder);
  return fill(op.result, [=](int64_t first, int64_t count, float *values) {
    simd().activate(op.function, Piece(op.input, first, count).values(),
                    Piece(op.up, first, count).values(), values, count);
  });
}

Launch buildGatedGrad(KernelBuilder &builder) {
  ActivationGradOperands op = readGatedGrad(builder);
  return fill(op.inputGradient, [=](int64_t first, int64_t count, float *gateValues) {
    Stage stage;
    Elements upPiece = Elements(op.upGradient) + first;
    float *upValues = upPiece.target(stage.data());
    simd().gatedGrad(op.function, Piece(op.gradient, first, count).values(),
                     Piece(op.input, first, count).values(), Piece(op.up, first, count).values(),
                     gateValues, upValues, count);
    upPiece.write(upValues, count);
  });
}

Launch buildDropout(KernelBuilder &builder) {
  static_assert(kDropoutRunElements <= kStageElements);
  DropoutOperands op = readDropout(builder);
  int64_t width = op.input.type.staticElements();
  return [=](const Rows &rows, std::byte *) {
    forEachRow(rows.tokens(), width, [&](int64_t token) {
      int64_t row = std::ranges::upper_bound(rows.offsets, token) - rows.offsets.begin() - 1;
      // Runs count in the whole token, wherever this part begins.
      for (int64_t done = 0, count = 0; done < width; done += count) {
        int64_t index = (op.firstElement + done) % kDropoutRunElements;
        count = std::min(width - done, kDropoutRunElements - index);
        uint64_t key = op.dropout.keyOf(rows.randomKeys[row], token - rows.offsets[row],
                                        op.firstElement + done - index);
        Stage stage;
        int64_t first = token * width + done;
        Elements piece = Elements(op.result) + first;
        float *values = piece.target(stage.data());
        simd().dropout(op.dropout.rate, key, index, Piece(op.input, first, count).values(), values,
                       count);
        piece.write(values, count);
      }
    });
  };
}

} // namespace graft::runtime::cpu
