// RMS norms, layer norms and softmax. In a norm, a team of threads takes a vector of the last dim,
// and keeps it in registers between sweeps.

#include "Operands/Norms.h"

#include "CUDA/Kernels.h"
#include "CUDA/UsualArrays.h"

#include <bit>

namespace graft::runtime::cuda {
namespace {

/// A thread's share of a vector. What the largest team cannot hold, it reads in every sweep.
constexpr int kHeldPacks = 2;
constexpr int kMaxTeamThreads = 512;

/// A part of a warp, or else a whole block.
struct Teams {
  int64_t vectors, width;
  unsigned threads;

  Teams(int64_t elements, int64_t width) : vectors(elements / width), width(width) {
    const int64_t wanted = ceilDiv(width, kHeldPacks * kPackElements);
    threads = wanted <= kWarpSize ? std::bit_ceil(static_cast<unsigned>(wanted))
                                  : std::min<int64_t>(roundUp(wanted, kWarpSize), kMaxTeamThreads);
  }

  LaunchShape shape() const {
    if (threads <= kWarpSize)
      return overItems(vectors * threads);
    return {dim3(static_cast<unsigned>(vectors)), dim3(threads), kReductionBytes};
  }

  __device__ int64_t myVector() const {
    return threads > kWarpSize ? blockIdx.x : myItem() >> (__ffs(threads) - 1);
  }
  __device__ int64_t myFirstColumn() const {
    return int64_t{threads > kWarpSize ? threadIdx.x : threadIdx.x & (threads - 1)} * kPackElements;
  }

