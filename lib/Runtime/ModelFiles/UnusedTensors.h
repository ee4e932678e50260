// What an adapter holds for tensors that the program has no parameter for, such as a tower's.

#ifndef GRAFT_LIB_RUNTIME_MODELFILES_UNUSEDTENSORS_H
#define GRAFT_LIB_RUNTIME_MODELFILES_UNUSEDTENSORS_H

#include "MergedMatrix.h"

#include "graft/Runtime/Conversion.h"
#include "graft/Runtime/Weights.h"

namespace graft::runtime {

/// Its shape, with all dims after the first as one.
std::vector<int64_t> asMatrix(const StoredTensor &stored);

// Both throw `InputError` if the adapter lacks a tensor, or has it in another shape.

/// The model's tensor, or the adapter's replacement for it.
const StoredTensor &findValuesOf(const UnusedTensor &tensor, const WeightSources &sources);

LowRankUpdate readUpdateOf(const UnusedTensor &tensor, const WeightSources &sources);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_MODELFILES_UNUSEDTENSORS_H
