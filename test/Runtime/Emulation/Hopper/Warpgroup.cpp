// The layouts are those of the PTX ISA's section "Asynchronous Warpgroup Level Matrix
// Multiply-Accumulate Instructions", for bf16 and the 128-byte swizzle.

#include "CUDA/Hopper/Warpgroup.h"

#include "Emulation/PlantedFault.h"
#include "Emulation/TensorCore.h"

#include <bit>
#include <cstring>

namespace graft::runtime::cuda::emulation {
namespace {

constexpr int kDepth = hopper::kMatmulDepth;
constexpr int kRows = hopper::kWarpRows;
constexpr int kMaxColumns = 256;

float widen(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

/// A factor in shared memory, as its descriptor gives it.
class Factor {
public:
  Factor(uint64_t descriptor, bool isDepthAcrossRows)
      : shared(static_cast<const std::byte *>(sharedMemory())), start(fieldAt(descriptor, 0)),
        panelBytes(fieldAt(descriptor, 16)), eightRowBytes(fieldAt(descriptor, 32)),
        isDepthAcrossRows(isDepthAcrossRows) {
    if (descriptor >> 46 != 1U << 16)
      failKernel("only descriptors with the 128-byte swizzle are emulated");
  }

  /// `index` is a row of the left factor, or a column of the right one.
  float at(int index, int depth) const {
    const int row = isDepthAcrossRows ? depth : index;
    const int column = isDepthAcrossRows ? index : depth;
    const int address = start + row / 8 * eightRowBytes + row % 8 * 128 + column / 64 * panelBytes +
                        column % 64 * 2;
    uint16_t bits = 0;
    std::memcpy(&bits, shared + (address ^ (address / 128 % 8 * 16)) - kSharedStart, sizeof(bits));
    return widen(bits);
  }

private:
  static int fieldAt(uint64_t descriptor, int bit) {
    return static_cast<int>(descriptor >> bit & 0x3fff) * 16;
  }

  const std::byte *shared;
  int start, panelBytes, eightRowBytes;
  bool isDepthAcrossRows;
};

using Lanes = std::array<const GroupMatmul *, kLanes>;

void readLhs(const Lanes &lanes, float (&lhs)[kRows][kDepth]) {
  if (lanes[0]->lhsRegisters == nullptr) {
    const Factor factor(lanes[0]->lhs, false);
    const int firstRow = warp() % 4 * kRows;
    for (int row = 0; row < kRows; ++row)
      for (int depth = 0; depth < kDepth; ++depth)
        lhs[row][depth] = factor.at(firstRow + row, depth);
    return;
  }
  for (int lane = 0; lane < kLanes; ++lane)
    MatrixMatmul::spread(lanes[lane]->lhsRegisters, lane, lhs);
}

void multiply(const Lanes &lanes) {
  const GroupMatmul &first = *lanes[0];
  float lhs[kRows][kDepth];
  readLhs(lanes, lhs);
  float rhs[kDepth][kMaxColumns];
  const Factor factor(first.rhs, first.isDepthAcrossRows);
  for (int depth = 0; depth < kDepth; ++depth)
    for (int column = 0; column < first.columns; ++column)
      rhs[depth][column] = factor.at(column, depth);

  for (int row = 0; row < kRows; ++row) {
    float products[kMaxColumns] = {};
    for (int depth = 0; depth < kDepth; ++depth)
      for (int column = 0; column < first.columns; ++column)
        products[column] += lhs[row][depth] * rhs[depth][column];
    for (int column = 0; column < first.columns; ++column) {
      float &sum = lanes[row % 8 * 4 + column % 8 / 2]
                       ->sums[row / 8 * (first.columns / 4) + column / 8 * 2 + column % 2];
      sum = first.adds ? sum + products[column] : products[column];
    }
  }
}

/// Each record is a lane's oldest batch.
void runBatch(void *const *records) {
  const auto batchOf = [&](int lane) -> const MatmulBatch & {
    return *static_cast<const MatmulBatch *>(records[lane]);
  };
  for (size_t index = 0; index < batchOf(0).size(); ++index) {
    Lanes lanes;
    for (int lane = 0; lane < kLanes; ++lane) {
      if (batchOf(lane).size() != batchOf(0).size() ||
          batchOf(lane)[index].rhs != batchOf(0)[index].rhs)
        failKernel("a divergent warp: its lanes start different matmuls");
      lanes[lane] = &batchOf(lane)[index];
    }
    multiply(lanes);
  }
}

} // namespace

void openBatch() { backgroundWork().openBatch.emplace(); }

void startMatmul(const GroupMatmul &product) {
  if (!backgroundWork().openBatch)
    failKernel("a matmul is started without a fence");
  backgroundWork().openBatch->push_back(product);
}

void closeBatch() {
  if (SecondTileFault *fault = SecondTileFault::ofThread())
    fault->noteMatmuls();
  BackgroundWork &work = backgroundWork();
  work.batches.push_back(std::exchange(work.openBatch, {}).value_or(MatmulBatch()));
}

void awaitBatches(size_t left) {
  for (auto &batches = backgroundWork().batches; batches.size() > left; batches.pop_front())
    meetWarp(kWholeWarp, &batches.front(), runBatch);
}

} // namespace graft::runtime::cuda::emulation
