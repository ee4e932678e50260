#include "MatmulSums.h"
#include "Parallel/Localize.h"
#include "Utils/Costs.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_FUSEPRODUCTSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// The matmul that `value` is the only result of, if nothing else sees that.
static std::optional<MatmulSums> findPrivateMatmul(Value value) {
  if (!value || !value.hasOneUse())
    return std::nullopt;
  std::optional<MatmulSums> product = MatmulSums::of(value.getDefiningOp());
  return product && product->sums.size() == 1 ? product : std::nullopt;
}

/// Makes the terms of the matmul that is the addend of `op` its own.
static void absorbAddend(Operation *op) {
  std::optional<MatmulSums> later = MatmulSums::of(op);
  if (!later || later->sums.size() != 1)
    return;
  const MatmulSum &rest = later->sums.front();
  std::optional<MatmulSums> product = findPrivateMatmul(rest.addend);
  if (!product || product->transposed != later->transposed)
    return;
  MatmulSum &sum = product->sums.front();
  if (sum.scale != 1 || (sum.bias && rest.bias))
    return;

  llvm::append_range(sum.inputs, rest.inputs);
  llvm::append_range(sum.weights, rest.weights);
  sum.bias = sum.bias ? sum.bias : rest.bias;
  sum.scale = rest.scale;
  sum.result = rest.result;
  product->appendNames(*later);
  product->build(op);
  op->erase();
  rest.addend.getDefiningOp()->erase();
}

static void absorbScale(MulOp scaling) {
  for (auto [value, factor] : {std::pair<Value, Value>(scaling.getLhs(), scaling.getRhs()),
                               std::pair<Value, Value>(scaling.getRhs(), scaling.getLhs())}) {
    std::optional<float> scale = getScalarConstant(factor);
    if (!scale || value.getType() != scaling.getType())
      continue;
    std::optional<MatmulSums> product = findPrivateMatmul(value);
    if (!product)
      continue;
    MatmulSum &sum = product->sums.front();
    sum.scale *= *scale;
    if (!std::isfinite(static_cast<float>(sum.scale)))
      return;
    sum.result = scaling;
    product->build(value.getDefiningOp());
    scaling.erase();
    value.getDefiningOp()->erase();
    return;
  }
}

/// The ops between `first` and `second` that need `first`, and so must wait for the two together.
/// Nothing if `second` needs it too, or if a collective would change its place among the others.
static std::optional<SmallVector<Operation *>> findOpsToPutOff(Operation *first,
                                                               Operation *second) {
  llvm::SmallSetVector<Operation *, 8> waiting;
  waiting.insert(first);
  auto waits = [&](Operation *op) {
    return llvm::any_of(op->getOperands(),
                        [&](Value value) { return waiting.contains(value.getDefiningOp()); });
  };
  for (Operation *op = first->getNextNode(); op != second; op = op->getNextNode()) {
    if (!waits(op))
      continue;
    if (getCommunicationAxis(op) || !(isPure(op) || isa<AccumulateOp>(op)))
      return std::nullopt;
    waiting.insert(op);
  }
  if (waits(second))
    return std::nullopt;
  return llvm::to_vector(llvm::drop_begin(waiting));
}

static int64_t widthOf(const MatmulSums &product) {
  return shapeOf(product.sums.front().result).back();
}

/// Puts one op for both in the place of `second`, unless they cannot be joined.
static bool join(Operation *first, Operation *second) {
  std::optional<MatmulSums> product = MatmulSums::of(first);
  std::optional<MatmulSums> other = MatmulSums::of(second);
  // An adapter's first matmul has no module. Joining it to a layer would keep it from the other
  // adapters, and that layer from those that have one.
  if (product->transposed != other->transposed ||
      product->modules.empty() != other->modules.empty())
    return false;
  // A backward pass has no modules, so there the widths tell an adapter from its layer.
  auto [narrower, wider] = std::minmax({widthOf(*product), widthOf(*other)});
  if (product->modules.empty() && isSkinny(narrower, wider))
    return false;
  std::optional<SmallVector<Operation *>> putOff = findOpsToPutOff(first, second);
  if (!putOff)
    return false;

  llvm::append_range(product->sums, other->sums);
  product->appendNames(*other);
  product->build(second);
  for (Operation *op : *putOff)
    op->moveBefore(second);
  first->erase();
  second->erase();
  return true;
}

/// Asking the block would number all of its ops again after each join.
static bool followsClosely(Operation *first, Operation *second) {
  // Matmuls that are further apart belong to different layers.
  constexpr int64_t kMaxDistance = 256;
  Operation *op = second->getPrevNode();
  for (int64_t distance = 0; op && op != first && distance < kMaxDistance; ++distance)
    op = op->getPrevNode();
  return op == first;
}

/// Joins `op` to an earlier matmul of the same input, if it can. That erases both.
static void joinToSibling(Operation *op) {
  Value input = MatmulSums::getFirstInput(op);
  if (!input)
    return;
  for (Operation *user : input.getUsers())
    if (MatmulSums::getFirstInput(user) == input && followsClosely(user, op) && join(user, op))
      return;
}

static void fuseProducts(FuncOp function) {
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (auto scaling = dyn_cast<MulOp>(op))
      absorbScale(scaling);
    else
      absorbAddend(&op);
  }
  for (Operation &op : llvm::make_early_inc_range(function.front()))
    joinToSibling(&op);
}

static LogicalResult fuseRank(ModuleOp rank) {
  // In other functions slots change, so that uses alone do not order the ops.
  for (FuncOp function : llvm::make_filter_range(rank.getOps<FuncOp>(), runsForEachMicroBatch)) {
    if (failed(verifyStraightLine(function)))
      return failure();
    fuseProducts(function);
  }
  return success();
}

namespace {

struct FuseProductsPass : graft::impl::FuseProductsPassBase<FuseProductsPass> {
  LogicalResult run(ModuleOp module) override {
    if (failed(forEachRank(module, fuseRank)))
      return failure();
    module.walk([&](JointMatmulOp joint) {
      if (joint.getInputs().size() == 1)
        return;
      addToStatistic(getArgument(), statistics::kMatmulsJoined,
                     static_cast<int64_t>(joint.getInputs().size()));
      remarkRewritten(getArgument(), joint.getLoc(),
                      "joined " + Twine(joint.getInputs().size()) + " matmuls");
    });
    return success();
  }
};

} // namespace
