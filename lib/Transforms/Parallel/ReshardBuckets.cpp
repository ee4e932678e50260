#include "ReshardBuckets.h"

#include "graft/Dialect/Sharding.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace graft;

static std::optional<Collective> getCollective(ReshardOp reshard) {
  return findCollective(shardingOf(reshard.getInput()), shardingOf(reshard.getType()));
}

/// Two wide tensors stay apart, since together they would be live for longer.
static bool canShare(const ReshardBucket &bucket, ReshardOp reshard) {
  return !bucket.empty() && getCollective(bucket.front()) == getCollective(reshard) &&
         (reshard.getBucketed() ||
          llvm::all_of(bucket, [](ReshardOp it) { return it.getBucketed(); }));
}

/// Puts the bucket just before `reshard`, and its dependents after that. Moves nothing and returns
/// false if `reshard` is one of those, or if one of them cannot be put off.
static bool bringUpTo(const ReshardBucket &bucket, ReshardOp reshard) {
  SetVector<Operation *> moved(bucket.begin(), bucket.end());
  auto isDependent = [&](Operation *op) {
    return llvm::any_of(op->getOperands(),
                        [&](Value value) { return moved.contains(value.getDefiningOp()); });
  };
  for (Operation *op = bucket.back()->getNextNode(); op != reshard; op = op->getNextNode()) {
    if (!isDependent(op))
      continue;
    if (!isPure(op) && !isa<AccumulateOp>(op))
      return false;
    moved.insert(op);
  }
  if (isDependent(reshard))
    return false;
  for (ReshardOp member : bucket)
    member->moveBefore(reshard);
  for (Operation *op : llvm::reverse(moved.getArrayRef().drop_front(bucket.size())))
    op->moveAfter(reshard);
  return true;
}

void graft::bucketReshards(func::FuncOp function, ReshardBuckets &buckets) {
  ReshardBucket open;
  auto close = [&] {
    if (!open.empty())
      buckets[open.front()] = open;
    open.clear();
  };
  for (ReshardOp reshard : llvm::to_vector(function.getOps<ReshardOp>())) {
    if (!getCollective(reshard)) {
      buckets[reshard] = {reshard};
      continue;
    }
    if (!canShare(open, reshard) || !bringUpTo(open, reshard))
      close();
    open.push_back(reshard);
  }
  close();
}
