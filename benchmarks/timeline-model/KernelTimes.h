#ifndef GRAFT_BENCHMARKS_TIMELINE_MODEL_KERNELTIMES_H
#define GRAFT_BENCHMARKS_TIMELINE_MODEL_KERNELTIMES_H

#include "Cluster.h"

#include "graft/Runtime/Program.h"

namespace graft::runtime::timeline {

/// Seconds by kind of work, such as `attention`.
using Work = std::map<std::string_view, double>;

/// What an instruction takes of the compute stream, with the portable kernels and cuBLASLt. Its
/// rows have one length. Throws `InputError` for offload, which is not modelled.
Work timeKernel(const Cluster &cluster, const Program &program, const Instruction &instruction,
                const Rows &rows);

} // namespace graft::runtime::timeline

#endif // GRAFT_BENCHMARKS_TIMELINE_MODEL_KERNELTIMES_H
