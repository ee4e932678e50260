#ifndef GRAFT_LIB_RUNTIME_MODELFILES_NARROWING_H
#define GRAFT_LIB_RUNTIME_MODELFILES_NARROWING_H

#include "graft/Runtime/Quantizer.h"

namespace graft::runtime {

/// Stochastic rounding: each value becomes one of its two neighbours in `type`, so that its
/// expectation is the value itself. Rounding to the nearest would undo every update that is less
/// than half a step of the base's type. The draws follow from `key` and the element's index.
ElementReader roundStochastically(ElementReader read, ElementType type, uint64_t key);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_MODELFILES_NARROWING_H
