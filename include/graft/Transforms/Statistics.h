// What passes have done, in numbers. MLIR's `Pass::Statistic` cannot serve: a release build of
// MLIR, such as Debian's, neither counts nor prints one.

#ifndef GRAFT_TRANSFORMS_STATISTICS_H
#define GRAFT_TRANSFORMS_STATISTICS_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

#include <vector>

namespace graft {

struct Statistic {
  llvm::StringLiteral name;
  llvm::StringLiteral description;
};

/// Adds to a figure of the pass with this flag, if a `StatisticsScope` exists. The flag must
/// outlive the report. Any thread may call it.
void addToStatistic(llvm::StringRef pass, const Statistic &statistic, int64_t amount = 1);

/// Whether a `StatisticsScope` exists, so that a figure is worth finding.
bool areStatisticsWanted();

/// Sums by pass and statistic. Passes are in the order in which they first counted.
class StatisticsReport {
public:
  void add(llvm::StringRef pass, const Statistic &statistic, int64_t amount);
  /// Counts all of it again, in the present scope.
  void replay() const;
  /// In the form of MLIR's own report.
  void print(llvm::raw_ostream &output) const;

private:
  struct Figure {
    Statistic statistic;
    int64_t value;
  };
  struct PassFigures {
    llvm::StringRef pass;
    std::vector<Figure> figures;
  };

  std::vector<PassFigures> passes;
};

/// While it lives, what any pass in the process counts goes to `report`. Scopes may nest, and only
/// the innermost collects.
class StatisticsScope {
public:
  explicit StatisticsScope(StatisticsReport &report);
  StatisticsScope(const StatisticsScope &) = delete;
  StatisticsScope &operator=(const StatisticsScope &) = delete;
  ~StatisticsScope();

private:
  StatisticsReport *outer;
};

} // namespace graft

#endif // GRAFT_TRANSFORMS_STATISTICS_H
