// Dropout's settings, from which all back ends derive the same masks.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_DROPOUT_H
#define GRAFT_LIB_RUNTIME_OPERANDS_DROPOUT_H

#include "graft/Support/Random.h"

namespace graft::runtime {

/// A mask depends on the row's key, the site and the place in the row, and so not on the packing.
struct Dropout {
  DropoutRate rate;
  int64_t site;

  Dropout(double probability, int64_t site) : rate(getDropoutRate(probability)), site(site) {}

  constexpr bool isOn() const { return rate.threshold != 0; }
  /// The key for one `part` of a token: a head, or a run of its features.
  constexpr uint64_t keyOf(uint64_t rowKey, int64_t place, int64_t part) const {
    return deriveKey(rowKey, site, place, part);
  }
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_DROPOUT_H
