#include "JoinPads.h"

#include "graft/Dialect/Sharding.h"

using namespace mlir;
using namespace graft;

void graft::joinAdjacentPads(AddOp sum) {
  auto first = sum.getLhs().getDefiningOp<PadOp>();
  auto second = sum.getRhs().getDefiningOp<PadOp>();
  if (!first || !second || first.getDim() != second.getDim() || !first->hasOneUse() ||
      !second->hasOneUse())
    return;
  if (first.getType() != sum.getType() || second.getType() != sum.getType() ||
      shardingOf(sum.getType()))
    return;
  if (first.getStart() > second.getStart())
    std::swap(first, second);
  int64_t dim = first.getDim();
  Shape shape(shapeOf(first.getInput()));
  if (first.getStart() + shape[dim] != second.getStart())
    return;
  shape[dim] += shapeOf(second.getInput())[dim];

  SmallVector<Value> parts;
  SmallVector<Operation *> replaced = {sum, first, second};
  for (Value part : {first.getInput(), second.getInput()}) {
    auto concat = part.getDefiningOp<ConcatOp>();
    if (concat && concat.getDim() == dim && concat->hasOneUse()) {
      llvm::append_range(parts, concat.getInputs());
      replaced.push_back(concat);
    } else {
      parts.push_back(part);
    }
  }

  ImplicitLocOpBuilder builder(sum.getLoc(), sum);
  Value joined = ConcatOp::create(builder, sum.getType().clone(shape), parts, dim);
  if (joined.getType() != sum.getType())
    joined = PadOp::create(builder, sum.getType(), joined, dim, first.getStart());
  sum.replaceAllUsesWith(joined);
  for (Operation *op : replaced)
    op->erase();
}
