// The merged matrix exists only in registers, as tiles of a pack of rows by a pack of columns. A
// block takes a pack of the results, and its threads share the tiles along the other dim.

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"
#include "Operands/SquaredNorms.h"
#include "Weights.h"

namespace graft::runtime::cuda {
namespace {

struct MergedMatrix {
  Array weight, left, right;
  int64_t rows, columns, rank;
  float scale;

  /// What lies outside the matrix is zero.
  __device__ __forceinline__ void loadTile(int64_t row, int64_t column,
                                           Pack (&tile)[kPackElements]) const {
    const int height = packCount(row, rows);
    const int width = packCount(column, columns);
    GRAFT_UNROLL
    for (int line = 0; line < kPackElements; ++line)
      tile[line] = line < height ? weight.loadPack((row + line) * columns + column, width) : Pack{};
    for (int64_t step = 0; step < rank; ++step) {
      const Pack terms = right.loadPack(step * columns + column, width);
      GRAFT_UNROLL
      for (int line = 0; line < kPackElements; ++line) {
        const float factor = line < height ? scale * left.load((row + line) * rank + step) : 0;
        tile[line] = makePack(
            [&](int index) { return tile[line].values[index] + factor * terms.values[index]; });
      }
    }
  }
};

template <bool IsByRow>
__global__ void __launch_bounds__(kBlockThreads) sumSquares(MergedMatrix matrix, Array result) {
  awaitEarlierKernels();
  const int64_t first = int64_t{blockIdx.x} * kPackElements;
  Pack sums{};
  const auto addTile = [&](int64_t along, int) {
    Pack tile[kPackElements];
    matrix.loadTile(IsByRow ? first : along, IsByRow ? along : first, tile);
    sums = makePack([&](int kept) {
      return sums.values[kept] + sumOver(kPackElements, [&](int other) {
               const float value = IsByRow ? tile[kept].values[other] : tile[other].values[kept];
               return value * value;
             });
    });
  };
  forEachPack(IsByRow ? matrix.columns : matrix.rows, static_cast<int>(threadIdx.x),
              static_cast<int>(blockDim.x), addTile);
  const Pack totals = makePack([&](int kept) { return sumBlock(sums.values[kept]); });
  if (threadIdx.x == 0)
    result.storePack(first, packCount(first, IsByRow ? matrix.rows : matrix.columns), totals);
}

} // namespace

Launch buildSquaredNorms(KernelBuilder &builder) {
  const SquaredNormsOperands op = readSquaredNorms(builder);
  // As for a matmul, a quantized weight is expanded in the workspace.
  const ElementType stored = op.weight.type.element;
  const ElementType type = isFloat(stored) ? stored : ElementType::F32;
  const WeightFactor weight(builder, op.weight, type);
  const int64_t tiles = ceilDiv(op.isByRow ? op.columns : op.rows, kPackElements);
  LaunchShape shape = overBlocks(ceilDiv(op.result.dim(0), kPackElements), tiles);
  shape.block.x = std::min<unsigned>(shape.block.x, kBlockThreads);
  return [=, &context = builder.context()](const Rows &, std::byte *workspace) {
    const MergedMatrix matrix{.weight = Array(type, const_cast<void *>(weight.expand(workspace))),
                              .left = Array(op.left),
                              .right = Array(op.right),
                              .rows = op.rows,
                              .columns = op.columns,
                              .rank = op.rank,
                              .scale = op.scale};
    launch(op.isByRow ? sumSquares<true> : sumSquares<false>, shape, context.getStream(), matrix,
           Array(op.result));
  };
}

} // namespace graft::runtime::cuda
