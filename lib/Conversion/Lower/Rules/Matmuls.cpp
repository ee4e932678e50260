// The loops are over tokens, input and output features, a low rank, and a table's entries.

#include "Rules.h"
#include "Weights.h"

using namespace mlir;

namespace graft::lowering {

template <typename Op>
static Value multiply(Loops &loops, Op op, const char *weightDims, Value bias) {
  Value weight = readWeight(loops, op.getWeight(), elementTypeOf(op));
  Value product = loops.product("to", {op.getInput(), "ti"}, {weight, weightDims});
  if (!bias && !op.getAddend())
    return loops.convert(product, elementTypeOf(op));
  return loops.map(op.getType(), "to", {{product, "to"}, {bias, "o"}, {op.getAddend(), "to"}},
                   [](const Point &at) { return at[0] + at[1] + at[2]; });
}

static Value lowerLinear(Loops &loops, LinearOp op) {
  return multiply(loops, op, "oi", op.getBias());
}

static Value lowerMatmul(Loops &loops, MatmulOp op) {
  return multiply(loops, op, "io", /*bias=*/nullptr);
}

static Results lowerJointMatmul(Loops &loops, JointMatmulOp op) {
  Results results;
  int64_t term = 0;
  for (OpResult result : op.getSums()) {
    const unsigned index = result.getResultNumber();
    Value sum;
    for (const int64_t end = term + op.getTerms()[index]; term < end; ++term) {
      Value weight = readWeight(loops, op.getWeights()[term], elementTypeOf(result));
      sum = loops.product("to", {op.getInputs()[term], "ti"},
                          {weight, op.getTransposed() ? "oi" : "io"}, sum);
    }
    const double scale = cast<FloatAttr>(op.getScales()[index]).getValueAsDouble();
    const Input inputs[] = {{sum, "to"}, {op.getBiasOf(index), "o"}, {op.getAddendOf(index), "to"}};
    results.push_back(loops.map(tensorTypeOf(result), "to", inputs,
                                [&](const Point &at) { return (at[0] + at[1] + at[2]) * scale; }));
  }
  return results;
}

static Value lowerWeightGrad(Loops &loops, WeightGradOp op) {
  return loops.product("oi", {op.getLhs(), "to"}, {op.getRhs(), "ti"});
}

static Value lowerSquaredNorms(Loops &loops, SquaredNormsOp op) {
  Value weight = readWeight(loops, op.getWeight(), Float32Type::get(op.getContext()));
  Value update = loops.product("oi", {op.getLeft(), "or"}, {op.getRight(), "ri"});
  Value sums = loops.sum(op.getDim() == 1 ? "o" : "i", {{weight, "oi"}, {update, "oi"}},
                         [&](const Point &at) {
                           const Scalar merged = at[0] + at[1] * op.getScale();
                           return merged * merged;
                         });
  return loops.convert(sums, elementTypeOf(op));
}

static Value lowerDequantize(Loops &loops, DequantizeOp op) {
  return readWeight(loops, op.getInput(), elementTypeOf(op));
}

static Value lowerEmbedding(Loops &loops, EmbeddingOp op) {
  Value table = op.getTable();
  if (isa<QuantizedType>(elementTypeOf(table)))
    table = readWeight(loops, table, elementTypeOf(op));
  return loops.map(op.getType(), "to", Input{op.getIndices(), "t"}, [&](const Point &at) {
    auto load = [&](const Scalar &row) { return at.load(table, {row, at.index('o')}); };
    if (!op.getEntries())
      return load(at[0]);
    return loadIfHeld(at[0] - op.getFirstIndex().value_or(0), shapeOf(table).front(), load);
  });
}

/// linalg has no scatter, so each entry looks through all tokens.
static Value lowerEmbeddingGrad(Loops &loops, EmbeddingGradOp op) {
  const Input inputs[] = {{op.getGradient(), "to"}, {op.getIndices(), "t"}};
  return loops.sum(op.getType(), "eo", inputs, [&](const Point &at) {
    const Scalar entry = at.index('e') + op.getFirstIndex().value_or(0);
    const Scalar term = select(isEqual(entry, at[1]), at[0], 0);
    const std::optional<int64_t> padding = op.getPaddingIndex();
    return padding ? select(isEqual(at[1], *padding), 0, term) : term;
  });
}

void addMatmulRules(Rules &rules) {
  rules.add(lowerLinear);
  rules.add(lowerMatmul);
  rules.add(lowerJointMatmul);
  rules.add(lowerWeightGrad);
  rules.add(lowerSquaredNorms);
  rules.add(lowerDequantize);
  rules.add(lowerEmbedding);
  rules.add(lowerEmbeddingGrad);
}

} // namespace graft::lowering
