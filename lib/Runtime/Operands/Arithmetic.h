// The elementwise mathematics that instructions can name. It has no code, so any unit may include
// it.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_ARITHMETIC_H
#define GRAFT_LIB_RUNTIME_OPERANDS_ARITHMETIC_H

#include <cstdint>

namespace graft::runtime {

enum class Arithmetic : uint8_t { Add, Sub, Mul, Div };

enum class ScalarFunction : uint8_t {
#define GRAFT_FUNCTION(Symbol, keyword) Symbol,
#include "Generated/Functions.inc"
#undef GRAFT_FUNCTION
};

struct NormSettings {
  int64_t width;
  float epsilon;
  /// Whether the mean is subtracted, as in a layer norm.
  bool centered;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_ARITHMETIC_H
