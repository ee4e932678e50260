// The JSON that the plan pipeline reads and writes. docs/reference/plans.md describes it.

#ifndef GRAFT_LIB_PLANNER_REPORT_H
#define GRAFT_LIB_PLANNER_REPORT_H

#include "graft/Planner/Choice.h"
#include "graft/Planner/Job.h"

#include "llvm/Support/Error.h"

namespace graft::planner {

llvm::Expected<std::vector<SequenceLengths>> readSequenceLengths(llvm::StringRef path);

/// Each writes one line, and flushes it.
void reportSearch(llvm::raw_ostream &output, int64_t fastestBytes);
void reportChoice(llvm::raw_ostream &output, const Choice &choice);

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_REPORT_H
