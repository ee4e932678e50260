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
  return loops.map(op.getType(), "to", Input{op.getIndices(), "t"},
                   [&](const Point &at) { return at.load(table, {at[0], at.index('o')}); });
}

/// linalg has no scatter, so each entry looks through all tokens.
static Value lowerEmbeddingGrad(Loops &loops, EmbeddingGradOp op) {
  const Input inputs[] = {{op.getGradient(), "to"}, {op.getIndices(), "t"}};
  return loops.sum(op.getType(), "eo", inputs, [&](const Point &at) {
    const Scalar term = select(isEqual(at.index('e'), at[1]), at[0], 0);
    const std::optional<int64_t> padding = op.getPaddingIndex();
    return padding ? select(isEqual(at[1], *padding), 0, term) : term;
  });
}

void addMatmulRules(Rules &rules) {
  rules.add(lowerLinear);
  rules.add(lowerMatmul);
  rules.add(lowerWeightGrad);
  rules.add(lowerSquaredNorms);
  rules.add(lowerDequantize);
  rules.add(lowerEmbedding);
  rules.add(lowerEmbeddingGrad);
}

} // namespace graft::lowering
