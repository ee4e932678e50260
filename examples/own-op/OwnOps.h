#ifndef OWN_OPS_H
#define OWN_OPS_H

#include "graft/Dialect/Ops.h"

#include "OwnDialect.h.inc"

#define GET_OP_CLASSES
#include "OwnOps.h.inc"

#endif // OWN_OPS_H
