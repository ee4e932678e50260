// The host's twins of the wrappers in lib/Runtime/CUDA/Hopper/BulkCopies.h.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_HOPPER_BULKCOPIES_H
#define GRAFT_TEST_RUNTIME_EMULATION_HOPPER_BULKCOPIES_H

#include "Emulation/Launch.h"

#include <cuda.h>

namespace graft::runtime::cuda::hopper {

struct Barrier;
struct Corner;

/// The box is poisoned at once, and written only when its barrier is waited for.
void loadBox(void *shared, const CUtensorMap &map, Corner corner, Barrier &barrier);
void loadBoxForBlocks(void *shared, const CUtensorMap &map, Corner corner, Barrier &barrier,
                      int blocks);

inline void fenceBulkCopies() {}

/// The box is read only when the store is waited for.
void storeBox(const void *shared, const CUtensorMap &map, Corner corner);

template <int Left> void awaitStores() {
  for (auto &stores = emulation::backgroundWork().stores; stores.size() > Left; stores.pop_front())
    stores.front()();
}

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_TEST_RUNTIME_EMULATION_HOPPER_BULKCOPIES_H
