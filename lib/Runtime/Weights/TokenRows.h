// The rows of an embedding or a head that belong to added or trained tokens.

#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_TOKENROWS_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_TOKENROWS_H

#include "graft/Runtime/Weights.h"

namespace graft::runtime {

/// Reads a tensor of `shape`, followed by any number of rows that are the mean of its own.
ElementReader withMeanRows(ElementReader read, const std::vector<int64_t> &shape);

/// Reads a matrix whose `rows` have been replaced by `values`, which has them one after another.
ElementReader withRowsReplaced(ElementReader read, const std::vector<int64_t> &rows,
                               std::vector<float> values);

/// Reads a matrix whose column i is 1 in row `rows[i]`, and otherwise 0.
ElementReader oneHotReader(std::vector<int64_t> rows);

/// Reads the rows that a parameter with `rowsOf` starts as, rounded or quantized as their table is.
ElementReader readHeldRows(Backend &backend, const Program &program, const Parameter &parameter,
                           const WeightSources &sources);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_TOKENROWS_H
