// Matmuls of each expert's rows, and their gradients. Only the device knows the groups, so a grid
// has a block for every tile that there could be, and each block finds its own.

#include "CUDA/Kernels.h"
#include "CUDA/Kernels/Faults.h"
#include "CUDA/Kernels/Packed.h"
#include "Operands/Experts.h"
#include "TileMatmul.h"

namespace graft::runtime::cuda {
namespace {

using tiled::DenseSource;
using tiled::Factor;
using tiled::kTileSide;

/// The experts' rows. They lie inside the operands, whatever the offsets hold.
struct Groups {
  const int32_t *offsets;
  int64_t experts, rows;
  Fault *fault;

  Groups(const Context &context, const Operand &offsets, const Rows &batch)
      : offsets(offsets.as<int32_t>()), experts(offsets.dim(0) - 1), rows(batch.tokens()),
        fault(context.getFault()) {}

  __device__ int64_t startOf(int64_t expert) const {
    return expert == 0 ? 0 : min(max(int64_t{offsets[expert]}, int64_t{0}), rows);
  }
  __device__ int64_t sizeOf(int64_t expert) const {
    return max(startOf(expert + 1) - startOf(expert), int64_t{0});
  }

  /// The grid's first block does it.
  __device__ void check() const {
    for (int64_t expert = threadIdx.x; blockIdx.x == 0 && expert < experts; expert += blockDim.x)
      if (offsets[0] != 0 || offsets[experts] != rows || offsets[expert] > offsets[expert + 1])
        report(fault, Fault::Offsets, 0, rows);
  }
};

__device__ __forceinline__ Pack addPacks(const Pack &lhs, const Pack &rhs) {
  return makePack([&](int index) { return lhs.values[index] + rhs.values[index]; });
}

struct GroupedProduct {
  DenseSource input;
  Array bias, addend, result;
  int64_t depth, columns;
};

/// A group's tiles of rows get their slots as those of a sequence do in `findRowTile`.
template <typename Matmuls, typename Weight, bool IsTransposed>
__global__ void __launch_bounds__(kBlockThreads, 2)
    multiplyGroups(Matmuls matmuls, Groups groups, GroupedProduct product, Weight weight) {
  awaitEarlierKernels();
  groups.check();
  const int64_t depth = product.depth, columns = product.columns;
  const auto columnTiles = static_cast<unsigned>(ceilDiv(columns, kTileSide));
  const int64_t slot = blockIdx.x / columnTiles;
  const int64_t firstColumn = int64_t{blockIdx.x % columnTiles} * kTileSide;
  const auto firstSlotOf = [&](int64_t group) { return groups.startOf(group) / kTileSide + group; };
  const int64_t expert = searchRows(groups.experts, slot, firstSlotOf);
  const int64_t firstRow = groups.startOf(expert) + (slot - firstSlotOf(expert)) * kTileSide;
  const int64_t endRow = groups.startOf(expert + 1);
  if (firstRow >= endRow)
    return;

  tiled::multiplyTile(
      matmuls, Factor<DenseSource, false>(product.input, 0, endRow, depth, firstRow),
      Factor<Weight, !IsTransposed>(weight, expert * depth * columns, columns, depth, firstColumn),
      depth, [&](int row, int column, int count, Pack sums) {
        const int64_t first = (firstRow + row) * columns + firstColumn + column;
        if (product.bias)
          sums =
              addPacks(sums, product.bias.loadPack(expert * columns + firstColumn + column, count));
        if (product.addend)
          sums = addPacks(sums, product.addend.loadPack(first, count));
        product.result.storePack(first, count, sums);
      });
}

struct GroupedOuterProduct {
  DenseSource lhs, rhs;
  float *result;
  int64_t rows, columns;
  bool accumulates;
};

/// A block takes a tile of one expert's result, over all of that expert's rows.
template <typename Matmuls>
__global__ void __launch_bounds__(kBlockThreads, 2)
    sumGroupsOuterProducts(Matmuls matmuls, Groups groups, GroupedOuterProduct product) {
  awaitEarlierKernels();
  groups.check();
  const int64_t rows = product.rows, columns = product.columns;
  const auto rowTiles = static_cast<unsigned>(ceilDiv(rows, kTileSide));
  const auto columnTiles = static_cast<unsigned>(ceilDiv(columns, kTileSide));
  const int64_t expert = blockIdx.x / columnTiles / rowTiles;
  const int64_t firstRow = int64_t{blockIdx.x / columnTiles % rowTiles} * kTileSide;
  const int64_t firstColumn = int64_t{blockIdx.x % columnTiles} * kTileSide;
  const int64_t start = groups.startOf(expert), depth = groups.sizeOf(expert);
  if (depth == 0 && product.accumulates)
    return;

  const Array result(product.result);
  tiled::multiplyTile(
      matmuls, Factor<DenseSource, true>(product.lhs, start * rows, rows, depth, firstRow),
      Factor<DenseSource, true>(product.rhs, start * columns, columns, depth, firstColumn), depth,
      [&](int row, int column, int count, const Pack &sums) {
        const int64_t first = (expert * rows + firstRow + row) * columns + firstColumn + column;
        result.storePack(first, count,
                         product.accumulates ? addPacks(sums, result.loadPack(first, count))
                                             : sums);
      });
}

/// A warp takes a pack of one expert's result, and its lanes share the rows.
__global__ void sumGroups(Groups groups, Array input, Array result, int64_t width) {
  awaitEarlierKernels();
  groups.check();
  const int64_t packs = ceilDiv(width, kPackElements);
  const int64_t expert = myWarp() / packs, column = myWarp() % packs * kPackElements;
  if (expert >= groups.experts)
    return;
  const int count = packCount(column, width);
  const int64_t endRow = groups.startOf(expert + 1);
  Pack sums{};
  for (int64_t row = groups.startOf(expert) + lane(); row < endRow; row += kWarpSize)
    sums = addPacks(sums, input.loadPack(row * width + column, count));
  sums = makePack([&](int index) { return sumWarp(sums.values[index]); });
  if (lane() == 0)
    result.storePack(expert * width + column, count, sums);
}

template <typename Weight>
Launch buildGroupedProduct(Context &context, const ops::GroupedMatmul &op, const Weight &weight) {
  const GroupedProduct product{DenseSource(op.input), Array(op.bias),  Array(op.addend),
                               Array(op.result),      op.input.dim(1), op.result.dim(1)};
  return [=, &context](const Rows &rows, std::byte *) {
    const Groups groups(context, op.offsets, rows);
    const int64_t slots = groups.rows / kTileSide + groups.experts;
    tiled::chooseMatmuls(op.input.type.element, [&]<typename Matmuls>(Matmuls matmuls) {
      launch(op.transposed ? multiplyGroups<Matmuls, Weight, true>
                           : multiplyGroups<Matmuls, Weight, false>,
             tiled::overTiles(slots * ceilDiv(product.columns, kTileSide)), context.getStream(),
             matmuls, groups, product, weight);
    });
  };
}

Launch buildGroupedOuterProduct(KernelBuilder &builder, bool accumulates) {
  const ops::GroupedWeightGrad op = readGroupedWeightGrad(builder);
  const GroupedOuterProduct product{DenseSource(op.lhs), DenseSource(op.rhs), op.result.as<float>(),
                                    op.lhs.dim(1),       op.rhs.dim(1),       accumulates};
  const int64_t tiles =
      op.result.dim(0) * ceilDiv(product.rows, kTileSide) * ceilDiv(product.columns, kTileSide);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    tiled::chooseMatmuls(op.lhs.type.element, [&]<typename Matmuls>(Matmuls matmuls) {
      launch(sumGroupsOuterProducts<Matmuls>, tiled::overTiles(tiles), context.getStream(), matmuls,
             Groups(context, op.offsets, rows), product);
    });
  };
}

} // namespace

Launch buildGroupedMatmul(KernelBuilder &builder) {
  const ops::GroupedMatmul op = readGroupedMatmul(builder);
  if (isQuantized(op.weight.type.element))
    return buildGroupedProduct(builder.context(), op,
                               Packed(op.weight, builder.products().getLevels()));
  return buildGroupedProduct(builder.context(), op, DenseSource(op.weight));
}

Launch buildGroupedWeightGrad(KernelBuilder &builder) {
  return buildGroupedOuterProduct(builder, /*accumulates=*/false);
}

Launch buildAccumulateGroupedWeightGrad(KernelBuilder &builder) {
  return buildGroupedOuterProduct(builder, /*accumulates=*/true);
}

Launch buildGroupedSum(KernelBuilder &builder) {
  const ops::GroupedSum op(builder);
  const int64_t experts = op.result.dim(0), width = op.result.dim(1);
  requireOffsets(builder, op.offsets, experts);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    launch(sumGroups, overWarps(experts * ceilDiv(width, kPackElements)), context.getStream(),
           Groups(context, op.offsets, rows), Array(op.input), Array(op.result), width);
  };
}

} // namespace graft::runtime::cuda
