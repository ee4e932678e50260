#include "Matrix.h"

#include "graft/Support/Layout.h"

namespace graft::runtime::selftest {

double dot(const double *lhs, const double *rhs, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i)
    sum += lhs[i] * rhs[i];
  return sum;
}

void addTimes(double *sums, double factor, const double *terms, int64_t count) {
  for (int64_t index = 0; index < count; ++index)
    sums[index] += factor * terms[index];
}

void addScaled(double *sums, double *masses, double factor, const double *terms, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] += factor * terms[i];
    masses[i] += std::abs(factor * terms[i]);
  }
}

double errorOfSum(ElementType type, int64_t depth) {
  constexpr int64_t kProductsPerAddition = 8;
  if (subject().isCpu || type == F32)
    return kFloatError;
  return kFloatError + static_cast<double>(ceilDiv(depth, kProductsPerAddition)) * 0x1p-23;
}

Matrix Matrix::transposed() const {
  Values result(values.size());
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      result[column * rows + row] = values[row * columns + column];
  return {columns, rows, result};
}

Matrix Matrix::operator*(const Matrix &rhs) const {
  Values result(rows * rhs.columns);
  for (int64_t row = 0; row < rows; ++row) {
    double *sums = &result[row * rhs.columns];
    for (int64_t step = 0; step < columns; ++step) {
      double factor = values[row * columns + step];
      const double *terms = &rhs.values[step * rhs.columns];
      for (int64_t column = 0; column < rhs.columns; ++column)
        sums[column] += factor * terms[column];
    }
  }
  return {rows, rhs.columns, result};
}

Matrix Matrix::operator+(const Values &addend) const {
  Matrix result = *this;
  for (size_t i = 0; i < values.size(); ++i)
    result.values[i] += addend[i % addend.size()];
  return result;
}

} // namespace graft::runtime::selftest
