#include "graft/Runtime/ProductRate.h"

#include <nlohmann/json.hpp>

#include <array>
#include <chrono>
#include <cmath>

namespace graft::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// What is large depends on the device, so these are tried until a matmul takes `kLongSeconds`.
constexpr auto kSizes =
    std::to_array<int64_t>({256, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192});
constexpr double kLongSeconds = 0.04;
/// Only so many of the largest sizes that were tried count.
constexpr int64_t kCountedSizes = 3;
constexpr int kSamples = 5;
/// A sample repeats a short matmul, so that no burst of the clock and no launch decides it.
constexpr double kSampleSeconds = 0.02;
constexpr double kMaxRepeats = 1000;

double countFlops(int64_t size) { return 2 * std::pow(static_cast<double>(size), 3); }

/// Not zeros, on which a processor draws less power and so may run faster than on real values.
void fillWithNoise(int64_t first, std::span<float> values) {
  auto state = static_cast<uint32_t>(first);
  for (float &value : values) {
    state = state * 1664525U + 1013904223U;
    value = std::ldexp(static_cast<float>(state), -32) - 0.5F;
  }
}

class SquareMatmul {
public:
  SquareMatmul(Backend &backend, ElementType type, int64_t size, World &world)
      : backend(backend), world(world), size(size), weightType{type, {size, size}},
        tokensType{type, {kTokenDim, size}}, input(backend.allocate(weightType.bytes(0))),
        weight(backend.allocate(weightType.bytes(0))),
        result(backend.allocate(weightType.bytes(0))) {
    for (std::byte *data : {input.get(), weight.get()})
      backend.store({weightType, data}, fillWithNoise);
  }

  ProductRate measure(std::string_view op) const {
    const nlohmann::json attributes = nlohmann::json::object();
    KernelRequest request{op,
                          {Tensor{tokensType, input.get()}, Tensor{weightType, weight.get()}},
                          {Tensor{tokensType, result.get()}},
                          &attributes,
                          size};
    request.needsLibrary = true;
    const std::unique_ptr<Kernel> kernel = backend.createKernel(request);
    const Backend::Memory workspace =
        backend.allocate(std::max<int64_t>(kernel->workspaceBytes(), 1));

    // The first run warms the caches, and the library may choose or load its code in it.
    time(*kernel, workspace.get(), 1);
    double best = time(*kernel, workspace.get(), 1);
    for (int sample = 1; sample < kSamples; ++sample) {
      const double repeats = std::min(std::ceil(kSampleSeconds / best), kMaxRepeats);
      const double seconds = time(*kernel, workspace.get(), static_cast<int>(repeats));
      // A lone short run only sizes the samples.
      best = sample == 1 && repeats > 1 ? seconds : std::min(best, seconds);
    }
    return {countFlops(size) / best, size, op};
  }

private:
  /// The seconds of one matmul.
  double time(Kernel &kernel, std::byte *workspace, int repeats) const {
    const std::array<int64_t, 2> offsets = {0, size};
    const std::array<uint64_t, 1> randomKeys = {0};
    world.noteProgress();
    backend.synchronize();
    const Clock::time_point start = Clock::now();
    for (int repeat = 0; repeat < repeats; ++repeat)
      kernel.run({offsets, randomKeys}, workspace);
    backend.synchronize();
    return std::chrono::duration<double>(Clock::now() - start).count() / repeats;
  }

  Backend &backend;
  World &world;
  int64_t size;
  TensorType weightType, tokensType;
  Backend::Memory input, weight, result;
};

} // namespace

ProductRate measureProductRate(Backend &backend, ElementType type, int64_t maxBytes, World &world) {
  std::vector<ProductRate> rates;
  for (const int64_t size : kSizes) {
    if (!rates.empty() && 3 * size * size * elementBytes(type) > maxBytes)
      break;
    const SquareMatmul product(backend, type, size, world);
    rates.push_back(std::ranges::max(product.measure("linear"), product.measure("matmul"), {},
                                     &ProductRate::flopsPerSecond));
    if (countFlops(size) / rates.back().flopsPerSecond > kLongSeconds)
      break;
  }
  return std::ranges::max(std::span(rates).last(std::min(std::ssize(rates), kCountedSizes)), {},
                          &ProductRate::flopsPerSecond);
}

} // namespace graft::runtime
