// To fit an einsum into `batch_matmul`, front ends may join the sequence's dim with the heads'.

#include "Importer.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace graft::importing {

/// Whether `operand` of a product has a free dim that was collapsed from one of `length` and
/// others.
static bool hasJoinedLoop(OpOperand &operand, int64_t length) {
  auto nest = dyn_cast<linalg::LinalgOp>(operand.getOwner());
  auto collapse = operand.get().getDefiningOp<tensor::CollapseShapeOp>();
  if (!nest || !collapse || !nest.isDpsInput(&operand) || nest.getNumReductionLoops() == 0)
    return false;
  ArrayRef<int64_t> shape = shapeOf(collapse.getSrc());
  for (auto [dims, index] : llvm::zip_equal(collapse.getReassociationIndices(),
                                            nest.getMatchingIndexingMap(&operand).getResults())) {
    ArrayRef<int64_t> sizes = shape.slice(dims.front(), dims.size());
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (loop && linalg::isParallelIterator(nest.getIteratorTypesArray()[loop.getPosition()]) &&
        llvm::is_contained(sizes, length) && std::ssize(sizes) - llvm::count(sizes, 1) > 1)
      return true;
  }
  return false;
}

void splitJoinedLoops(BlockArgument tokens) {
  auto isJoined = [length = shapeOf(tokens).back()](OpOperand *operand) {
    return hasJoinedLoop(*operand, length);
  };
  SmallVector<Operation *> products;
  for (Operation &op : *tokens.getOwner())
    if (llvm::any_of(llvm::make_pointer_range(op.getOpOperands()), isJoined))
      products.push_back(&op);
  RewritePatternSet patterns(tokens.getContext());
  linalg::populateFoldReshapeOpsByExpansionPatterns(patterns, isJoined);
  // What is left joined is refused by the import.
  (void)applyOpPatternsGreedily(
      products, std::move(patterns),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
}

} // namespace graft::importing
