// Readers of elements that are made of other readers.

#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_READERS_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_READERS_H

#include "graft/Runtime/Backend.h"

namespace graft::runtime {

inline std::vector<float> readAll(const ElementReader &read, int64_t count) {
  std::vector<float> values(count);
  read(0, values);
  return values;
}

ElementReader readerOf(std::vector<float> all);

/// Reads parts of so many `elements` each, end to end. Only one is open at a time.
ElementReader concatenate(int64_t elements, std::function<ElementReader(int64_t index)> open);

/// Reads what `change` makes of each matrix of a tensor of `shape`, which is one or a stack.
ElementReader mapMatrices(ElementReader read, const std::vector<int64_t> &shape,
                          std::function<ElementReader(int64_t index, ElementReader matrix)> change);

/// Reads the transpose of each matrix of a tensor of `shape`.
ElementReader transposeOf(ElementReader read, const std::vector<int64_t> &shape);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_READERS_H
