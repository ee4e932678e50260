// The host's twins of the wrappers in lib/Runtime/CUDA/Hopper/Warpgroup.h, which includes this. A
// matmul reads its factors and writes its sums only when it is waited for.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_HOPPER_WARPGROUP_H
#define GRAFT_TEST_RUNTIME_EMULATION_HOPPER_WARPGROUP_H

#include "Emulation/Launch.h"

namespace graft::runtime::cuda {
namespace emulation {

void openBatch();
void startMatmul(const GroupMatmul &product);
void closeBatch();
void awaitBatches(size_t left);

} // namespace emulation

namespace hopper {

template <Depth Rhs, int Columns>
void startMatmul(Sums<Columns> &sums, Descriptor lhs, Descriptor rhs, bool adds) {
  emulation::startMatmul({sums.at[0], Columns, nullptr, lhs, rhs, Rhs == Depth::AcrossRows, adds});
}

template <Depth Rhs, int Columns>
void startMatmul(Sums<Columns> &sums, const uint32_t (&lhs)[4], Descriptor rhs, bool adds) {
  emulation::startMatmul({sums.at[0], Columns, lhs, 0, rhs, Rhs == Depth::AcrossRows, adds});
}

using emulation::closeBatch;
using emulation::openBatch;
template <int Left> void awaitBatches() { emulation::awaitBatches(Left); }

inline void pin(float &) {}
inline void pin(uint32_t &) {}
inline void keepWaitBelow() {}
template <int Count> void lowerRegistersTo() {}
template <int Count> void raiseRegistersTo() {}

} // namespace hopper
} // namespace graft::runtime::cuda

#endif // GRAFT_TEST_RUNTIME_EMULATION_HOPPER_WARPGROUP_H
