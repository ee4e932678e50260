// Times `dequantize` on one thread, beside a plain copy of its output. It prints a line for each
// format and result type, which quantization.py reads.

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/Quantizer.h"
#include "graft/Runtime/Tool.h"

#include <chrono>
#include <cmath>
#include <cstring>
#include <random>

using namespace graft::runtime;

/// An attention projection of a 7B model.
static constexpr int64_t kSide = 4096;
static constexpr int kRepeats = 30;

template <typename Body> static double secondsOf(const Body &body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// With the default group size, and double quantization where the format has it.
static OwnedTensor randomWeight(Backend &backend, ElementType format) {
  const int64_t block = formatOf(format).granularity.usualBlock;
  const int64_t nested = formatOf(format).isOfBitsandbytes ? 256 : 0;
  OwnedTensor weight = allocateTensor(backend, {format, {kSide, kSide}, block, nested});
  std::minstd_rand generator(static_cast<unsigned>(format));
  std::normal_distribution<float> normal;
  backend.store(weight, [&](int64_t, std::span<float> values) {
    std::ranges::generate(values, [&] { return normal(generator); });
  });
  return weight;
}

static void measure(Backend &backend, const Tensor &weight, ElementType element) {
  const TensorType type{element, weight.type.shape};
  const int64_t bytes = type.bytes(0);
  const OwnedTensor result = allocateTensor(backend, type);
  const OwnedTensor source = dequantize(backend, weight, element);
  const std::unique_ptr<Kernel> kernel = backend.createKernel(
      {.op = "dequantize", .inputs = {weight}, .outputs = {result}, .tokenCapacity = 1});

  // They take turns, and each counts at its best, since other programs can only slow them down.
  double kernelSeconds = INFINITY;
  double copySeconds = INFINITY;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    copySeconds =
        std::min(copySeconds, secondsOf([&] { std::memcpy(result.data, source.data, bytes); }));
    kernelSeconds = std::min(kernelSeconds, secondsOf([&] { kernel->run({}, nullptr); }));
  }
  std::cout << cpu::describeMachine().simd << ' ' << nameOf(weight.type.element) << ' '
            << nameOf(element) << ' ' << bytes << ' ' << kernelSeconds << ' ' << copySeconds
            << '\n';
}

int main() {
  return runTool("graft-dequantize-speed", [] {
    const std::unique_ptr<Backend> backend = cpu::createBackend(/*threads=*/1);
    for (const auto &[name, format] : elementTypesByName()) {
      if (!isQuantized(format))
        continue;
      const OwnedTensor weight = randomWeight(*backend, format);
      for (const ElementType element : {ElementType::F32, ElementType::BF16})
        measure(*backend, weight, element);
    }
  });
}
