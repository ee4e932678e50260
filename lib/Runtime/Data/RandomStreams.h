#ifndef GRAFT_LIB_RUNTIME_DATA_RANDOMSTREAMS_H
#define GRAFT_LIB_RUNTIME_DATA_RANDOMSTREAMS_H

#include <cstdint>

namespace graft::runtime {

/// The first counter after the seed, which keeps its uses independent. Changing a value changes
/// the result of every run.
enum class RandomStream : uint8_t { InitialWeights = 0, Shuffle = 1, Dropout = 2, Rounding = 3 };

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_DATA_RANDOMSTREAMS_H
