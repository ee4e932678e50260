#include "Ops.h"

namespace graft::runtime::ops {

#include "Generated/Ops.cpp.inc"

} // namespace graft::runtime::ops
