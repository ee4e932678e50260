// The best rate of large matmuls, which sets the limit in docs/guide/profiling.md.

#ifndef GRAFT_RUNTIME_PRODUCTRATE_H
#define GRAFT_RUNTIME_PRODUCTRATE_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/World.h"

namespace graft::runtime {

struct ProductRate {
  double flopsPerSecond = 0;
  /// The extent of the square matrices that reached it.
  int64_t size = 0;
  /// `linear` or `matmul`, which differ in the weight's layout.
  std::string_view op;
};

/// Times the back end's library for a few seconds. Sizes whose three matrices would exceed
/// `maxBytes` are left out, apart from the smallest. `world` is only told of the progress.
ProductRate measureProductRate(Backend &backend, ElementType type,
                               int64_t maxBytes = std::numeric_limits<int64_t>::max(),
                               World &world = singleProcess());

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_PRODUCTRATE_H
