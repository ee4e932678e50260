// Matmuls of any size whose operands stay in cache. A register that an operand does not fill goes
// through a buffer, so nothing outside the operands is read or written.

#include "Amx/Registers.h"
#include "Simd/Fetch.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

/// What is left of a matrix from some corner on.
struct Extent {
  int64_t rows, columns;

  bool fillsRegister() const { return rows >= kRegisterSide && columns >= kRegisterSide; }
  Tail place() const { return {lesser(columns, kRegisterSide), 0}; }
};

template <int Register>
[[gnu::noinline]] void loadEdge(const float *corner, int64_t stride, Extent extent) {
  Floats rows[kRegisterSide];
  for (int64_t row = 0; row < kRegisterSide; ++row)
    rows[row] = row < extent.rows ? extent.place().load(corner + row * stride) : Floats{};
  loadRegister<Register>(rows, kRegisterRowBytes);
}

template <int Register>
[[gnu::noinline]] void storeEdge(float *corner, int64_t stride, Extent extent) {
  Floats rows[kRegisterSide];
  storeRegister<Register>(rows, kRegisterRowBytes);
  for (int64_t row = 0; row < lesser(extent.rows, kRegisterSide); ++row)
    extent.place().store(corner + row * stride, rows[row]);
}

template <typename Word> struct Matrix {
  Word *start;
  int64_t stride;
  Extent extent;

  Matrix from(int64_t row, int64_t column) const {
    return {start + row * stride + column, stride, {extent.rows - row, extent.columns - column}};
  }
  template <int Register> void load() const {
    if (extent.fillsRegister())
      loadRegister<Register>(start, kWordBytes * stride);
    else
      loadEdge<Register>(start, stride, extent);
  }
  template <int Register> void store() const {
    if (extent.fillsRegister())
      storeRegister<Register>(start, kWordBytes * stride);
    else
      storeEdge<Register>(start, stride, extent);
  }
};

template <int Rows, int Columns>
[[gnu::flatten]] void multiplyBlock(const TileMatmul &product, int64_t row, int64_t column) {
  using Source = Matrix<const float>;
  const Extent extent{product.rows, product.columns};
  const Source lhs{product.lhs, product.lhsRowStride, {product.rows, product.depth}};
  const Source rhs{product.rhs, product.rhsStride, {product.depth, product.columns}};
  const Source addend{product.addend, product.resultStride, extent};
  const Matrix<float> result{product.result, product.resultStride, extent};
  Fetches *fetches = product.fetches;

  forEachSum<Rows, Columns>([&]<int Row, int Column>() {
    if (addend.start)
      addend.from(row + Row * kRegisterSide, column + Column * kRegisterSide)
          .template load<2 * Row + Column>();
    else
      clearRegister<2 * Row + Column>();
  });
  for (int64_t step = 0; step < lhs.extent.columns; step += kRegisterSide) {
    addStep<Rows, Columns>(
        [&]<int Row>() { lhs.from(row + Row * kRegisterSide, step).template load<kLhs + Row>(); },
        [&]<int Column>() {
          rhs.from(step, column + Column * kRegisterSide).template load<kRhs + Column>();
        });
    fetchSome(fetches);
  }
  forEachSum<Rows, Columns>([&]<int Row, int Column>() {
    result.from(row + Row * kRegisterSide, column + Column * kRegisterSide)
        .template store<2 * Row + Column>();
  });
}

template <int Rows> void multiplyRows(const TileMatmul &product, int64_t row) {
  for (int64_t column = 0; column < product.columns; column += kBlockSide) {
    if (product.columns - column > kRegisterSide)
      multiplyBlock<Rows, 2>(product, row, column);
    else
      multiplyBlock<Rows, 1>(product, row, column);
  }
}

void multiply(const TileMatmul &product) {
  for (int64_t row = 0; row < product.rows; row += kBlockSide) {
    if (product.rows - row > kRegisterSide)
      multiplyRows<2>(product, row);
    else
      multiplyRows<1>(product, row);
  }
}

} // namespace

void installPairMatmul(PairLoops &table) { table.multiply = multiply; }

} // namespace graft::runtime::cpu::GRAFT_ISA
