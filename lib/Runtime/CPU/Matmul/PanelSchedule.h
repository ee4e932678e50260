// Deals out the columns and tokens of several sums of matmuls to threads. All sums go together,
// so threads meet only at the end, and the order of a sum does not depend on them.

#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELSCHEDULE_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELSCHEDULE_H

#include "WorkStealing.h"

#include <span>
#include <vector>

namespace graft::runtime::cpu {

/// What a matmul's loops work best on.
struct PanelGeometry {
  int64_t stripRows;
  /// Columns are dealt out in multiples of `columnGroup`, and about `tileColumns` at a time.
  int64_t columnGroup, tileColumns;
  /// The tokens whose matmul takes as long as expanding the weights does.
  int64_t expansionInTokens;
};

/// Some columns of a sum, or nothing.
struct SumPart {
  size_t sum = 0;
  Span columns{};

  explicit operator bool() const { return columns.count > 0; }
};

class PanelSchedule {
public:
  PanelSchedule(const std::vector<int64_t> &widths, const PanelGeometry &geometry,
                int64_t maxTokens, int64_t threads);

  /// The most that a block has. Its tokens are rounded up to whole strips.
  int64_t blockColumns() const { return ceilDiv(groupCount, columnTasks) * geometry.columnGroup; }
  int64_t blockTokens() const;

  /// Calls `body(tokens, part, next, loop)` for each block, in parallel. `next` is the part that
  /// the same thread will likely take next.
  template <typename Body> void forEachBlock(int64_t tokens, const Body &body) const {
    const int64_t tokenParts = countTokenParts(tokens);
    const int64_t tasks = columnTasks * tokenParts;
    StealableLoops::forEachTask(tasks, [&](int64_t task, StealableLoop &loop) {
      // If the threads take turns, this is the thread's next task.
      const int64_t nextTask = task + omp_get_num_threads();
      for (SumPart part = partOfTask(task, 0); part;) {
        const SumPart next = partOfTask(task, part.sum + 1);
        body(tokensOfPart(tokens, task / columnTasks, tokenParts), part,
             next || nextTask >= tasks ? next : partOfTask(nextTask, 0), loop);
        part = next;
      }
    });
  }

  /// The same for groups of rows, each with a sum like the only one here. There are enough groups
  /// to keep all threads busy, so the schedule should be made for one.
  template <typename Body>
  void forEachBlockOfGroups(std::span<const int32_t> offsets, const Body &body) const {
    const int64_t tasks = (std::ssize(offsets) - 1) * columnTasks;
    const auto partOfGroup = [&](int64_t task) {
      return task < tasks
                 ? SumPart{static_cast<size_t>(task / columnTasks), partOfTask(task, 0).columns}
                 : SumPart{};
    };
    StealableLoops::forEachTask(tasks, [&](int64_t task, StealableLoop &loop) {
      const SumPart part = partOfGroup(task);
      const int64_t first = offsets[part.sum], tokens = offsets[part.sum + 1] - first;
      const int64_t tokenParts = ceilDiv(tokens, blockTokens());
      for (int64_t index = 0; index < tokenParts; ++index) {
        const Span rows = tokensOfPart(tokens, index, tokenParts);
        body(Span{first + rows.first, rows.count}, part,
             index + 1 < tokenParts ? part : partOfGroup(task + omp_get_num_threads()), loop);
      }
    });
  }

private:
  struct Sum {
    int64_t width;
    /// Its place among the groups of columns of all sums.
    int64_t firstGroup;
  };

  int64_t countTokenParts(int64_t tokens) const;
  Span tokensOfPart(int64_t tokens, int64_t part, int64_t parts) const;
  /// The task's columns of the first sum, at or after `from`, that it has any of.
  SumPart partOfTask(int64_t task, size_t from) const;

  PanelGeometry geometry;
  std::vector<Sum> sums;
  int64_t maxTokens, groupCount = 0;
  int64_t columnTasks, tokenTasks;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELSCHEDULE_H
