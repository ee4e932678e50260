#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_CUT_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_CUT_H

#include "graft/Runtime/Program.h"

#include <algorithm>

namespace graft::runtime {

/// Says where the elements of a part lie in the whole tensor. Both are row-major.
class Cut {
public:
  /// The intervals must lie inside `wholeShape`.
  Cut(const std::vector<int64_t> &wholeShape, const Split &split);

  /// Narrows a cut of another dim to these indices of dim 0, once.
  void keepRows(Interval rows);

  const std::vector<int64_t> &getPartShape() const { return partShape; }

  /// Calls `body(offset, run)` for the part's `elements`, in order: those from `offset` on, counted
  /// from the first of them, are the whole's elements in `run`.
  template <typename Body> void forEachRun(Interval elements, const Body &body) const {
    for (int64_t offset = 0; offset < elements.size();) {
      Interval run = runFrom(elements.begin + offset);
      run.end = std::min(run.end, run.begin + elements.size() - offset);
      body(offset, run);
      offset += run.size();
    }
  }

private:
  Interval runFrom(int64_t element) const;

  std::vector<int64_t> partShape;
  /// The whole's elements under one index of dim 0, and those before the first row that is kept.
  int64_t rowElements = 1;
  int64_t skipped = 0;
  /// The elements under one index of the dims before the cut one.
  int64_t wholeWidth = 1;
  int64_t partWidth = 0;
  /// In elements, within `wholeWidth`.
  std::vector<Interval> runs;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_CUT_H
