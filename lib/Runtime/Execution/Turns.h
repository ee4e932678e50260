// How the two micro-batches of a pair interleave under dual-batch overlap.
//
// Between two runs of matmuls, a micro-batch has a reduce-scatter, a norm and an all-gather. To
// hide both collectives, its norm has to run in the middle of the other's matmuls. So a turn ends
// after each collective's start and halfway through the matmuls, and the second lags by one turn:
//
//   first:   matmuls         matmuls, scatter            norm, gather
//   second:          norm, gather             matmuls                 matmuls, scatter

#ifndef GRAFT_LIB_RUNTIME_EXECUTION_TURNS_H
#define GRAFT_LIB_RUNTIME_EXECUTION_TURNS_H

#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// The index of each turn's first instruction, and then the function's size. A turn may be empty.
/// All tensor-parallel ranks start each of their collectives in the same turn, so they start those
/// of a pair in one order. The instructions' kernels must have been made.
std::vector<size_t> findTurns(const Program &program, const Function &function);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_EXECUTION_TURNS_H
