// From tokens to their experts' rows, and back.

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"
#include "Faults.h"
#include "Operands/Experts.h"

namespace graft::runtime::cuda {
namespace {

/// A block takes an expert, and each of its warps a run of the choices. Reading them all for every
/// expert is little beside the experts' matmuls, and needs no workspace and no second kernel.
__global__ void __launch_bounds__(kMaxBlockThreads)
    placeChoices(const int32_t *choices, int count, int32_t *places, int32_t *offsets,
                 Fault *fault) {
  awaitEarlierKernels();
  const auto expert = static_cast<int>(blockIdx.x);
  const int64_t runLength = ceilDiv(count, blockDim.x) * kWarpSize;
  const int64_t runStart = warp() * runLength;
  const int64_t runEnd = min(runStart + runLength, int64_t{count});
  // A bad choice counts as the first expert, so that later kernels still get sound places.
  const auto expertAt = [&](int64_t index) {
    const int32_t choice = choices[index];
    return checkIndex(choice, gridDim.x, fault) ? choice : 0;
  };

  int earlier = 0, own = 0;
  for (int64_t index = runStart + lane(); index < runEnd; index += kWarpSize) {
    const int32_t choice = expertAt(index);
    earlier += choice < expert ? 1 : 0;
    own += choice == expert ? 1 : 0;
  }
  int next = sumBlock(earlier);
  if (threadIdx.x == 0) {
    offsets[expert] = next;
    if (expert == 0)
      offsets[gridDim.x] = count;
  }

  int *ownOfWarp = sharedMemory<int>();
  own = sumWarp(own);
  if (lane() == 0)
    ownOfWarp[warp()] = own;
  __syncthreads();
  for (int other = 0; other < warp(); ++other)
    next += ownOfWarp[other];

  for (int64_t base = runStart; base < runEnd; base += kWarpSize) {
    const int64_t index = base + lane();
    const bool isOwn = index < runEnd && expertAt(index) == expert;
    const unsigned owners = __ballot_sync(kAllLanes, isOwn);
    if (isOwn)
      places[index] = next + __popc(owners & ((1U << lane()) - 1));
    next += __popc(owners);
  }
}

/// Where each token's rows lie, and what they weigh.
struct Routes {
  Array rows, weights;
  const int32_t *places;
  int64_t tokens, choices, width;
  Fault *fault;

  /// Calls `body(firstElement, weight)` for each of the token's rows, in the order of its choices.
  template <typename Body>
  __device__ __forceinline__ void forEachRow(int64_t token, const Body &body) const {
    for (int64_t route = token * choices; route < (token + 1) * choices; ++route)
      if (const int32_t place = places[route]; checkIndex(place, tokens * choices, fault))
        body(place * width, weights ? weights.load(route) : 1.0F);
  }
};

__global__ void copyToRows(Routes routes, Array input) {
  awaitEarlierKernels();
  const Place place = myPlace(routes.tokens, routes.width);
  if (place.count == 0)
    return;
  const Pack pack = input.loadPack(place.row * routes.width + place.column, place.count);
  routes.forEachRow(place.row, [&](int64_t first, float weight) {
    routes.rows.storePack(first + place.column, place.count,
                          makePack([&](int index) { return pack.values[index] * weight; }));
  });
}

__global__ void sumOverRows(Routes routes, Array result) {
  awaitEarlierKernels();
  const Place place = myPlace(routes.tokens, routes.width);
  if (place.count == 0)
    return;
  Pack sums{};
  routes.forEachRow(place.row, [&](int64_t first, float weight) {
    const Pack terms = routes.rows.loadPack(first + place.column, place.count);
    sums = makePack([&](int index) { return sums.values[index] + terms.values[index] * weight; });
  });
  result.storePack(place.row * routes.width + place.column, place.count, sums);
}

/// A warp takes one of a token's rows.
__global__ void dotWithRows(Routes routes, Array tokens, Array result) {
  awaitEarlierKernels();
  const int64_t route = myWarp();
  const int64_t token = route / routes.choices;
  if (token >= routes.tokens)
    return;
  const int32_t place = routes.places[route];
  if (!checkIndex(place, routes.tokens * routes.choices, routes.fault))
    return;
  float sum = 0;
  forEachPack(routes.width, lane(), kWarpSize, [&](int64_t column, int count) {
    const Pack own = tokens.loadPack(token * routes.width + column, count);
    const Pack row = routes.rows.loadPack(place * routes.width + column, count);
    sum += sumOver(count, [&](int index) { return own.values[index] * row.values[index]; });
  });
  sum = sumWarp(sum);
  if (lane() == 0)
    result.store(route, sum);
}

/// Returns what gives the routes of a micro-batch.
auto readRoutes(KernelBuilder &builder, const Operand &routed, const Operand &places,
                const Operand &weights) {
  const int64_t choices = readChoiceCount(builder, routed, places);
  return [=, fault = builder.context().getFault()](const Rows &rows) {
    return Routes{Array(routed), Array(weights), places.as<int32_t>(), rows.tokens(), choices,
                  routed.dim(1), fault};
  };
}

} // namespace

Launch buildSortChoices(KernelBuilder &builder) {
  constexpr int64_t kChoicesPerThread = 8;
  const ops::SortChoices op(builder);
  const int64_t experts = op.offsets.dim(0) - 1;
  requireOffsets(builder, op.offsets, experts);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t count = op.choices.type.elements(rows.tokens());
    launch(placeChoices, overBlocks(experts, count, kChoicesPerThread), context.getStream(),
           op.choices.as<int32_t>(), static_cast<int>(count), op.places.as<int32_t>(),
           op.offsets.as<int32_t>(), context.getFault());
  };
}

Launch buildDispatch(KernelBuilder &builder) {
  const ops::Dispatch op(builder);
  const auto routesOf = readRoutes(builder, op.result, op.places, op.weights);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    launch(copyToRows, overPacks(rows.tokens(), op.input.dim(1)), context.getStream(),
           routesOf(rows), Array(op.input));
  };
}

Launch buildCombine(KernelBuilder &builder) {
  const ops::Combine op(builder);
  const auto routesOf = readRoutes(builder, op.input, op.places, op.weights);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    launch(sumOverRows, overPacks(rows.tokens(), op.result.dim(1)), context.getStream(),
           routesOf(rows), Array(op.result));
  };
}

Launch buildCombineWeightsGrad(KernelBuilder &builder) {
  const ops::CombineWeightsGrad op(builder);
  const auto routesOf = readRoutes(builder, op.routed, op.places, /*weights=*/{});
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    launch(dotWithRows, overWarps(op.places.type.elements(rows.tokens())), context.getStream(),
           routesOf(rows), Array(op.tokens), Array(op.result));
  };
}

} // namespace graft::runtime::cuda
