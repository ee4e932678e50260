#include "Costs.h"

#include "graft/Dialect/Ops.h"

using namespace mlir;
using namespace graft;

static double countElements(Value value) {
  return static_cast<double>(countStaticElements(shapeOf(value)));
}

double graft::countFlopsPerToken(Operation *op) {
  const Cost cost = getCost(op);
  // A query meets half of its sequence on average.
  double keys = kTypicalTokens / 2;
  if (cost.window != 0)
    keys = std::min(keys, static_cast<double>(cost.window));
  return cost.flopsPerToken + keys * cost.flopsPerPair;
}

double graft::countElementsPerToken(Value value) {
  return hasTokenDim(value.getType()) ? countElements(value)
                                      : countElements(value) / kTypicalTokens;
}
