#include "AnnotationKeeper.h"
#include "Raise.h"
#include "Utils/StepModule.h"

using namespace mlir;
using namespace graft;

static bool isOnlyWeightOfModules(ReadOp read) {
  return !read->use_empty() && llvm::all_of(read->getUsers(), [](Operation *user) {
    auto product = dyn_cast<MatmulOp>(user);
    return product && product.getModule();
  });
}

/// Makes a `graft.sharding` on a matrix split the same elements of its transpose.
static void transposeAnnotation(Operation *op) {
  auto sharding = op->getAttrOfType<ShardingAttr>(kShardingAttr);
  if (splitsDim(sharding) && sharding.getDim() < 2)
    op->setDiscardableAttr(kShardingAttr,
                           ShardingAttr::get(op->getContext(), sharding.getPartial(),
                                             /*tokenShares=*/0, 1 - sharding.getDim(),
                                             Parts(sharding.getParts())));
}

/// Holds `[in, out]` weights as `[out, in]`, so that no later pass needs to know the difference.
static void transposeModuleWeights(ModuleOp module, RewriterBase &rewriter) {
  // A state has its parameter's shape.
  DenseSet<StringRef> withState;
  for (StateOp state : module.getOps<StateOp>())
    withState.insert(state.getParameter());

  for (auto &[parameter, reads] : collectParameterReads(module)) {
    RankedTensorType type = parameter.getTensorType();
    // Quantized blocks run along rows, so a transpose would change their values.
    if (reads.empty() || !llvm::all_of(reads, isOnlyWeightOfModules) || !isFloatTensor(type) ||
        withState.contains(parameter.getSymName()))
      continue;
    parameter.setTransposed(!parameter.getTransposed());
    setParameterType(parameter, reads, type.clone({type.getDimSize(1), type.getDimSize(0)}));
    transposeAnnotation(parameter);

    for (ReadOp read : reads) {
      transposeAnnotation(read);
      for (Operation *user : llvm::to_vector(read->getUsers())) {
        auto product = cast<MatmulOp>(user);
        rewriter.setInsertionPoint(product);
        rewriter.replaceOpWithNewOp<LinearOp>(product, product.getType(), product.getInput(), read,
                                              /*bias=*/nullptr, product.getAddend(),
                                              product.getModuleAttr());
      }
    }
  }
}

/// `x @ weight.T` is how a linear is written by hand.
static void absorbTranspose(MatmulOp product, RewriterBase &rewriter) {
  auto transpose = product.getWeight().getDefiningOp<TransposeOp>();
  if (!transpose || transpose.getPermutation().front() != 1 ||
      elementTypeOf(transpose) != elementTypeOf(transpose.getInput()))
    return;
  rewriter.setInsertionPoint(product);
  rewriter.replaceOpWithNewOp<LinearOp>(product, product.getType(), product.getInput(),
                                        transpose.getInput(), /*bias=*/nullptr, product.getAddend(),
                                        product.getModuleAttr());
  if (transpose->use_empty())
    rewriter.eraseOp(transpose);
}

static void absorbBias(AddOp sum, RewriterBase &rewriter) {
  matchEitherOrder(sum, [&](Value product, Value bias) {
    auto linear = product.getDefiningOp<LinearOp>();
    if (!linear || linear.getBias() || !linear->hasOneUse() || !isFeatureVector(bias, product) ||
        linear.getType() != sum.getType())
      return false;
    linear->moveBefore(sum);
    linear.getBiasMutable().assign(bias);
    rewriter.replaceOp(sum, product);
    return true;
  });
}

void graft::raiseLinears(ModuleOp module) {
  AnnotationKeeper keeper;
  IRRewriter rewriter(module.getContext(), &keeper);
  transposeModuleWeights(module, rewriter);
  module.walk([&](MatmulOp product) { absorbTranspose(product, rewriter); });
  module.walk([&](AddOp sum) { absorbBias(sum, rewriter); });
}
