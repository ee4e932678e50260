#ifndef GRAFT_TOOLS_SELFTEST_MATRIX_H
#define GRAFT_TOOLS_SELFTEST_MATRIX_H

#include "Harness.h"

namespace graft::runtime::selftest {

double dot(const double *lhs, const double *rhs, int64_t count);

void addTimes(double *sums, double factor, const double *terms, int64_t count);

/// Adds each of `terms`, times `factor`, to `sums`, and its magnitude to `masses`.
void addScaled(double *sums, double *masses, double factor, const double *terms, int64_t count);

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
