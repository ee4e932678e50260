#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_BUCKETS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_BUCKETS_H

#include "graft/Dialect/Shapes.h"

namespace graft {

/// Groups items, in order, into buckets of about `bucketBytes`, so that small tensors share a
/// collective. An item that large goes alone.
/// `getType` gives an item's static tensor type.
template <typename Item, typename GetType>
llvm::SmallVector<llvm::SmallVector<Item>> formBuckets(const llvm::SmallVector<Item> &items,
                                                       int64_t bucketBytes, GetType getType) {
  llvm::SmallVector<llvm::SmallVector<Item>> buckets;
  size_t open = 0;
  int64_t room = 0;
  for (const Item &item : items) {
    int64_t bytes = getBufferBytes(llvm::cast<mlir::RankedTensorType>(getType(item)), 0);
    if (bytes >= bucketBytes) {
      buckets.push_back({item});
      continue;
    }
    if (room <= 0) {
      open = buckets.size();
      room = bucketBytes;
      buckets.emplace_back();
    }
    buckets[open].push_back(item);
    room -= bytes;
  }
  return buckets;
}

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_BUCKETS_H
