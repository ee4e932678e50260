// What both kinds of panel matmul plan: their weights, the depth of a tile, and their tasks.

#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_STACKEDSUMS_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_STACKEDSUMS_H

#include "PanelMatmul.h"
#include "PanelSchedule.h"
#include "PanelTile.h"

namespace graft::runtime::cpu {

struct StackedSum {
  StackedWeights weights;
  Elements bias;
  float scale;
  int64_t tileDepth;
};

/// Some tokens by some columns of one result, for one thread.
struct SumBlock {
  const StackedSum &sum;
  const SumOperands &operands;
  Span tokens, columns;
  /// What this thread will likely take next. The sum may be null.
  const StackedSum *nextSum;
  Span nextColumns;
  StealableLoop &loop;

  bool endsWith(Span steps) const { return steps.end() >= sum.weights.depth(); }

  /// For each tile of the depth, calls `pack(steps)` and then `multiply(rows, steps, ahead,
  /// isOwner)` for each strip. `ahead` has a share of the next tile's weights, and what
  /// `list(token, steps, ahead)` adds for the next strip. Other threads may take strips, so
  /// `multiply` must use the buffers of the thread that calls it for all but the tile and the sums.
  template <typename Pack, typename List, typename Multiply>
  void forEachStrip(int64_t stripRows, const Pack &pack, const List &list,
                    const Multiply &multiply) const {
    const int64_t strips = ceilDiv(tokens.count, stripRows);
    forEachPiece(sum.weights.depth(), sum.tileDepth, [&](int64_t first, int64_t count) {
      const Span steps{first, count};
      pack(steps);
      const bool isLast = endsWith(steps);
      loop.run(strips, [&](int64_t strip, bool isOwner) {
        const int64_t token = tokens.first + strip * stripRows;
        Lookahead ahead;
        if (!isOwner)
          list(std::max(token - stripRows, tokens.first), steps, ahead);
        else if (strip + 1 < strips)
          list(token + stripRows, steps, ahead);
        else if (!isLast)
          list(tokens.first, Span{steps.end(), sum.tileDepth}, ahead);
        if (isOwner && !isLast)
          sum.weights.list({steps.end(), sum.tileDepth}, columns, strip, strips, ahead);
        else if (isOwner && nextSum)
          nextSum->weights.list({0, nextSum->tileDepth}, nextColumns, strip, strips, ahead);
        multiply(Span{token, std::min(stripRows, tokens.end() - token)}, steps, ahead, isOwner);
      });
    });
  }

  /// Lists the inputs and the result, as far as a strip touches them.
  void listOperands(Span rows, Span steps, Lookahead &ahead) const;
};

/// How the depth of a sum is cut.
struct DepthGeometry {
  /// Each term starts at a multiple of `termAlignment`, and each tile at one of `tileAlignment`.
  int64_t termAlignment, tileAlignment;
  int64_t maxTileDepth;
};

class StackedSums {
public:
  StackedSums(const std::vector<SumSpec> &specs, const DepthGeometry &depth,
              const PanelGeometry &geometry, int64_t maxTokens, int64_t threads,
              const int32_t *groupOffsets);

  int64_t maxTileDepth() const;
  /// Whether some sum takes more than one tile.
  bool cutsDepth() const;
  int64_t blockColumns() const { return schedule.blockColumns(); }
  int64_t blockTokens() const { return schedule.blockTokens(); }

  /// Calls `body(block)` in parallel.
  template <typename Body>
  void forEachBlock(int64_t tokens, std::span<const SumOperands> operands, const Body &body) const {
    const auto runBlock = [&](Span rows, SumPart part, SumPart next, StealableLoop &loop) {
      body(SumBlock{sums[part.sum], operands[groupOffsets ? 0 : part.sum], rows, part.columns,
                    next ? &sums[next.sum] : nullptr, next.columns, loop});
    };
    if (groupOffsets)
      schedule.forEachBlockOfGroups({groupOffsets, sums.size() + 1}, runBlock);
    else
      schedule.forEachBlock(tokens, runBlock);
  }

private:
  std::vector<StackedSum> sums;
  PanelSchedule schedule;
  const int32_t *groupOffsets;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_STACKEDSUMS_H
