// Tiles of weights, expanded into the panels that `Simd::multiplyStrip` reads.

#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELTILE_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELTILE_H

#include "Weight.h"

namespace graft::runtime::cpu {

/// The weights of a sum of matmuls, stacked along the depth as one matrix.
class StackedWeights {
public:
  /// Each starts at a multiple of `alignment`. The steps between two belong to neither.
  StackedWeights(const std::vector<Weight> &weights, int64_t alignment);

  int64_t depth() const { return terms.back().steps.end(); }
  int64_t width() const { return outputs; }
  int64_t depthOf(size_t term) const { return terms[term].steps.count; }
  const WeightReader &readerOf(size_t term) const { return terms[term].reader; }
  bool isTransposed() const { return transposed; }

  /// Calls `body(term, own, offset)` for each weight that has some of `steps`. `own` counts from
  /// that weight's first step, and is at `offset` in `steps`.
  template <typename Body> void forEachTerm(Span steps, const Body &body) const {
    for (size_t term = 0; term < terms.size(); ++term) {
      Span whole = terms[term].steps;
      int64_t first = std::max(steps.first, whole.first);
      int64_t count = std::min(steps.end(), whole.end()) - first;
      if (count > 0)
        body(term, Span{first - whole.first, count}, first - steps.first);
    }
  }

  /// The floats that `pack` needs for its `stage`.
  static int64_t stageElements(int64_t maxSteps, int64_t maxColumns);
  void pack(Span steps, Span columns, float *panels, float *stage) const;
  /// Lists one of `parts` equal parts of what `pack` would read.
  void list(Span steps, Span columns, int64_t part, int64_t parts, Lookahead &ahead) const;

private:
  struct Term {
    WeightReader reader;
    Span steps;
  };

  void packRows(const Term &term, Span steps, Span columns, PanelPlace place, float *stage) const;
  static void packColumns(const Term &term, Span steps, Span columns, PanelPlace place,
                          float *stage);

  std::vector<Term> terms;
  int64_t outputs;
  bool transposed;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELTILE_H
