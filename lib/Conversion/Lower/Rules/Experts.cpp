// Routers and experts. The loops are over tokens `t` and `s`, their choices `k` and `j`, routed
// rows `r`, experts `e`, and features. linalg can neither sort nor scatter, so a place is found by
// counting what comes before it. Counts are in fp32, which is exact up to 16 million rows.

#include "Rules.h"
#include "Weights.h"

using namespace mlir;

namespace graft::lowering {

static RankedTensorType getFloatsLike(Value tensor) {
  return RankedTensorType::get(shapeOf(tensor), Float32Type::get(tensor.getContext()));
}

static Value toIndices(Loops &loops, Value counts) {
  return loops.convert(counts, IntegerType::get(counts.getContext(), 32));
}

/// The loops over all dims but the last.
static std::string linesOf(Value tensor) {
  std::string dims = dimsOf(tensor.getType());
  dims.pop_back();
  return dims;
}

//===----------------------------------------------------------------------===//
// Choices, where `x` and `y` run along the last dim
//===----------------------------------------------------------------------===//

/// 1 if the candidate `y`, which is `at[1]`, is listed before `x`, and otherwise 0.
static Scalar countIfListedEarlier(const Point &at) {
  const Scalar &own = at[0], &other = at[1];
  const Scalar ownIndex = at.index('x');
  const Scalar onTie = select(at.index('y') < ownIndex, 1, 0);
  const Scalar ifNotLarger = select(isEqual(own, other), onTie, 0);
  const Scalar ifNumber = select(own < other, 1, ifNotLarger);
  const Scalar ifNaN = select(isEqual(own, own), 1, onTie);
  return select(isEqual(other, other), ifNumber, ifNaN);
}

static Value lowerTopK(Loops &loops, TopKOp op) {
  const std::string lines = linesOf(op);
  Value ranks = loops.sum(lines + "x", {{op.getInput(), lines + "x"}, {op.getInput(), lines + "y"}},
                          countIfListedEarlier);
  return toIndices(
      loops,
      loops.sum(getFloatsLike(op), lines + "y", Input{ranks, lines + "x"}, [](const Point &at) {
        const Scalar index = at.index('x').toFloat();
        return select(isEqual(at[0], at.index('y').toFloat()), index, 0);
      }));
}

static Value lowerGather(Loops &loops, GatherOp op) {
  const std::string dims = dimsOf(op.getType());
  return loops.map(op.getType(), dims, Input{op.getIndices(), dims}, [&](const Point &at) {
    SmallVector<Scalar> place;
    for (const char line : linesOf(op.getInput()))
      place.push_back(at.index(line));
    place.push_back(at[0]);
    return at.load(op.getInput(), place);
  });
}

static Value lowerScatter(Loops &loops, ScatterOp op) {
  const std::string lines = linesOf(op);
  const Input inputs[] = {{op.getInput(), lines + "y"}, {op.getIndices(), lines + "y"}};
  Value sums = loops.sum(getFloatsLike(op), lines + "x", inputs, [](const Point &at) {
    return select(isEqual(at[1], at.index('x')), at[0], 0);
  });
  return loops.convert(sums, elementTypeOf(op));
}

//===----------------------------------------------------------------------===//
// Routing
//===----------------------------------------------------------------------===//

/// The number of a token's choice among those of all tokens.
static Scalar routeAt(const Point &at, char token, char choice, Value choices) {
  const Scalar first = at.index(token) * shapeOf(choices).back();
  return first + at.index(choice);
}

static Results lowerSortChoices(Loops &loops, SortChoicesOp op) {
  Value choices = op.getChoices();
  Value places = loops.sum("tk", {{choices, "tk"}, {choices, "sj"}}, [&](const Point &at) {
    const Scalar own = routeAt(at, 't', 'k', choices);
    const Scalar onTie = select(routeAt(at, 's', 'j', choices) < own, 1, 0);
    const Scalar ifNotLower = select(isEqual(at[1], at[0]), onTie, 0);
    return select(at[1] < at[0], 1, ifNotLower);
  });
  Value offsets = loops.sum(getFloatsLike(op.getOffsets()), "e", Input{choices, "tk"},
                            [](const Point &at) { return select(at[0] < at.index('e'), 1, 0); });
  return {toIndices(loops, places), toIndices(loops, offsets)};
}

static RankedTensorType getFloatForEachRow(MLIRContext *context) {
  return RankedTensorType::get({ShapedType::kDynamic}, Float32Type::get(context));
}

static Value lowerDispatch(Loops &loops, DispatchOp op) {
  Value places = op.getPlaces();
  Value routes = loops.sum(getFloatForEachRow(op.getContext()), "r", Input{places, "tk"},
                           [&](const Point &at) {
                             const Scalar route = routeAt(at, 't', 'k', places).toFloat();
                             return select(isEqual(at[0], at.index('r')), route, 0);
                           });
  return loops.map(op.getType(), "rf", Input{toIndices(loops, routes), "r"}, [&](const Point &at) {
    const int64_t choices = shapeOf(places).back();
    const Scalar token = at[0] / choices;
    const Scalar value = at.load(op.getInput(), {token, at.index('f')});
    return op.getWeights() ? value * at.load(op.getWeights(), {token, at[0] % choices}) : value;
  });
}

static Value lowerCombine(Frame &frame, CombineOp op) {
  Loops &loops = frame.getLoopsOfAll();
  const Input inputs[] = {{op.getPlaces(), "tk"}, {op.getWeights(), "tk", 1}};
  Value sums = loops.sum(getFloatsLike(op), "tf", inputs, [&](const Point &at) {
    return at.load(op.getInput(), {at[0], at.index('f')}) * at[1];
  });
  return loops.convert(sums, elementTypeOf(op));
}

static Value lowerCombineWeightsGrad(Frame &frame, CombineWeightsGradOp op) {
  Loops &loops = frame.getLoopsOfAll();
  Value sums =
      loops.sum("tk", {{op.getPlaces(), "tk"}, {op.getTokens(), "tf"}}, [&](const Point &at) {
        return at.load(op.getRouted(), {at[0], at.index('f')}) * at[1];
      });
  return loops.convert(sums, elementTypeOf(op));
}

//===----------------------------------------------------------------------===//
// Groups
//===----------------------------------------------------------------------===//

/// Each row's expert, which is the number of groups that end before it.
static Input findExperts(Loops &loops, Value offsets) {
  const Input ends = {loops.slice(offsets, 0, 1, shapeOf(offsets).front() - 1), "e"};
  Value counts = loops.sum(getFloatForEachRow(offsets.getContext()), "r", ends,
                           [](const Point &at) { return select(at[0] <= at.index('r'), 1, 0); });
  return {toIndices(loops, counts), "r"};
}

static Value lowerGroupedMatmul(Loops &loops, GroupedMatmulOp op) {
  Value weight = readWeight(loops, op.getWeight(), elementTypeOf(op));
  const Input experts = findExperts(loops, op.getOffsets());
  Value product =
      loops.sum(getFloatsLike(op), "ro", {experts, {op.getInput(), "ri"}}, [&](const Point &at) {
        const char *dims = op.getTransposed() ? "oi" : "io";
        return at[1] * at.load(weight, {at[0], at.index(dims[0]), at.index(dims[1])});
      });
  const Input inputs[] = {experts, {product, "ro"}, {op.getAddend(), "ro"}};
  return loops.map(op.getType(), "ro", inputs, [&](const Point &at) {
    const Scalar bias = op.getBias() ? at.load(op.getBias(), {at[0], at.index('o')}) : 0;
    return at[1] + bias + at[2];
  });
}

Value sumGroupedProducts(Loops &loops, Value lhs, Value rhs, Value offsets) {
  const int64_t shape[] = {shapeOf(offsets).front() - 1, shapeOf(lhs).back(), shapeOf(rhs).back()};
  const Input inputs[] = {findExperts(loops, offsets), {lhs, "ro"}, {rhs, "ri"}};
  return loops.sum(getFloatsLike(lhs).clone(shape), "eoi", inputs, [](const Point &at) {
    const Scalar product = at[1] * at[2];
    return select(isEqual(at[0], at.index('e')), product, 0);
  });
}

static Value lowerGroupedWeightGrad(Loops &loops, GroupedWeightGradOp op) {
  return sumGroupedProducts(loops, op.getLhs(), op.getRhs(), op.getOffsets());
}

static Value lowerGroupedSum(Loops &loops, GroupedSumOp op) {
  const Input inputs[] = {findExperts(loops, op.getOffsets()), {op.getInput(), "ro"}};
  return loops.sum(op.getType(), "eo", inputs,
                   [](const Point &at) { return select(isEqual(at[0], at.index('e')), at[1], 0); });
}

void addExpertRules(Rules &rules) {
  rules.add(lowerTopK);
  rules.add(lowerGather);
  rules.add(lowerScatter);
  rules.add(lowerSortChoices);
  rules.add(lowerDispatch);
  rules.add(lowerCombine);
  rules.add(lowerCombineWeightsGrad);
  rules.add(lowerGroupedMatmul);
  rules.add(lowerGroupedWeightGrad);
  rules.add(lowerGroupedSum);
}

} // namespace graft::lowering
