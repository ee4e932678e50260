// The host's twins of the wrappers in lib/Runtime/CUDA/TensorCore.h. The layouts are those of the
// PTX ISA's sections "ldmatrix" and "Matrix Fragments for mma.m16n8k16 with floating point type".

#ifndef GRAFT_TEST_RUNTIME_EMULATION_TENSORCORE_H
#define GRAFT_TEST_RUNTIME_EMULATION_TENSORCORE_H

#include "Launch.h"

#include <cuda_bf16.h>

#include <bit>
#include <cstdint>
#include <cstring>

namespace graft::runtime::cuda {
namespace emulation {

/// One lane's operands of `ldmatrix.m8n8.x4.b16`.
template <bool Transposed> struct MatrixLoad {
  static constexpr uintptr_t kRowBytes = 16;

  const void *row;
  uint32_t *pairs;

  static void combine(void *const *records) {
    auto recordOf = [&](int lane) { return static_cast<MatrixLoad *>(records[lane]); };
    for (int matrix = 0; matrix < 4; ++matrix) {
      uint16_t elements[8][8];
      unsigned banks = 0;
      for (int row = 0; row < 8; ++row) {
        const void *source = recordOf(8 * matrix + row)->row;
        auto address = reinterpret_cast<uintptr_t>(source);
        if (address % kRowBytes != 0)
          failKernel("ldmatrix reads a row that is not aligned to 16 bytes");
        banks |= 1U << (address / kRowBytes % 8);
        std::memcpy(elements[row], source, kRowBytes);
      }
      // A GPU would only be slower, which nothing else here would show.
      if (banks != 0xff)
        failKernel("ldmatrix has a bank conflict");

      auto at = [&](int row, int column) -> uint32_t {
        return Transposed ? elements[column][row] : elements[row][column];
      };
      for (int lane = 0; lane < kLanes; ++lane)
        recordOf(lane)->pairs[matrix] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1)
                                                                         << 16;
    }
  }
};

/// One lane's operands of `mma.m16n8k16.row.col.f32.bf16.bf16.f32`, by the ISA's names.
struct MatrixMatmul {
  const uint32_t *a, *b;
  /// c0 and c1, then c2 and c3.
  float *c[2];

  static float elementOf(const uint32_t *registers, int index) {
    return std::bit_cast<float>(registers[index / 2] >> (index % 2 * 16) << 16);
  }

  /// Puts a lane's part of the left factor in its place. `wgmma` lays out its own the same way.
  static void spread(const uint32_t *registers, int lane, float (&lhs)[16][16]) {
    for (int i = 0; i < 8; ++i)
      lhs[lane / 4 + i / 2 % 2 * 8][lane % 4 * 2 + i % 2 + i / 4 * 8] = elementOf(registers, i);
  }

  static void combine(void *const *records) {
    float lhs[16][16], rhs[16][8];
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto &mine = *static_cast<MatrixMatmul *>(records[lane]);
      int group = lane / 4;
      int first = lane % 4 * 2;
      spread(mine.a, lane, lhs);
      for (int i = 0; i < 4; ++i)
        rhs[first + i % 2 + i / 2 * 8][group] = elementOf(mine.b, i);
    }
    // The ISA leaves the order of the sum open.
    float product[16][8] = {};
    for (int row = 0; row < 16; ++row)
      for (int depth = 0; depth < 16; ++depth)
        for (int column = 0; column < 8; ++column)
          product[row][column] += lhs[row][depth] * rhs[depth][column];
    for (int lane = 0; lane < kLanes; ++lane)
      for (int i = 0; i < 4; ++i)
        static_cast<MatrixMatmul *>(records[lane])->c[i / 2][i % 2] +=
            product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  }
};

} // namespace emulation

template <bool Transposed> void loadMatrices(uint32_t (&pairs)[4], const __nv_bfloat16 *row) {
  emulation::MatrixLoad<Transposed> record{row, pairs};
  emulation::meetWarp(emulation::kWholeWarp, &record, record.combine);
}

inline void copyChunkOrZeros(void *shared, const void *source, bool exists) {
  constexpr size_t kBytes = 16;
  if (exists)
    emulation::startCopy(shared, source, kBytes, 0);
  else
    std::memset(shared, 0, kBytes);
}

inline void multiplyAdd(float *upper, float *lower, const uint32_t *lhs, const uint32_t *rhs) {
  emulation::MatrixMatmul record{lhs, rhs, {upper, lower}};
  emulation::meetWarp(emulation::kWholeWarp, &record, record.combine);
}

} // namespace graft::runtime::cuda

#endif // GRAFT_TEST_RUNTIME_EMULATION_TENSORCORE_H
