// RMS and layer norms. A team of threads takes a vector of the last dim, which stays in cache
// between sweeps.

#include "Operands/Norms.h"

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"

namespace graft::runtime::cuda {
namespace {

struct WarpTeam {
  __device__ static int64_t vector() { return myWarp(); }
  __device__ static float sum(float value) { return sumWarp(value); }
  template <typename Body> __device__ static void sweep(int64_t width, const Body &body) {
    forEachPack(width, lane(), kWarpSize, body);
  }
};

/// A warp alone would wait for one load after another of a long vector.
struct BlockTeam {
  static constexpr int64_t kLeastWidth = 1024;

  static LaunchShape over(int64_t vectors, int64_t width) {
    constexpr int64_t kPacksPerThread = 2;
    return overBlocks(vectors, ceilDiv(width, kPackElements), kPacksPerThread);
  }
  __device__ static int64_t vector() { return blockIdx.x; }
  __device__ static float sum(float value) { return sumBlock(value); }
  template <typename Body> __device__ static void sweep(int64_t width, const Body &body) {
    forEachPack(width, static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x), body);
  }
};

/// Gives a norm's input with its statistics taken out. The whole team must construct it.
template <typename Team> class Standardized {
public:
  __device__ __forceinline__ Standardized(const NormSettings &norm, Array input, int64_t start)
      : input(input), start(start), width(norm.width) {
    if (norm.centered)
      mean = meanOf([](float value) { return value; });
    factor = 1 / sqrtf(meanOf([](float value) { return value * value; }) + norm.epsilon);
  }

  __device__ __forceinline__ Pack load(int64_t column, int count) const {
    const Pack raw = input.loadPack(start + column, count);
    return makePack([&](int index) { return (raw.values[index] - mean) * factor; });
  }
  __device__ __forceinline__ float inverseDeviation() const { return factor; }

private:
  template <typename Term> __device__ __forceinline__ float meanOf(const Term &term) const {
    float sum = 0;
    Team::sweep(width, [&](int64_t column, int count) {
      const Pack pack = load(column, count);
      sum += sumOver(count, [&](int index) { return term(pack.values[index]); });
    });
    return Team::sum(sum) / static_cast<float>(width);
  }

  Array input;
  int64_t start, width;
  float mean = 0;
  float factor = 1;
};

/// An absent operand is `fallback` throughout.
__device__ __forceinline__ Pack loadOr(Array array, int64_t first, int count, float fallback) {
  return array ? array.loadPack(first, count) : makePack([&](int) { return fallback; });
}

template <typename Team>
__global__ void __launch_bounds__(kMaxBlockThreads)
    normalize(NormSettings norm, int64_t vectors, Array input, Array weight, Array bias,
              Array result) {
  if (Team::vector() >= vectors)
    return;
  const int64_t start = Team::vector() * norm.width;
  const Standardized<Team> standardized(norm, input, start);
  Team::sweep(norm.width, [&](int64_t column, int count) {
    const Pack z = standardized.load(column, count);
    const Pack weights = loadOr(weight, column, count, 1);
    const Pack biases = loadOr(bias, column, count, 0);
    result.storePack(start + column, count, makePack([&](int index) {
                       return z.values[index] * weights.values[index] + biases.values[index];
                     }));
  });
}

/// With g = gradient * weight and z the standardized input, the result is
/// (g - z * mean(g * z) - mean(g)) / deviation. The last mean is there only if the norm is
/// centered.
template <typename Team>
__global__ void __launch_bounds__(kMaxBlockThreads)
    normalizeGrad(NormSettings norm, int64_t vectors, Array gradient, Array input, Array weight,
                  Array addend, Array result) {
  if (Team::vector() >= vectors)
    return;
  const int64_t start = Team::vector() * norm.width;
  const Standardized<Team> standardized(norm, input, start);
  const auto loadWeighted = [&](int64_t column, int count) {
    const Pack incoming = gradient.loadPack(start + column, count);
    const Pack weights = loadOr(weight, column, count, 1);
    return makePack([&](int index) { return incoming.values[index] * weights.values[index]; });
  };

  float projection = 0;
  float mean = 0;
  Team::sweep(norm.width, [&](int64_t column, int count) {
    const Pack g = loadWeighted(column, count);
    const Pack z = standardized.load(column, count);
    projection += sumOver(count, [&](int index) { return g.values[index] * z.values[index]; });
    mean += sumOver(count, [&](int index) { return g.values[index]; });
  });
  projection = Team::sum(projection) / static_cast<float>(norm.width);
  mean = norm.centered ? Team::sum(mean) / static_cast<float>(norm.width) : 0;

  Team::sweep(norm.width, [&](int64_t column, int count) {
    const Pack g = loadWeighted(column, count);
    const Pack z = standardized.load(column, count);
    const Pack addends = loadOr(addend, start + column, count, 0);
    result.storePack(start + column, count, makePack([&](int index) {
                       const float centered = g.values[index] - z.values[index] * projection - mean;
                       return centered * standardized.inverseDeviation() + addends.values[index];
                     }));
  });
}

template <typename... Parameters>
void launchTeams(void (*ofWarps)(NormSettings, int64_t, Parameters...),
                 void (*ofBlocks)(NormSettings, int64_t, Parameters...), cudaStream_t stream,
                 const NormSettings &norm, int64_t elements, Parameters... arrays) {
  const int64_t vectors = elements / norm.width;
  if (norm.width < BlockTeam::kLeastWidth)
    launch(ofWarps, overWarps(vectors), stream, norm, vectors, arrays...);
  else
    launch(ofBlocks, BlockTeam::over(vectors, norm.width), stream, norm, vectors, arrays...);
}

Launch buildNorm(KernelBuilder &builder, bool centered) {
  const NormOperands op = readNorm(builder, centered);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    launchTeams(normalize<WarpTeam>, normalize<BlockTeam>, context.getStream(), op.norm,
                op.input.type.elements(rows.tokens()), Array(op.input), Array(op.weight),
                Array(op.bias), Array(op.result));
  };
}

Launch buildNormGrad(KernelBuilder &builder, bool centered) {
  const NormGradOperands op = readNormGrad(builder, centered);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    launchTeams(normalizeGrad<WarpTeam>, normalizeGrad<BlockTeam>, context.getStream(), op.norm,
                op.input.type.elements(rows.tokens()), Array(op.gradient), Array(op.input),
                Array(op.weight), Array(op.addend), Array(op.result));
  };
}

} // namespace

Launch buildRmsNorm(KernelBuilder &builder) { return buildNorm(builder, /*centered=*/false); }

Launch buildLayerNorm(KernelBuilder &builder) { return buildNorm(builder, /*centered=*/true); }

Launch buildRmsNormGrad(KernelBuilder &builder) {
  return buildNormGrad(builder, /*centered=*/false);
}

Launch buildLayerNormGrad(KernelBuilder &builder) {
  return buildNormGrad(builder, /*centered=*/true);
}

} // namespace graft::runtime::cuda
