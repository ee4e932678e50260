// The merged matrix exists only a tile at a time. A task takes a tile's worth of the results, and
// walks along the other dim.

#include "Operands/SquaredNorms.h"
#include "Kernels.h"
#include "Matmul/Weight.h"

namespace graft::runtime::cpu {
namespace {

constexpr int64_t kTileRows = 4 * kStripRows;
constexpr int64_t kTileColumns = 128;

struct Tile {
  int64_t row, rows;
  int64_t column, columns;
};

class SquaredNorms {
public:
  explicit SquaredNorms(KernelBuilder &builder)
      : op(readSquaredNorms(builder)), stored{op.weight, /*transposed=*/false, ElementType::F32},
        rightBuffer(builder.shared<float>(op.rank * op.columns)),
        leftBuffer(builder.perThread<float>(kTileRows * op.rank)),
        tileBuffer(builder.perThread<float>(kTileRows * kTileColumns)) {}

  void operator()(const Rows &, std::byte *workspace) const {
    float *right = rightBuffer.in(workspace);
    int64_t elements = op.rank * op.columns;
    simd().scale(Elements(op.right).read(elements, right), op.scale, right, elements);
    WeightReader weight(stored);
    if (op.isByRow)
      forEachRange(op.rows, kTileRows,
                   [&](int64_t row, int64_t rows) { sumRows(weight, row, rows, workspace); });
    else
      forEachRange(op.columns, kTileColumns, [&](int64_t column, int64_t columns) {
        sumColumns(weight, column, columns, workspace);
      });
  }

private:
  const float *merge(const WeightReader &weight, const Tile &tile, std::byte *workspace) const {
    float *merged = tileBuffer.in(workspace);
    for (int64_t row = 0; row < tile.rows; ++row)
      weight.expand((tile.row + row) * op.columns + tile.column, tile.columns,
                    Elements(merged + row * tile.columns));
    Elements left = Elements(op.left) + tile.row * op.rank;
    simd().multiply({.rows = tile.rows,
                     .columns = tile.columns,
                     .depth = op.rank,
                     .lhs = left.read(tile.rows * op.rank, leftBuffer.in(workspace)),
                     .lhsRowStride = op.rank,
                     .lhsDepthStride = 1,
                     .rhs = rightBuffer.in(workspace) + tile.column,
                     .rhsStride = op.columns,
                     .addend = merged,
                     .result = merged,
                     .resultStride = tile.columns});
    return merged;
  }

  void sumRows(const WeightReader &weight, int64_t first, int64_t rows,
               std::byte *workspace) const {
    std::array<double, kTileRows> sums{};
    forEachPiece(op.columns, kTileColumns, [&](int64_t column, int64_t columns) {
      const float *merged = merge(weight, {first, rows, column, columns}, workspace);
      for (int64_t row = 0; row < rows; ++row, merged += columns)
        sums[row] += simd().dot(merged, merged, columns);
    });
    write(std::span(sums).first(rows), first);
  }

  void sumColumns(const WeightReader &weight, int64_t first, int64_t columns,
                  std::byte *workspace) const {
    std::array<double, kTileColumns> sums{};
    forEachPiece(op.rows, kTileRows, [&](int64_t firstRow, int64_t rows) {
      const float *merged = merge(weight, {firstRow, rows, first, columns}, workspace);
      for (int64_t row = 0; row < rows; ++row, merged += columns)
        for (int64_t column = 0; column < columns; ++column)
          sums[column] += merged[column] * merged[column];
    });
    write(std::span(sums).first(columns), first);
  }

  void write(std::span<const double> sums, int64_t first) const {
    Stage stage;
    std::ranges::transform(sums, stage.begin(), [](double sum) { return static_cast<float>(sum); });
    (Elements(op.result) + first).write(stage.data(), std::ssize(sums));
  }

  SquaredNormsOperands op;
  Weight stored;
  /// The right factor, times the scale.
  Scratch<float> rightBuffer;
  Scratch<float> leftBuffer, tileBuffer;
};

} // namespace

Launch buildSquaredNorms(KernelBuilder &builder) { return SquaredNorms(builder); }

} // namespace graft::runtime::cpu
