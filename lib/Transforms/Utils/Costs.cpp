#include "Costs.h"

#include "graft/Dialect/Ops.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace graft;

static double countElements(Value value) {
  return static_cast<double>(countStaticElements(shapeOf(value)));
}

/// A query meets half of its row on average.
template <typename Op> static double countAttentionFlops(Op op, double products) {
  double keys = kTypicalTokens / 2;
  if (op.getWindow() != 0)
    keys = std::min(keys, static_cast<double>(op.getWindow()));
  return 2 * products * keys * countElements(op.getQuery());
}

double graft::countFlopsPerToken(Operation *op) {
  return llvm::TypeSwitch<Operation *, double>(op)
      .Case<LinearOp, MatmulOp>([](auto product) { return 2 * countElements(product.getWeight()); })
      .Case([](WeightGradOp product) { return 2 * countElements(product.getResult()); })
      .Case([](AttentionOp attention) { return countAttentionFlops(attention, 2); })
      .Case([](AttentionGradOp attention) { return countAttentionFlops(attention, 5); })
      .Case([](LinearCrossEntropyOp loss) {
        // Each gradient of a factor takes one more product. An adapter's are small beside these.
        auto has = [&](StringRef name) {
          return llvm::is_contained(loss.getWrt().getAsValueRange<StringAttr>(), name) ? 1 : 0;
        };
        int products = 1 + has("input") + has("weight");
        if (loss.getBypass())
          products += 1 + has("bypass") + has("weight");
        return 2 * products * countElements(loss.getWeight());
      })
      .Default(0.0);
}

double graft::countElementsPerToken(Value value) {
  return hasTokenDim(value.getType()) ? countElements(value)
                                      : countElements(value) / kTypicalTokens;
}