  /// Of what all threads of the team give, over the vector's width.
  __device__ __forceinline__ float mean(float sum) const {
    if (threads > kWarpSize)
      return sumBlock(sum) / static_cast<float>(width);
    for (unsigned distance = threads / 2; distance > 0; distance /= 2)
      sum += __shfl_xor_sync(kAllLanes, sum, static_cast<int>(distance));
    return sum / static_cast<float>(width);
  }
};

/// The calling thread's part of its team's vector. `load(index, column, count)` gives a struct with
/// the pack of the norm's `input` from `index` on, and whatever else the kernel needs there.
template <typename Arrays, typename Load> class Share {
public:
  /// All threads must construct it. A spare team repeats the last vector, for the shuffles' sake.
  __device__ __forceinline__ Share(const NormSettings &norm, const Teams &teams, const Load &load)
      : teams(teams), loadAt{min(teams.myVector(), teams.vectors - 1) * teams.width, load},
        held(teams.myFirstColumn(), stride(), teams.width, loadAt) {
    if (norm.centered)
      center = meanOf([](const auto &item, int index) { return item.input.values[index]; });
    const float variance = meanOf([&](const auto &item, int index) {
      const float distance = item.input.values[index] - center;
      return distance * distance;
    });
    inverseDeviation = 1 / sqrtf(variance + norm.epsilon);
  }

  __device__ __forceinline__ float standardize(float value) const {
    return (value - center) * inverseDeviation;
  }

  /// Of `termAt(item, index)` over the whole vector.
  template <typename TermAt> __device__ __forceinline__ float meanOf(const TermAt &termAt) const {
    float sum = 0;
    sweep([&](const auto &item, int64_t, int count) {
      sum += sumOver(count, [&](int index) { return termAt(item, index); });
    });
    return teams.mean(sum);
  }

  template <typename ValueAt>
  __device__ __forceinline__ void store(typename Arrays::Activations result,
                                        const ValueAt &valueAt) const {
    if (teams.myVector() >= teams.vectors)
      return;
    sweep([&](const auto &item, int64_t column, int count) {
      result.storePack(loadAt.start + column, count,
                       makePack([&](int index) { return valueAt(item, index); }));
    });
  }

  float inverseDeviation = 1;

private:
  struct LoadAt {
    int64_t start;
    Load load;

    __device__ __forceinline__ auto operator()(int64_t column, int count) const {
      return load(start + column, column, count);
    }
  };

  __device__ int64_t stride() const { return int64_t{teams.threads} * kPackElements; }

  template <typename Body> __device__ __forceinline__ void sweep(const Body &body) const {
    held.forEach(body);
#pragma unroll 1
    for (int64_t column = teams.myFirstColumn() + kHeldPacks * stride(); column < teams.width;
         column += stride()) {
      const int count = Arrays::countAt(column, teams.width);
      body(loadAt(column, count), column, count);
    }
  }

  Teams teams;
  LoadAt loadAt;
  LoadedPacks<Arrays, kHeldPacks, LoadAt> held;
  float center = 0;
};

/// An absent operand is `fallback` throughout.
template <typename Source>
__device__ __forceinline__ Pack loadOr(Source array, int64_t first, int count, float fallback) {
  return array ? array.loadPack(first, count) : makePack([&](int) { return fallback; });
}

struct NormItem {
  Pack input, weight, bias;
};

template <typename A>
__global__ void __launch_bounds__(kMaxTeamThreads)
    normalize(NormSettings norm, Teams teams, typename A::Activations input,
              typename A::Floats weight, typename A::Floats bias, typename A::Activations result) {
  awaitEarlierKernels();
  const auto load = [=](int64_t first, int64_t column, int count) {
    return NormItem{input.loadPack(first, count), loadOr(weight, column, count, 1),
                    loadOr(bias, column, count, 0)};
  };
  const Share<A, decltype(load)> share(norm, teams, load);
  share.store(result, [&](const NormItem &item, int index) {
    return share.standardize(item.input.values[index]) * item.weight.values[index] +
           item.bias.values[index];
  });
}

struct GradientItem {
  Pack input, weighted, addend;
};

/// With g = gradient * weight and z the standardized input, the result is
/// (g - z * mean(g * z) - mean(g)) / deviation. The last mean is there only if the norm is
/// centered.
template <typename A>
__global__ void __launch_bounds__(kMaxTeamThreads)
    normalizeGrad(NormSettings norm, Teams teams, typename A::Activations gradient,
                  typename A::Activations input, typename A::Floats weight,
                  typename A::Activations addend, typename A::Activations result) {
  awaitEarlierKernels();
  const auto load = [=](int64_t first, int64_t column, int count) {
    const Pack incoming = gradient.loadPack(first, count);
    const Pack weights = loadOr(weight, column, count, 1);
    return GradientItem{input.loadPack(first, count), makePack([&](int index) {
                          return incoming.values[index] * weights.values[index];
                        }),
                        loadOr(addend, first, count, 0)};
  };
  const Share<A, decltype(load)> share(norm, teams, load);
  const auto g = [](const GradientItem &item, int index) { return item.weighted.values[index]; };
  const auto z = [&](const GradientItem &item, int index) {
    return share.standardize(item.input.values[index]);
  };
  const float projection = share.meanOf(
      [&](const GradientItem &item, int index) { return g(item, index) * z(item, index); });
  const float mean = norm.centered ? share.meanOf(g) : 0;
  share.store(result, [&](const GradientItem &item, int index) {
    return (g(item, index) - z(item, index) * projection - mean) * share.inverseDeviation +
           item.addend.values[index];
  });
}

/// A warp takes a vector. Each element is read and written by one lane, so it can work in place.
__global__ void takeSoftmax(Array input, Array result, int64_t vectors, int64_t width) {
  awaitEarlierKernels();
  if (myWarp() >= vectors)
    return;
  const int64_t first = myWarp() * width + lane(), end = (myWarp() + 1) * width;
  float largest = -INFINITY;
  for (int64_t index = first; index < end; index += kWarpSize)
    largest = fmaxf(largest, input.load(index));
  largest = reduceWarp(largest, [](float lhs, float rhs) { return fmaxf(lhs, rhs); });
  double sum = 0;
  for (int64_t index = first; index < end; index += kWarpSize)
    sum += expf(input.load(index) - largest);
  const auto factor = static_cast<float>(1 / sumWarp(sum));
  for (int64_t index = first; index < end; index += kWarpSize)
    result.store(index, expf(input.load(index) - largest) * factor);
}

Launch buildNorm(KernelBuilder &builder, bool centered) {
  const NormOperands op = readNorm(builder, centered);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const Teams teams(op.input.type.elements(rows.tokens()), op.norm.width);
    const Array input(op.input), weight(op.weight), bias(op.bias), result(op.result);
    chooseArrays(teams.width, {input, result}, {weight, bias}, [&]<typename A>(A) {
      launch(normalize<A>, teams.shape(), context.getStream(), op.norm, teams, input, weight, bias,
             result);
    });
  };
}

Launch buildNormGrad(KernelBuilder &builder, bool centered) {
  const NormGradOperands op = readNormGrad(builder, centered);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const Teams teams(op.input.type.elements(rows.tokens()), op.norm.width);
    const Array gradient(op.gradient), input(op.input), weight(op.weight), addend(op.addend);
    const Array result(op.result);
    chooseArrays(teams.width, {gradient, input, addend, result}, {weight}, [&]<typename A>(A) {
      launch(normalizeGrad<A>, teams.shape(), context.getStream(), op.norm, teams, gradient, input,
             weight, addend, result);
    });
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

Launch buildSoftmax(KernelBuilder &builder) {
  return [op = readSoftmax(builder), &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t vectors = op.input.type.elements(rows.tokens()) / op.width;
    launch(takeSoftmax, overWarps(vectors), context.getStream(), Array(op.input), Array(op.result),
           vectors, op.width);
  };
}

} // namespace graft::runtime::cuda
