// A strip of tokens times panels of a weight. All panels pass a few of its rows at a time.

#include "Pairs/RowEpilogue.h"
#include "Simd/Fetch.h"
#include "VectorPairs/Factors.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

constexpr int kRows = 8;
/// Half of a slice, which is all that an adapter of rank 16 fills.
constexpr int kPairsAtOnce = kRegisterSide / 2;

/// Steps of the depth that follow each other in memory, in units of `kPairsAtOnce`.
struct Run {
  const std::byte *values;
  int64_t strideBytes, units;
};

/// The sums of `kRows` rows and one or two panels, in registers. With one panel, alternate steps
/// have sums of their own, since half as many would wait for each other.
template <int Panels> class Block {
public:
  /// The second panel is `panelWords` after the first.
  void add(const Run &run, int64_t firstRow, const float *panel, int64_t panelWords,
           Fetches *fetches) {
    int64_t stride = run.strideBytes;
    const std::byte *first = run.values + firstRow * stride;
    const std::byte *fourth = first + 3 * stride, *seventh = fourth + 3 * stride;
    const float *second = panel + panelWords;
#pragma GCC unroll 1
    for (int64_t unit = 0; unit < run.units; ++unit) {
      if (unit % 2 == 0)
        fetchSome(fetches);
#pragma GCC unroll 8
      for (int pair = 0; pair < kPairsAtOnce; ++pair) {
        // Or the compiler gives every address a register, and spills them.
        asm("" : "+r"(first), "+r"(fourth), "+r"(seventh), "+r"(stride));
        const std::byte *const starts[] = {first, fourth, seventh};
        const Floats columns[] = {load(panel + pair * kLanes),
                                  Panels == 2 ? load(second + pair * kLanes) : Floats{}};
#pragma GCC unroll 8
        for (int row = 0; row < kRows; ++row) {
          const std::byte *word = starts[row / 3] + row % 3 * stride + pair * kWordBytes;
          const Floats factor = fromBits(Bits{} + loadAs<uint32_t>(word));
#pragma GCC unroll 2
          for (int index = 0; index < Panels; ++index) {
            Floats &sum = sums[row][Panels == 2 ? index : pair % 2];
            sum = PairFactors::addProduct(sum, factor, columns[index]);
          }
        }
      }
      first += kPairsAtOnce * kWordBytes;
      fourth += kPairsAtOnce * kWordBytes;
      seventh += kPairsAtOnce * kWordBytes;
      panel += kPairsAtOnce * kLanes;
      second += kPairsAtOnce * kLanes;
    }
  }

  /// Calls `body(row, low, high)` with the sums of both panels.
  template <typename Body> void forEachRow(Body body) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row)
      body(row, sums[row][0], sums[row][1]);
  }

private:
  Floats sums[kRows][2] = {};
};

template <int Panels>
[[gnu::flatten, gnu::noinline]] void multiplyBlock(const PairStrip &strip, const Run *runs,
                                                   const Run *runsEnd, int64_t firstRow,
                                                   int64_t column) {
  float *partial = strip.sums + (column + firstRow) * kBlockSide;
  if (strip.continues || !strip.epilogue)
    for (int64_t word = 0; word < kRows * kBlockSide; word += kLanes)
      __builtin_prefetch(partial + word);

  Block<Panels> block;
  const int64_t panelWords = strip.sliceCount * kRegisterWords;
  const float *panel = strip.panels + column / kRegisterSide * panelWords;
  for (const Run *run = runs; run != runsEnd; ++run) {
    block.add(*run, firstRow, panel, Panels == 2 ? panelWords : 0, strip.fetches);
    panel += (run->units + 1) / 2 * kRegisterWords;
  }

  if (Panels == 1)
    block.forEachRow([](int64_t, Floats &even, Floats odd) { even += odd; });
  if (strip.continues)
    block.forEachRow([&](int64_t row, Floats &low, Floats &high) {
      low += load(partial + row * kBlockSide);
      high += load(partial + row * kBlockSide + kLanes);
    });
  if (!strip.epilogue)
    return block.forEachRow([&](int64_t row, Floats low, Floats high) {
      store(partial + row * kBlockSide, low);
      store(partial + row * kBlockSide + kLanes, high);
    });
  const RowEpilogue epilogue(*strip.epilogue, column, strip.columns - column);
  block.forEachRow([&, rows = strip.rows](int64_t row, Floats low, Floats high) {
    if (firstRow + row < rows)
      epilogue.write(firstRow + row, low, high);
  });
}

/// Returns the end of the runs.
Run *joinSlices(const PairStrip &strip, Run *runs) {
  constexpr int64_t kUnitBytes = kPairsAtOnce * kWordBytes;
  Run *end = runs;
  for (int64_t index = 0; index < strip.sliceCount; ++index) {
    const StripSlice &slice = strip.slices[index];
    const bool follows = end != runs && end[-1].units % 2 == 0 &&
                         slice.values == end[-1].values + end[-1].units * kUnitBytes &&
                         slice.strideBytes == end[-1].strideBytes;
    if (!follows)
      *end++ = {slice.values, slice.strideBytes, 0};
    end[-1].units += slice.depth > 2 * kPairsAtOnce ? 2 : 1;
  }
  return end;
}

void multiplyStrip(const PairStrip &strip) {
  Run runs[kMaxSlices];
  const Run *runsEnd = joinSlices(strip, runs);
  const int64_t blocks =
      (strip.rows + kRows - 1) / kRows * ((strip.columns + kBlockSide - 1) / kBlockSide);
  spreadFetches(*strip.fetches, blocks * strip.sliceCount);
  for (int64_t row = 0; row < strip.rows; row += kRows)
    for (int64_t column = 0; column < strip.columns; column += kBlockSide) {
      if (strip.columns - column > kRegisterSide)
        multiplyBlock<2>(strip, runs, runsEnd, row, column);
      else
        multiplyBlock<1>(strip, runs, runsEnd, row, column);
    }
}

} // namespace

void installStrip(PairLoops &table) {
  table.depthAtOnce = 2 * kPairsAtOnce;
  table.multiplyStrip = multiplyStrip;
}

} // namespace graft::runtime::cpu::GRAFT_ISA
