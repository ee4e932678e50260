// A register-blocked matmul of small matrices. Each step of the depth broadcasts an element of lhs
// for each row of a block, and multiplies it by a few vectors of rhs.

#ifndef GRAFT_LIB_RUNTIME_CPU_SIMD_BLOCKS_H
#define GRAFT_LIB_RUNTIME_CPU_SIMD_BLOCKS_H

#include "Simd/Fetch.h"
#include "Simd/Vector.h"

namespace graft::runtime::cpu::GRAFT_ISA {

inline constexpr int kBlockRows = kStripRows;
inline constexpr int64_t kStepsBetweenFetches = 16;

/// The sums of a block, in registers. `Factors` multiplies words, and `Place` picks the columns of
/// the first vector.
template <typename Factors, int Rows, int Vectors, typename Place> class Block {
public:
  [[gnu::always_inline]] explicit Block(Place at) : at(at) {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i / Vectors][i % Vectors] = Floats{};
  }

  [[gnu::always_inline]] void add(const float *lhs, int64_t rowStride, int64_t depthStride,
                                  const float *rhs, int64_t rhsStride, int64_t depth,
                                  Fetches *fetches) {
    for (; depth >= kStepsBetweenFetches; depth -= kStepsBetweenFetches) {
      fetchSome(fetches);
#pragma GCC unroll 4
      for (int step = 0; step < kStepsBetweenFetches; ++step, lhs += depthStride, rhs += rhsStride)
        addStep(lhs, rowStride, rhs);
    }
    for (; depth > 0; --depth, lhs += depthStride, rhs += rhsStride)
      addStep(lhs, rowStride, rhs);
  }

  /// `addend` may be null.
  [[gnu::always_inline]] void write(const float *addend, int64_t addendStride, float *result,
                                    int64_t resultStride) {
    if (addend)
      forEachSum(addend, addendStride,
                 [&](Floats &sum, const float *place) { sum += at.load(place); });
    forEachSum(result, resultStride, [&](Floats sum, float *place) { at.store(place, sum); });
  }

private:
  /// Calls `body(sum, place)` with each sum's place in a matrix.
  template <typename Word, typename Body>
  [[gnu::always_inline]] void forEachSum(Word *matrix, int64_t stride, Body body) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row, matrix += stride) {
      // Or the compiler works out all places ahead of the loops, and spills them.
      asm("" : "+r"(matrix));
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector)
        body(sums[row][vector], matrix + vector * kLanes);
    }
  }

  [[gnu::always_inline]] void addStep(const float *lhs, int64_t rowStride, const float *rhs) {
    Floats columns[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector)
      columns[vector] = at.load(rhs + vector * kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      Floats factor = splat(lhs[row * rowStride]);
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector)
        sums[row][vector] = Factors::addProduct(sums[row][vector], factor, columns[vector]);
    }
  }

  Floats sums[Rows][Vectors];
  Place at;
};

template <typename Factors, int Rows, int Vectors, typename Place>
[[gnu::always_inline]] inline void multiplyBlock(const TileMatmul &product, int64_t firstRow,
                                                 Place at) {
  Block<Factors, Rows, Vectors, Place> block(at);
  block.add(product.lhs + firstRow * product.lhsRowStride, product.lhsRowStride,
            product.lhsDepthStride, product.rhs, product.rhsStride, product.depth, product.fetches);
  const int64_t start = firstRow * product.resultStride;
  block.write(product.addend ? product.addend + start : nullptr, product.resultStride,
              product.result + start, product.resultStride);
}

/// Covers the columns from `column` on with ever narrower blocks.
template <typename Factors, int Rows, int Vectors>
void multiplyColumns(const TileMatmul &product, int64_t firstRow, int64_t column) {
  for (; column + Vectors * kLanes <= product.columns; column += Vectors * kLanes)
    multiplyBlock<Factors, Rows, Vectors>(product, firstRow, Whole{column});
  if constexpr (Vectors > 1)
    multiplyColumns<Factors, Rows, Vectors - 1>(product, firstRow, column);
  else if (column < product.columns)
    multiplyBlock<Factors, Rows, 1>(product, firstRow, Tail{product.columns - column, column});
}

/// Covers the rows from `row` on with ever shorter blocks.
template <typename Factors, int Rows> void multiplyRows(const TileMatmul &product, int64_t row) {
  for (; row + Rows <= product.rows; row += Rows)
    multiplyColumns<Factors, Rows, kBlockVectors>(product, row, 0);
  if constexpr (Rows > 1)
    multiplyRows<Factors, Rows == 2 ? 1 : Rows - 2>(product, row);
}

} // namespace graft::runtime::cpu::GRAFT_ISA

#endif // GRAFT_LIB_RUNTIME_CPU_SIMD_BLOCKS_H
