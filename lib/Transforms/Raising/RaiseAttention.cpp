// Recognizes attention that is written out, and heads that share their keys and values.

#include "Raise.h"
#include "ScoreFormula.h"

#include "graft/Dialect/Builders.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace graft;

namespace {

struct WrittenAttention {
  ScoreFormula formula;
  /// Null if there is none.
  DropoutOp dropout;
};

} // namespace

static llvm::Expected<WrittenAttention> matchWrittenAttention(MixOp mix) {
  Value weights = skipViewsOfScores(mix.getWeights());
  auto dropout = weights.getDefiningOp<DropoutOp>();
  if (dropout)
    weights = skipViewsOfScores(dropout.getInput());
  auto softmax = weights.getDefiningOp<SoftmaxOp>();
  if (!softmax)
    return llvm::createStringError("its weights are not a softmax over the keys");
  llvm::Expected<ScoreFormula> formula = findScoreFormula(softmax.getInput());
  if (!formula)
    return formula.takeError();
  if (shapeOf(formula->scores) != shapeOf(mix.getWeights()))
    return llvm::createStringError("several heads share their scores");
  if (formula->keyTerm && shapeOf(formula->keyTerm) != shapeOf(formula->scores) &&
      shapeOf(formula->keyTerm)[1] != 1)
    return llvm::createStringError("some heads share their term for each key");
  Value query = formula->scores.getQuery(), key = formula->scores.getKey();
  if (shapeOf(key)[1] != shapeOf(mix.getValue())[1] ||
      !llvm::all_equal({elementTypeOf(query), elementTypeOf(key), elementTypeOf(mix.getValue()),
                        elementTypeOf(mix)}))
    return llvm::createStringError("its keys and its values differ in their heads or type");
  return WrittenAttention{*formula, dropout};
}

/// Moves the scalar factors of a query or a key into `scale`.
static Value takeFactors(Value heads, double &scale) {
  while (std::optional<WithScalar> scaled = matchWithScalar<MulOp>(heads)) {
    if (!std::isfinite(scale * scaled->scalar))
      break;
    scale *= scaled->scalar;
    heads = scaled->tensor;
  }
  return heads;
}

static LogicalResult raiseWrittenAttention(MixOp mix, PatternRewriter &rewriter) {
  std::optional<WrittenAttention> match = llvm::expectedToOptional(matchWrittenAttention(mix));
  if (!match)
    return failure();
  auto [scores, scale, softcap, window, keyTerm, keyTermFactor] = match->formula;
  Value query = takeFactors(scores.getQuery(), scale), key = takeFactors(scores.getKey(), scale);

  AttentionOp::Properties settings;
  settings.setScale(rewriter.getF64FloatAttr(scale));
  if (window != 0)
    settings.setWindow(rewriter.getI64IntegerAttr(window));
  if (softcap != 0)
    settings.setSoftcap(rewriter.getF64FloatAttr(softcap));
  if (match->dropout) {
    settings.setProbability(match->dropout.getProbabilityAttr());
    settings.setSite(match->dropout.getSiteAttr());
  }
  Type logsumexp = mix.getType().clone(shapeOf(mix).drop_back(), rewriter.getF32Type());
  SmallVector<Value> operands = {query, key, mix.getValue(), mix.getRows()};
  if (keyTerm) {
    ImplicitLocOpBuilder builder(mix.getLoc(), rewriter);
    Value term = buildScaled(builder, keyTerm.getInput(), keyTermFactor);
    operands.push_back(builder.createOrFold<BroadcastOp>(logsumexp, term));
  }
  settings.operandSegmentSizes = {1, 1, 1, 1, keyTerm ? 1 : 0, 0};
  auto attention = AttentionOp::create(rewriter, mix.getLoc(), TypeRange{mix.getType(), logsumexp},
                                       operands, settings);
  rewriter.replaceOp(mix, attention.getResult());
  return success();
}

/// The `[tokens, heads, 1, size]` tensor whose heads `value` has several times in a row.
static Value matchRepeatedHeads(Value value) {
  auto view = value.getDefiningOp<ReshapeOp>();
  auto repeat = view ? view.getInput().getDefiningOp<BroadcastOp>() : nullptr;
  if (!repeat || shapeOf(repeat).size() != 4 || shapeOf(repeat).back() != shapeOf(value).back())
    return nullptr;
  Shape once(shapeOf(repeat));
  once[2] = 1;
  return shapeOf(repeat.getInput()) == ArrayRef(once) ? repeat.getInput() : nullptr;
}

static LogicalResult raiseGroupedQueries(AttentionOp attention, PatternRewriter &rewriter) {
  Value keys = matchRepeatedHeads(attention.getKey());
  Value values = matchRepeatedHeads(attention.getValue());
  if (!keys || !values || shapeOf(keys)[1] != shapeOf(values)[1] || attention.getGroup() ||
      !llvm::all_equal(
          {elementTypeOf(keys), elementTypeOf(values), elementTypeOf(attention.getKey())}))
    return failure();
  for (Value *heads : {&keys, &values}) {
    ArrayRef<int64_t> shape = shapeOf(*heads);
    Type type = tensorTypeOf(*heads).clone({shape[0], shape[1], shape[3]});
    *heads = ReshapeOp::create(rewriter, attention.getLoc(), type, *heads);
  }
  rewriter.modifyOpInPlace(attention, [&] {
    attention.getKeyMutable().assign(keys);
    attention.getValueMutable().assign(values);
  });
  return success();
}

void graft::addAttentionPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseWrittenAttention);
  patterns.add(raiseGroupedQueries);
}

LogicalResult graft::verifyAttentionIsRaised(ModuleOp module) {
  // From the end, so that a `mix` can say more than its scores could.
  const WalkResult walked = module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (!isa<MixOp, ScoresOp, ByDistanceOp, ByKeyOp>(op))
      return WalkResult::advance();
    auto mix = dyn_cast<MixOp>(op);
    emitError(op->getLoc()) << "this attention cannot be raised, since "
                            << (mix ? toString(matchWrittenAttention(mix).takeError())
                                    : "its scores or its mask serve more than to weigh its values");
    return WalkResult::interrupt();
  });
  return failure(walked.wasInterrupted());
}
