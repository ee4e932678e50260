// Linear attention and its gradient, as Recurrence/ computes them, with one thread as the team.

#include "Kernels.h"
#include "Lookahead.h"
#include "Recurrence/Gradients.h"

namespace graft::runtime::cpu {
namespace {

struct LoneThread {
  using Array = Elements;
  using Tile = recurrence::Tile;
  using Triangle = recurrence::Triangle;

  static Lookahead &ahead() {
    static thread_local Lookahead list;
    return list;
  }

  template <typename... Tiles> static void expect(const Tiles &...tiles) {
    ahead().clear();
    for (const Tile &tile : {tiles...})
      ahead().addRows(Elements(tile.data), tile.rows, tile.rowStride, tile.columns);
  }
  static void expectToo(Elements array, int64_t first, int64_t stride, int rows, int columns) {
    ahead().addRows(array + first, rows, stride, columns);
  }

  template <typename Body> static void forEach(int count, const Body &body) {
    for (int index = 0; index < count; ++index)
      body(index);
  }

  /// A head's rows lie too far apart for the hardware to fetch them ahead.
  template <typename Body>
  static void forEachRowOf(Elements array, int64_t stride, const Tile &tile, const Body &body) {
    constexpr int kRowsAhead = 8;
    for (int row = -kRowsAhead; row < tile.rows; ++row) {
      if (row + kRowsAhead < tile.rows)
        for (int64_t byte = 0; byte < tile.columns * array.bytes(); byte += kCacheLineBytes)
          __builtin_prefetch((array + (row + kRowsAhead) * stride).data + byte);
      if (row >= 0)
        body(array + row * stride, &tile.at(row, 0));
    }
  }

  static void load(Elements array, int64_t first, int64_t stride, const Tile &tile) {
    forEachRowOf(array + first, stride, tile,
                 [&](Elements row, float *values) { row.widenTo(values, tile.columns); });
  }

  static void store(const Tile &tile, Elements array, int64_t first, int64_t stride) {
    forEachRowOf(array + first, stride, tile,
                 [&](Elements row, const float *values) { row.write(values, tile.columns); });
  }

  static void combine(const Tile &result, const recurrence::Scaled &first,
                      const recurrence::Scaled &second) {
    const Simd &loops = simd();
    for (int row = 0; row < result.rows; ++row) {
      float *target = &result.at(row, 0);
      if (second.tile.data)
        loops.addScaled(&first.tile.at(row, 0), first.factorOf(row), &second.tile.at(row, 0),
                        second.factorOf(row), target, result.columns);
      else if (first.tile.data)
        loops.scale(&first.tile.at(row, 0), first.factorOf(row), target, result.columns);
      else
        std::fill_n(target, result.columns, 0.0F);
    }
  }

  static void dotRows(const Tile &lhs, const Tile &rhs, float *products) {
    for (int row = 0; row < lhs.rows; ++row)
      products[row] = static_cast<float>(simd().dot(&lhs.at(row, 0), &rhs.at(row, 0), lhs.columns));
  }

  static Tile transposed(const Tile &tile, const Tile &room) {
    simd().transpose(tile.data, tile.rowStride, room.data, room.rowStride, tile.rows, tile.columns);
    return room;
  }

  /// A triangle is taken in bands of rows, each as far as the diagonal.
  static void multiply(const Tile &result, const Tile &lhs, const Tile &rhs,
                       recurrence::Product how) {
    const int band = how.triangle == Triangle::None ? result.rows : int{kStripRows};
    for (int row = 0; row < result.rows; row += band) {
      const int end = std::min(row + band, result.rows);
      const int from = how.triangle == Triangle::UpperFactor ? row : 0;
      const int to = how.triangle == Triangle::LowerFactor ? end : lhs.columns;
      int64_t columns = result.columns;
      if (how.triangle == Triangle::LowerResult)
        columns = std::min(columns, roundUp(end, kColumnGroup));
      float *target = &result.at(row, 0);
      simd().multiply({end - row, columns, to - from, &lhs.at(row, from), lhs.rowStride,
                       lhs.columnStride, &rhs.at(from, 0), rhs.rowStride,
                       how.adds ? target : nullptr, target, result.rowStride, ahead().fetches()});
    }
  }

  /// By forward substitution. The rows above a band give their terms in one matmul.
  static void invert(const Tile &result, const Tile &lower, const float *factors) {
    const Simd &loops = simd();
    const auto addRows = [&](int row, int rows, int from, int to) {
      float *target = &result.at(row, 0);
      const int64_t columns = std::min<int64_t>(roundUp(to, kColumnGroup), result.columns);
      loops.multiply({rows, columns, to - from, &lower.at(row, from), lower.rowStride, 1,
                      &result.at(from, 0), result.rowStride, target, target, result.rowStride});
    };
    combine(result, {}, {});
    for (int first = 0; first < result.rows; first += int{kStripRows}) {
      const int end = std::min(first + int{kStripRows}, result.rows);
      addRows(first, end - first, 0, first);
      for (int row = first; row < end; ++row) {
        addRows(row, 1, first, row);
        loops.scale(&result.at(row, 0), -factors[row], &result.at(row, 0), row);
        result.at(row, row) = 1;
      }
    }
  }
};

Launch buildRecurrence(KernelBuilder &builder, const LinearAttentionOperands &op) {
  // Enough heads to give each thread two tasks in one row, and to share a key head's work. With no
  // more than that, their records stay in cache.
  constexpr int64_t kMostSharing = 8;
  const int64_t wanted =
      std::max(2 * int64_t{builder.threads()}, std::min(op.settings.group, kMostSharing));
  const int64_t bands = ceilDiv(builder.threads(), op.settings.heads);
  const auto band = static_cast<int>(roundUp(ceilDiv(op.settings.valueSize, bands), kColumnGroup));
  const recurrence::Schedule<Elements> schedule(op, builder.tokenCapacity(), wanted, band);
  const auto records = builder.shared<float>(schedule.countRecordFloats());
  const auto desks = builder.perThread<float>(schedule.countDeskFloats());
  return [=](const Rows &rows, std::byte *workspace) {
    const auto run = [&](auto stage, const recurrence::Pass<Elements> &pass, int64_t tasks) {
      forEachTask(tasks, [&](int64_t task) {
        recurrence::runTask<decltype(stage)::value, LoneThread>(pass, task, desks.in(workspace));
      });
    };
    schedule(rows, rows.offsets.data(), records.in(workspace), run);
  };
}

} // namespace

Launch buildLinearAttention(KernelBuilder &builder) {
  return buildRecurrence(builder, readLinearAttention(builder));
}

Launch buildLinearAttentionGrad(KernelBuilder &builder) {
  return buildRecurrence(builder, readLinearAttentionGrad(builder));
}

} // namespace graft::runtime::cpu
