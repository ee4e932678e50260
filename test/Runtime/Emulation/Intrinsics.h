// What nvcc gives a kernel, for a host compiler. Floating-point atomics are left out on purpose:
// their order would make results vary.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_INTRINSICS_H
#define GRAFT_TEST_RUNTIME_EMULATION_INTRINSICS_H

#include "Launch.h"

#include <vector_functions.h>

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <math.h> // NOLINT(modernize-deprecated-headers): kernels use the global overloads.
#include <numbers>
#include <utility>

namespace graft::runtime::cuda::emulation {

template <typename T> struct Shuffle {
  T value;
  int source;
  T result;

  static void combine(void *const *records) {
    for (int lane = 0; lane < kLanes; ++lane) {
      auto *mine = static_cast<Shuffle *>(records[lane]);
      if (!mine)
        continue;
      if (!records[mine->source])
        failKernel("a shuffle reads a lane outside its mask");
      mine->result = static_cast<Shuffle *>(records[mine->source])->value;
    }
  }
};

template <typename T> T shuffle(unsigned mask, T value, int source) {
  Shuffle<T> record{value, source, value};
  meetWarp(mask, &record, Shuffle<T>::combine);
  return record.result;
}

/// A lane beyond the caller's section of `width` lanes stands for the caller.
template <typename T> T shuffleBy(unsigned mask, T value, int distance, int width) {
  const int lane = laneIndex();
  const int place = lane % width + distance;
  return shuffle(mask, value, place >= 0 && place < width ? lane + distance : lane);
}

inline void combineVotes(void *const *records) {
  unsigned votes = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    if (records[lane])
      votes |= *static_cast<unsigned *>(records[lane]) << lane;
  for (int lane = 0; lane < kLanes; ++lane)
    if (records[lane])
      *static_cast<unsigned *>(records[lane]) = votes;
}

inline void combineNothing(void *const *) {}

} // namespace graft::runtime::cuda::emulation

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are CUDA's.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc declares some of them.

// CUDA's headers define `__global__`, `__device__` and the like away by themselves.
#define __launch_bounds__(...)

inline void __syncthreads(int line = __builtin_LINE()) {
  graft::runtime::cuda::emulation::meetBlock(line);
}
inline void __syncwarp(unsigned mask = graft::runtime::cuda::emulation::kWholeWarp) {
  using namespace graft::runtime::cuda::emulation;
  meetWarp(mask, nullptr, combineNothing);
}
[[noreturn]] inline void __trap() { graft::runtime::cuda::emulation::failKernel("a trap"); }

template <typename T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  using namespace graft::runtime::cuda::emulation;
  return shuffle(mask, value, (laneIndex() & -width) | (source & (width - 1)));
}
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int laneMask, int width = 32) {
  using namespace graft::runtime::cuda::emulation;
  const int lane = laneIndex();
  const int source = lane ^ laneMask;
  return shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}
template <typename T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return graft::runtime::cuda::emulation::shuffleBy(mask, value, -static_cast<int>(delta), width);
}
template <typename T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  return graft::runtime::cuda::emulation::shuffleBy(mask, value, static_cast<int>(delta), width);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  using namespace graft::runtime::cuda::emulation;
  unsigned votes = predicate != 0;
  meetWarp(mask, &votes, combineVotes);
  return votes;
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

inline void __pipeline_memcpy_async(void *destination, const void *source, size_t bytes,
                                    size_t zeroBytes = 0) {
  graft::runtime::cuda::emulation::startCopy(destination, source, bytes, zeroBytes);
}
inline void __pipeline_commit() { graft::runtime::cuda::emulation::commitCopies(); }
inline void __pipeline_wait_prior(size_t groupsLeft) {
  graft::runtime::cuda::emulation::awaitCopies(groupsLeft);
}

template <typename T> T __ldg(const T *address) { return *address; }
template <typename T> T __ldcg(const T *address) { return *address; }
template <typename T> void __stwb(T *address, T value) { *address = value; }
inline void __threadfence() {}

/// Both pass over a NaN, as `fminf` and `fmaxf` do.
template <typename A, typename B> std::common_type_t<A, B> min(A a, B b) {
  if constexpr (std::is_floating_point_v<std::common_type_t<A, B>>)
    return fmin(a, b);
  else
    return std::min<std::common_type_t<A, B>>(a, b);
}
template <typename A, typename B> std::common_type_t<A, B> max(A a, B b) {
  if constexpr (std::is_floating_point_v<std::common_type_t<A, B>>)
    return fmax(a, b);
  else
    return std::max<std::common_type_t<A, B>>(a, b);
}

template <std::integral T> T atomicExch(T *address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}
template <std::integral T>
T atomicCAS(T *address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return atomicExch(address, *address == expected ? value : *address);
}
template <std::integral T> T atomicAdd(T *address, std::type_identity_t<T> value) {
  return atomicExch(address, *address + value);
}
template <std::integral T> T atomicMin(T *address, std::type_identity_t<T> value) {
  return atomicExch(address, min(*address, value));
}
template <std::integral T> T atomicMax(T *address, std::type_identity_t<T> value) {
  return atomicExch(address, max(*address, value));
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int index = 0; index < 4; ++index)
    result |= (bytes >> 8 * (selectors >> 4 * index & 7) & 0xff) << 8 * index;
  return result;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline int __clz(unsigned bits) { return std::countl_zero(bits); }

inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }

// Kernels are compiled without contraction, so each of these rounds once.
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }

inline void sincospif(float x, float *sine, float *cosine) {
  *sine = static_cast<float>(sin(std::numbers::pi * x));
  *cosine = static_cast<float>(cos(std::numbers::pi * x));
}

// A GPU's are less exact.
inline float __fdividef(float a, float b) { return a / b; }
inline float __expf(float x) noexcept { return expf(x); }
inline float __logf(float x) noexcept { return logf(x); }
inline float __log2f(float x) noexcept { return log2f(x); }
inline float rsqrtf(float x) noexcept { return 1 / sqrtf(x); }

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#endif // GRAFT_TEST_RUNTIME_EMULATION_INTRINSICS_H
