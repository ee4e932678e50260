// `select_tokens` and `spread_tokens`.

#include "Selection.h"

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"
#include "Copies.h"
#include "Operands/Shapes.h"

namespace graft::runtime::cuda {
namespace {

/// One block does it all.
__global__ void __launch_bounds__(kMaxBlockThreads)
    list(const int32_t *labels, int64_t tokens, int32_t *listedTokens, int32_t *listedLabels,
         int64_t places) {
  awaitEarlierKernels();
  int *countOfWarp = sharedMemory<int>();
  int64_t count = 0;
  for (int64_t base = 0; base < tokens; base += blockDim.x) {
    const int64_t token = base + threadIdx.x;
    const int32_t label = token < tokens ? labels[token] : kNoToken;
    const unsigned supervised = __ballot_sync(kAllLanes, label >= 0);
    if (lane() == 0)
      countOfWarp[warp()] = __popc(supervised);
    __syncthreads();
    int64_t place = count + __popc(supervised & ((1U << lane()) - 1));
    for (int other = 0; other * kWarpSize < static_cast<int>(blockDim.x); ++other) {
      place += other < warp() ? countOfWarp[other] : 0;
      count += countOfWarp[other];
    }
    // The next round writes there again.
    __syncthreads();
    if (label >= 0 && place < places) {
      listedTokens[place] = static_cast<int32_t>(token);
      if (listedLabels != nullptr)
        listedLabels[place] = label;
    }
  }
  for (int64_t place = count + threadIdx.x; place < places; place += blockDim.x) {
    listedTokens[place] = kNoToken;
    if (listedLabels != nullptr)
      listedLabels[place] = kNoToken;
  }
}

__global__ void gather(Array input, const int32_t *tokens, int64_t count, Array gathered,
                       int64_t rows, int64_t width) {
  awaitEarlierKernels();
  const Place place = myPlace(rows, width);
  if (place.count == 0)
    return;
  const int32_t token = place.row < count ? tokens[place.row] : kNoToken;
  gathered.storePack(place.row * width + place.column, place.count,
                     token == kNoToken ? Pack{}
                                       : input.loadPack(token * width + place.column, place.count));
}

__global__ void scatter(Array gathered, const int32_t *tokens, Array result, int64_t rows,
                        int64_t width) {
  awaitEarlierKernels();
  const auto [row, column, count] = myPlace(rows, width);
  if (count != 0 && tokens[row] != kNoToken)
    result.storePack(tokens[row] * width + column, count,
                     gathered.loadPack(row * width + column, count));
}

Launch buildSelection(KernelBuilder &builder, bool spreads) {
  const TokenSelectionOperands op(builder);
  const int64_t width = op.input.type.staticElements();
  const auto tokenBuffer = builder.scratch<int32_t>(builder.tokenCapacity());
  return [=, &context = builder.context()](const Rows &rows, std::byte *workspace) {
    const cudaStream_t stream = context.getStream();
    const int64_t places = rows.selectedTokens();
    if (spreads)
      clearBytes(stream, op.result.data,
                 rows.tokens() * width * elementBytes(op.result.type.element));
    if (places == 0)
      return;
    int32_t *tokens = tokenBuffer.in(workspace);
    listSupervised(stream, op.labels.as<int32_t>(), rows.tokens(), tokens, nullptr, places);
    if (spreads)
      scatterRows(stream, Array(op.input), tokens, Array(op.result), places, width);
    else
      gatherRows(stream, Array(op.input), tokens, places, Array(op.result), places, width);
  };
}

} // namespace

void listSupervised(cudaStream_t stream, const int32_t *labels, int64_t tokens,
                    int32_t *listedTokens, int32_t *listedLabels, int64_t places) {
  launch(list, overBlocks(1, tokens, /*itemsPerThread=*/1), stream, labels, tokens, listedTokens,
         listedLabels, places);
}

void gatherRows(cudaStream_t stream, Array input, const int32_t *tokens, int64_t count,
                Array gathered, int64_t rows, int64_t width) {
  launch(gather, overPacks(rows, width), stream, input, tokens, count, gathered, rows, width);
}

void scatterRows(cudaStream_t stream, Array gathered, const int32_t *tokens, Array result,
                 int64_t rows, int64_t width) {
  launch(scatter, overPacks(rows, width), stream, gathered, tokens, result, rows, width);
}

Launch buildSelectTokens(KernelBuilder &builder) {
  return buildSelection(builder, /*spreads=*/false);
}

Launch buildSpreadTokens(KernelBuilder &builder) {
  return buildSelection(builder, /*spreads=*/true);
}

} // namespace graft::runtime::cuda
