// A struct for each op that has a kernel. Its constructor reads and checks all that the op's ODS
// states. The other files here derive what both back ends need beyond that.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_OPS_H
#define GRAFT_LIB_RUNTIME_OPERANDS_OPS_H

#include "OperandReader.h"

namespace graft::runtime::ops {

#include "Generated/Ops.h.inc"

} // namespace graft::runtime::ops

#endif // GRAFT_LIB_RUNTIME_OPERANDS_OPS_H
