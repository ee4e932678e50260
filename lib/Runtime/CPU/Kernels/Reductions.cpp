// `sum`, `mean`, `max` and `sequence_mean`. Each result is reduced by one task, in a fixed order.

#include "Kernels.h"
#include "Operands/RowTiles.h"
#include "StridedView.h"

#include <bit>
#include <cmath>

namespace graft::runtime::cpu {
namespace {

struct Summing {
  static constexpr float kIdentity = 0;

  static double addRun(double total, const float *terms, int64_t count) {
    return total + simd().sum(terms, count);
  }
  static void addLayer(float *totals, const float *terms, int64_t count) {
    simd().combine(Arithmetic::Add, totals, terms, totals, count);
  }
};

struct Maximizing {
  static constexpr float kIdentity = -INFINITY;

  static double addRun(double total, const float *terms, int64_t count) {
    if (std::isnan(std::bit_cast<float>(simd().largestMagnitudeBits(terms, count))))
      return NAN;
    // This keeps a NaN on its left.
    return std::max<double>(total, simd().largest(terms, count));
  }
  static void addLayer(float *totals, const float *terms, int64_t count) {
    simd().maximum(totals, terms, totals, count);
  }
};

StridedView viewOf(const Operand &input, StridedDims outer, const StridedDims &inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return {Elements(input), outer};
}

/// For terms that lie next to each other.
template <typename Reduction> Launch reduceRuns(const ReductionOperands &op) {
  StridedView view = viewOf(op.input, op.kept, op.summed);
  return [=](const Rows &rows, std::byte *) {
    int64_t results = op.result.type.elements(rows.tokens());
    forEachRow(results, op.summedElements, [&](int64_t index) {
      double total = Reduction::kIdentity;
      forEachPiece(op.terms(rows), kStageElements, [&](int64_t first, int64_t count) {
        Stage stage;
        int64_t start = index * op.summedElements + first;
        total = Reduction::addRun(total, view.read(start, count, stage.data()), count);
      });
      auto value = static_cast<float>(total * op.factor);
      (Elements(op.result) + index).write(&value, 1);
    });
  };
}

/// For results that lie next to each other.
template <typename Reduction> Launch reduceLayers(const ReductionOperands &op) {
  constexpr int64_t kColumns = 256;
  StridedView view = viewOf(op.input, op.summed, op.kept);
  return [=](const Rows &rows, std::byte *) {
    int64_t results = op.result.type.elements(rows.tokens());
    forEachRange(results, kColumns, [&](int64_t first, int64_t count) {
      std::array<float, kColumns> totals, buffer;
      totals.fill(Reduction::kIdentity);
      for (int64_t term = 0, terms = op.terms(rows); term < terms; ++term) {
        const float *layer = view.read(term * op.keptElements + first, count, buffer.data());
        Reduction::addLayer(totals.data(), layer, count);
      }
      simd().scale(totals.data(), static_cast<float>(op.factor), totals.data(), count);
      (Elements(op.result) + first).write(totals.data(), count);
    });
  };
}

template <typename Reduction> Launch reduce(const ReductionOperands &op) {
  return op.sumsInnermost ? reduceRuns<Reduction>(op) : reduceLayers<Reduction>(op);
}

} // namespace

Launch buildSum(KernelBuilder &builder) { return reduce<Summing>(readSum(builder)); }
Launch buildMean(KernelBuilder &builder) { return reduce<Summing>(readMean(builder)); }
Launch buildMax(KernelBuilder &builder) { return reduce<Maximizing>(readMax(builder)); }

Launch buildSequenceMean(KernelBuilder &builder) {
  constexpr int64_t kColumns = 64;
  const ops::SequenceMean op(builder);
  const int64_t width = op.input.dim(1), strips = ceilDiv(width, kColumns);
  return [=](const Rows &rows, std::byte *) {
    requireWholeRows(rows);
    forEachTask(rows.count() * strips, [&](int64_t task) {
      const int64_t begin = rows.offsets[task / strips], end = rows.offsets[task / strips + 1];
      const int64_t first = task % strips * kColumns, count = std::min(kColumns, width - first);
      std::array<double, kColumns> sums{};
      std::array<float, kColumns> buffer{};
      for (int64_t token = begin; token < end; ++token) {
        const float *terms =
            (Elements(op.input) + (token * width + first)).read(count, buffer.data());
        std::transform(terms, terms + count, sums.begin(), sums.begin(), std::plus());
      }
      for (int64_t column = 0; column < count; ++column)
        buffer[column] = static_cast<float>(sums[column] / static_cast<double>(end - begin));
      for (int64_t token = begin; token < end; ++token)
        (Elements(op.result) + (token * width + first)).write(buffer.data(), count);
    });
  };
}

} // namespace graft::runtime::cpu
