// Table lookups and their gradient.

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"
#include "Copies.h"
#include "Faults.h"
#include "Operands/Tables.h"
#include "Packed.h"

namespace graft::runtime::cuda {
namespace {

template <typename Table>
__global__ void lookUp(Table table, TablePart part, const int32_t *indices, Array result,
                       int64_t tokens, int64_t width, Fault *fault) {
  awaitEarlierKernels();
  const auto [token, column, count] = myPlace(tokens, width);
  if (count == 0)
    return;
  const int32_t index = indices[token];
  checkIndex(index, part.entries, fault);
  result.storePack(token * width + column, count,
                   part.holds(index) ? table.loadPack((index - part.first) * width + column, count)
                                     : Pack{});
}

/// The warp of the first token with each index adds all tokens with that index, in order. So no two
/// warps write one row, and nothing needs sorting.
__global__ void addRows(Array gradient, const int32_t *indices, TablePart part,
                        int64_t paddingIndex, Array table, int64_t tokens, int64_t width,
                        Fault *fault) {
  awaitEarlierKernels();
  const int64_t token = myWarp();
  if (token >= tokens)
    return;
  const int32_t index = indices[token];
  checkIndex(index, part.entries, fault);
  if (!part.holds(index) || index == paddingIndex)
    return;

  const int64_t rowStart = (index - part.first) * width;
  for (int64_t base = 0; base < tokens; base += kWarpSize) {
    const int64_t candidate = base + lane();
    unsigned matches = __ballot_sync(kAllLanes, candidate < tokens && indices[candidate] == index);
    for (; matches != 0; matches &= matches - 1) {
      const int64_t match = base + __ffs(static_cast<int>(matches)) - 1;
      if (match < token)
        return;
      forEachPack(width, lane(), kWarpSize, [&](int64_t column, int count) {
        const Pack sums = table.loadPack(rowStart + column, count);
        const Pack terms = gradient.loadPack(match * width + column, count);
        table.storePack(rowStart + column, count,
                        makePack([&](int at) { return sums.values[at] + terms.values[at]; }));
      });
    }
  }
}

template <typename Table>
Launch buildLookUp(Context &context, const EmbeddingOperands &op, const Table &table) {
  const int64_t width = op.table.dim(1);
  return [=, &context](const Rows &rows, std::byte *) {
    launch(lookUp<Table>, overPacks(rows.tokens(), width), context.getStream(), table, op.part,
           op.indices.as<int32_t>(), Array(op.result), rows.tokens(), width, context.getFault());
  };
}

} // namespace

Launch buildEmbedding(KernelBuilder &builder) {
  const EmbeddingOperands op = readEmbedding(builder);
  if (isQuantized(op.table.type.element))
    return buildLookUp(builder.context(), op, Packed(op.table, builder.products().getLevels()));
  return buildLookUp(builder.context(), op, Array(op.table));
}

Launch buildEmbeddingGrad(KernelBuilder &builder) {
  const EmbeddingGradOperands op = readEmbeddingGrad(builder);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    clear(context.getStream(), op.result);
    launch(addRows, overWarps(rows.tokens()), context.getStream(), Array(op.gradient),
           op.indices.as<int32_t>(), op.part, op.paddingIndex, Array(op.result), rows.tokens(),
           op.result.dim(1), context.getFault());
  };
}

} // namespace graft::runtime::cuda
