#ifndef GRAFT_TOOLS_SELFTEST_MATRIX_H
#define GRAFT_TOOLS_SELFTEST_MATRIX_H

#include "Harness.h"

namespace graft::runtime::selftest {

double dot(const double *lhs, const double *rhs, int64_t count);

void addTimes(double *sums, double factor, const double *terms, int64_t count);

/// Adds each of `terms`, times `factor`, to `sums`, and its magnitude to `masses`.
void addScaled(double *sums, double *masses, double factor, const double *terms, int64_t count);

/// The bound for a sum of `depth` products of `type`, relative to the largest expected value.
///
/// A GPU multiplies bf16 and f16 on tensor cores. Those add the products to an fp32 accumulator at
/// least eight at a time, and truncate where a CPU rounds to nearest. Each addition loses up to a
/// unit in the last place: 2^-23 of the running sum, whose size is that of the largest result.
/// These losses all point toward zero, so they add up instead of cancelling. What the products
/// lose in being aligned has either sign, like the roundings that `kFloatError` stands for.
double errorOfSum(ElementType type, int64_t depth);

/// A row-major matrix for references.
struct Matrix {
  int64_t rows, columns;
  Values values;

  Matrix transposed() const;
  Matrix operator*(const Matrix &rhs) const;
  /// `addend` is a whole matrix, or one row for all.
  Matrix operator+(const Values &addend) const;
};

} // namespace graft::runtime::selftest

#endif // GRAFT_TOOLS_SELFTEST_MATRIX_H
