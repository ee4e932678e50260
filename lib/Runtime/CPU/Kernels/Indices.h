#ifndef GRAFT_LIB_RUNTIME_CPU_KERNELS_INDICES_H
#define GRAFT_LIB_RUNTIME_CPU_KERNELS_INDICES_H

#include "Operands/Tables.h"

namespace graft::runtime::cpu {

/// Those of the micro-batch. Throws `InputError` unless all are below `entries`.
inline std::span<const int32_t> checkIndices(const Operand &indices, const Rows &rows,
                                             int64_t entries) {
  std::span<const int32_t> values(indices.as<int32_t>(), indices.type.elements(rows.tokens()));
  for (int32_t index : values)
    if (index < 0 || index >= entries)
      refuseIndex(index, entries);
  return values;
}

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_KERNELS_INDICES_H
