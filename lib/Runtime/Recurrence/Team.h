// Linear attention is written once, for a *team*: whatever works on one task together. That is one
// thread of a CPU, or one block of a GPU. A team has these, each of which ends before the next one
// starts:
//
//   Array                             A typed pointer to a tensor's elements.
//   forEach(count, body)              Calls `body(index)` for each index, in any order.
//   load(array, first, stride, tile)  Reads rows that start `stride` elements apart.
//   store(tile, array, first, stride) The reverse.
//   combine(result, first, second)    result = first + second, each a `Scaled` tile.
//   dotRows(lhs, rhs, products)       The dot product of each row with its counterpart.
//   transposed(tile, room)            The transpose, as the right factor of `multiply`.
//   multiply(result, lhs, rhs, how)   The left factor may be any `Tile::transposed`.
//   invert(result, lower, factors)    (I + diag(factors) · lower)⁻¹, for a strictly lower triangle.
//   expect(tiles...)                  A hint of what is needed after the next few matmuls.
//   expectToo(array, first, ...)      Adds what a `load` or a `store` will touch to that hint.

#ifndef GRAFT_LIB_RUNTIME_RECURRENCE_TEAM_H
#define GRAFT_LIB_RUNTIME_RECURRENCE_TEAM_H

#include <cstdint>

#ifdef __CUDACC__
#define GRAFT_TEAMWORK __device__ __forceinline__
#else
#define GRAFT_TEAMWORK inline
#endif

namespace graft::runtime::recurrence {

/// A view of a small fp32 matrix. It is null by default.
struct Tile {
  float *data = nullptr;
  int rows = 0, columns = 0;
  int rowStride = 0, columnStride = 1;

  constexpr float &at(int row, int column) const {
    return data[row * rowStride + column * columnStride];
  }
  constexpr Tile transposed() const { return {data, columns, rows, columnStride, rowStride}; }
  constexpr Tile someColumns(int first, int count) const {
    return {data + int64_t{first} * columnStride, rows, count, rowStride, columnStride};
  }
};

/// A tile whose rows are each multiplied by `factor`, and by their own of `rowFactors` if there are
/// any. A null tile is 0.
struct Scaled {
  Tile tile = {};
  const float *rowFactors = nullptr;
  float factor = 1;

  constexpr float factorOf(int row) const { return rowFactors ? factor * rowFactors[row] : factor; }
};

/// What a matmul may skip.
enum class Triangle : uint8_t {
  None,
  /// The result above its diagonal, where it leaves any values.
  LowerResult,
  /// The left factor above its diagonal, or below it, where that has zeros.
  LowerFactor,
  UpperFactor
};

struct Product {
  Triangle triangle = Triangle::None;
  /// Whether it adds to the result.
  bool adds = false;
};

} // namespace graft::runtime::recurrence

#endif // GRAFT_LIB_RUNTIME_RECURRENCE_TEAM_H
