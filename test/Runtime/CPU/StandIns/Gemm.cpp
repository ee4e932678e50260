// Stands in for oneDNN, which multiplies bf16 only with AVX-512. The back end must find those
// matmuls, or it would not choose the types and the loops that it does on such a processor.

#include "Matmul/Gemm.h"

#include "Numbers.h"

namespace graft::runtime::cpu {
namespace {

/// A matrix of fp32 or bf16.
struct Matrix {
  Elements start;
  int64_t stride;
  bool isTransposed = false;

  int64_t indexOf(int64_t row, int64_t column) const {
    return isTransposed ? column * stride + row : row * stride + column;
  }

  float read(int64_t row, int64_t column) const {
    const int64_t index = indexOf(row, column);
    return start.type == ElementType::F32 ? start.floats()[index]
                                          : emulated::lowOf(halves()[index]);
  }

  void write(int64_t row, int64_t column, float value) const {
    const int64_t index = indexOf(row, column);
    if (start.type == ElementType::F32)
      start.floats()[index] = value;
    else
      halves()[index] = emulated::roundToBFloat16(value);
  }

  uint16_t *halves() const { return reinterpret_cast<uint16_t *>(start.data); }
};

} // namespace

bool hasBFloat16Matmuls() { return true; }

ElementType factorTypeFor(ElementType type) {
  return type == ElementType::BF16 ? type : ElementType::F32;
}

struct PlanCache::State {};

PlanCache::PlanCache() = default;
PlanCache::~PlanCache() = default;

int64_t PlanCache::allowForLibrary(int threads) const { return 0; }

Gemm::Gemm(PlanCache &plans, const GemmShape &shape, int64_t maxTokens) : shape(shape) {}

int64_t Gemm::scratchBytes() const { return 0; }

void Gemm::run(int64_t tokens, Elements lhs, Elements rhs, Elements result,
               std::byte *scratch) const {
  const int64_t padded = roundUp(tokens, kTokenAlignment);
  const int64_t rows = shape.rows == kTokenDim ? padded : shape.rows;
  const int64_t depth = shape.depth == kTokenDim ? padded : shape.depth;
  // oneDNN knows only the types of the shape.
  const Matrix left{{shape.factorType, lhs.data}, shape.lhsStride, shape.lhsTransposed};
  const Matrix right{{shape.factorType, rhs.data}, shape.rhsStride, shape.rhsTransposed};
  const Matrix sums{{shape.resultType, result.data}, shape.resultStride};
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < shape.columns; ++column) {
      double sum = shape.accumulates ? sums.read(row, column) : 0;
      for (int64_t step = 0; step < depth; ++step)
        sum += left.read(row, step) * right.read(step, column);
      sums.write(row, column, static_cast<float>(sum));
    }
}

} // namespace graft::runtime::cpu
