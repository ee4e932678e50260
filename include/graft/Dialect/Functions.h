// What passes need to know of an elementwise function.

#ifndef GRAFT_DIALECT_FUNCTIONS_H
#define GRAFT_DIALECT_FUNCTIONS_H

#include "graft/Dialect/Ops.h"

namespace graft {

/// Whether models put it between the matmuls of a feed-forward layer. It can then be the gate of a
/// `gated`, and tensor parallelism divides its features.
inline bool isActivation(Function function) {
  using enum Function;
  // No default, so that the compiler asks about each new function.
  switch (function) {
  case Sigmoid:
  case Relu:
  case Silu:
  case Gelu:
  case GeluTanh:
    return true;
  case Neg:
  case Exp:
  case Log:
  case Sqrt:
  case Rsqrt:
  case Sin:
  case Cos:
  case Tanh:
  case Erf:
  case Log1p:
  case Expm1:
  case Softplus:
  case Floor:
    break;
  }
  return false;
}

} // namespace graft

#endif // GRAFT_DIALECT_FUNCTIONS_H
