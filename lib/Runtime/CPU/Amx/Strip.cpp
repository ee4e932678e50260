// A strip of tokens times panels of a weight. The vector unit finishes each block of sums, a few
// rows at a time, while the matrix unit works on the next.

#include "Amx/Registers.h"
#include "Pairs/RowEpilogue.h"
#include "Simd/Fetch.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

constexpr int64_t kBlockRowBytes = kWordBytes * kBlockSide;

/// The rows of a block of sums that have yet to reach the result.
class PendingRows {
public:
  void start(const Epilogue &whole, const float *block, int64_t rows, int64_t column,
             int64_t columns) {
    epilogue = RowEpilogue(whole, column, columns);
    sums = block;
    row = 0;
    endRow = rows;
  }

  void finish(int64_t count) {
    for (const int64_t end = lesser(row + count, endRow); row < end; ++row)
      epilogue.write(row, load(sums + row * kBlockSide), load(sums + row * kBlockSide + kLanes));
  }

private:
  RowEpilogue epilogue;
  const float *sums = nullptr;
  int64_t row = 0, endRow = 0;
};

/// Where a register of sums lies in a dense block.
constexpr int64_t cornerOf(int64_t row, int64_t column) {
  return (row * kBlockSide + column) * kRegisterSide;
}

/// Starts from the block `addend` unless that is null, and leaves the block `result`.
template <int Columns>
void multiplyBlock(const PairStrip &strip, int64_t column, const float *addend, float *result,
                   PendingRows &pending, Fetches &fetches) {
  forEachSum<2, Columns>([&]<int Row, int Column>() {
    if (addend)
      streamRegister<2 * Row + Column>(addend + cornerOf(Row, Column), kBlockRowBytes);
    else
      clearRegister<2 * Row + Column>();
  });

  const int64_t panelWords = strip.sliceCount * kRegisterWords;
  const int64_t rowsInStep = (kBlockSide + strip.sliceCount - 1) / strip.sliceCount;
  const float *panel = strip.panels + column / kRegisterSide * panelWords;
  for (int64_t index = 0; index < strip.sliceCount; ++index, panel += kRegisterWords) {
    const StripSlice slice = strip.slices[index];
    addStep<2, Columns>(
        [&]<int Row>() {
          loadRegister<kLhs + Row>(slice.values + Row * kRegisterSide * slice.strideBytes,
                                   slice.strideBytes);
        },
        [&]<int Column>() {
          streamRegister<kRhs + Column>(panel + Column * panelWords, kRegisterRowBytes);
        });
    fetchSome(&fetches);
    pending.finish(rowsInStep);
  }

  forEachSum<2, Columns>([&]<int Row, int Column>() {
    storeRegister<2 * Row + Column>(result + cornerOf(Row, Column), kBlockRowBytes);
  });
}

[[gnu::flatten]] void multiplyStrip(const PairStrip &given) {
  // Copies, which no store can be taken to change.
  const PairStrip strip = given;
  Fetches fetches = *strip.fetches;
  const int64_t steps = (strip.columns + kBlockSide - 1) / kBlockSide * strip.sliceCount;
  spreadFetches(fetches, steps);

  alignas(64) float lastBlock[kBlockSide * kBlockSide];
  PendingRows pending;
  for (int64_t column = 0; column < strip.columns; column += kBlockSide) {
    float *sums = strip.sums + column * kBlockSide;
    const float *addend = strip.continues ? sums : nullptr;
    float *result = strip.epilogue ? lastBlock : sums;
    const int64_t columns = strip.columns - column;
    if (columns > kRegisterSide)
      multiplyBlock<2>(strip, column, addend, result, pending, fetches);
    else
      multiplyBlock<1>(strip, column, addend, result, pending, fetches);
    if (strip.epilogue)
      pending.start(*strip.epilogue, lastBlock, strip.rows, column, columns);
  }
  pending.finish(kBlockSide);
}

} // namespace

void installStrip(PairLoops &table) { table.multiplyStrip = multiplyStrip; }

} // namespace graft::runtime::cpu::GRAFT_ISA
