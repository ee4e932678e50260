// Evaluates the ops symbolically, once for each range of distances on which all masks are constant.

#include "ScoreFormula.h"

#include "llvm/ADT/SetVector.h"

#include <set>

using namespace mlir;
using namespace graft;

/// Models mask with this or less. Its exponential is 0 in fp32, unless scores are as far apart.
static constexpr double kMaskedScore = -1e4;
static constexpr double kMaskedBesideTerm = -1e9;
/// Each range takes a walk over the ops. A mask has three, and a bias by distance has many.
static constexpr size_t kMostRanges = 16;

namespace {

/// `slope * product + offset`, or with a `squeeze` `slope * tanh(squeeze * product) + offset`.
/// The term for each key is added `keyed` times.
struct Score {
  double offset = 0;
  double slope = 0;
  double squeeze = 0;
  double keyed = 0;

  bool isConstant() const { return slope == 0 && keyed == 0; }
  bool isMasked() const {
    // A term for each key may make up for a milder mask.
    return offset <= (keyed == 0 ? kMaskedScore : kMaskedBesideTerm) &&
           std::isfinite(slope + keyed);
  }
  Score times(double factor) const {
    return {offset * factor, slope == 0 ? 0 : slope * factor, squeeze,
            keyed == 0 ? 0 : keyed * factor};
  }
  bool operator==(const Score &) const = default;
};

} // namespace

Value graft::skipViewsOfScores(Value value) {
  while (isa_and_present<ReshapeOp, BroadcastOp, CastOp>(value.getDefiningOp())) {
    Value input = value.getDefiningOp()->getOperand(0);
    const bool isOneNumber = llvm::all_of(shapeOf(input), [](int64_t size) { return size == 1; });
    if (!isOneNumber && shapeOf(input).take_back() != shapeOf(value).take_back())
      break;
    value = input;
  }
  return value;
}

static std::optional<Score> addScores(const Score &lhs, const Score &rhs) {
  if (lhs.slope != 0 && rhs.slope != 0)
    return std::nullopt;
  Score sum = lhs.slope == 0 ? rhs : lhs;
  sum.keyed = lhs.keyed + rhs.keyed;
  sum.offset = lhs.offset + rhs.offset;
  return sum;
}

/// Nothing for an op that attention has no setting for.
static std::optional<Score> evaluateScore(Operation *op, ArrayRef<Score> operands,
                                          int64_t distance) {
  if (isa<ScoresOp>(op))
    return Score{.slope = 1};
  if (isa<ByKeyOp>(op))
    return Score{.keyed = 1};
  if (auto steps = dyn_cast<ByDistanceOp>(op))
    return Score{steps.getValues()[llvm::upper_bound(steps.getStarts(), distance) -
                                   steps.getStarts().begin()]};
  if (auto constant = dyn_cast<ConstantOp>(op); constant && constant.getValue().isSplat())
    return Score{constant.getValue().getSplatValue<float>()};
  if (operands.empty())
    return std::nullopt;

  const Score &first = operands.front(), &last = operands.back();
  if (isa<AddOp, SubOp>(op))
    return addScores(first, isa<SubOp>(op) ? last.times(-1) : last);
  if (isa<MulOp, DivOp>(op) && last.isConstant())
    return first.times(isa<DivOp>(op) ? 1 / last.offset : last.offset);
  if (isa<MulOp>(op) && first.isConstant())
    return last.times(first.offset);
  if (isa<SelectOp>(op) && first.isConstant())
    return first.offset > 0 ? operands[1] : last;
  // Some models keep masked scores finite.
  if (auto clamp = dyn_cast<ClampOp>(op); clamp && !clamp.getUpper() && clamp.getLower() &&
                                          *clamp.getLower() <= kMaskedScore && first.keyed == 0)
    return first.offset <= *clamp.getLower() ? Score{*clamp.getLower()} : first;
  auto unary = dyn_cast<UnaryOp>(op);
  if (unary && unary.getFunction() == Function::Neg)
    return first.times(-1);
  if (unary && unary.getFunction() == Function::Tanh && first.offset == 0 && first.squeeze == 0 &&
      first.keyed == 0)
    return Score{.slope = first.isConstant() ? 0.0 : 1.0, .squeeze = first.slope};
  return std::nullopt;
}

static bool isPartOfFormula(Operation *op) {
  return isa<AddOp, SubOp, MulOp, DivOp, SelectOp, ClampOp, UnaryOp>(op);
}

static llvm::Error refuseOpOnScores(Operation *op) {
  return llvm::createStringError("its scores go through " +
                                 (op ? op->getName().getStringRef() : "an argument") +
                                 " in a way that is neither a scale, a soft cap nor a mask");
}

/// The ops that `value` comes from, as far back as the scores and the masks, in order.
static llvm::Expected<SmallVector<Operation *>> listFormulaOps(Value value) {
  SetVector<Operation *> ops;
  ops.insert(skipViewsOfScores(value).getDefiningOp());
  for (size_t next = 0; next < ops.size(); ++next) {
    Operation *op = ops[next];
    if (!op || op->getBlock() != value.getParentBlock() ||
        !(isPartOfFormula(op) || isa<ScoresOp, ByDistanceOp, ByKeyOp, ConstantOp>(op)))
      return refuseOpOnScores(op);
    if (isPartOfFormula(op))
      for (Value operand : op->getOperands())
        ops.insert(skipViewsOfScores(operand).getDefiningOp());
  }
  SmallVector<Operation *> ordered(ops.getArrayRef());
  llvm::sort(ordered, [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
  return ordered;
}

static llvm::Expected<Score> evaluateAt(ArrayRef<Operation *> ops, int64_t distance) {
  DenseMap<Operation *, Score> scores;
  for (Operation *op : ops) {
    SmallVector<Score, 3> operands;
    if (isPartOfFormula(op))
      for (Value operand : op->getOperands())
        operands.push_back(scores.at(skipViewsOfScores(operand).getDefiningOp()));
    std::optional<Score> score = evaluateScore(op, operands, distance);
    if (!score)
      return refuseOpOnScores(op);
    scores[op] = *score;
  }
  return scores.at(ops.back());
}

/// From the score that all `visible` keys have.
static llvm::Expected<ScoreFormula> completeFormula(ScoreFormula formula, const Score &visible,
                                                    ArrayRef<Operation *> ops) {
  // An offset that all visible scores have cancels in the softmax.
  const bool isCapped = visible.squeeze != 0;
  formula.scale = isCapped ? visible.slope * visible.squeeze : visible.slope;
  formula.softcap = isCapped ? std::abs(visible.slope) : 0;
  if (visible.keyed != 0) {
    if (isCapped)
      return llvm::createStringError("its scores have both a soft cap and a term for each key");
    formula.keyTerm = cast<ByKeyOp>(*llvm::find_if(ops, llvm::IsaPred<ByKeyOp>));
    formula.keyTermFactor = visible.keyed;
  }
  return formula;
}

llvm::Expected<ScoreFormula> graft::findScoreFormula(Value softmaxInput) {
  llvm::Expected<SmallVector<Operation *>> ops = listFormulaOps(softmaxInput);
  if (!ops)
    return ops.takeError();
  if (llvm::count_if(*ops, llvm::IsaPred<ScoresOp>) != 1)
    return llvm::createStringError("its scores are not one product of queries and keys");
  if (llvm::count_if(*ops, llvm::IsaPred<ByKeyOp>) > 1)
    return llvm::createStringError("its scores have several terms for each key");

  std::set<int64_t> distances = {std::numeric_limits<int64_t>::min(), 0};
  for (Operation *op : *ops)
    if (auto steps = dyn_cast<ByDistanceOp>(op))
      distances.insert(steps.getStarts().begin(), steps.getStarts().end());
  constexpr StringLiteral kBias = "its scores change with the distance, other than by a window";
  if (distances.size() > kMostRanges)
    return llvm::createStringError(kBias);

  ScoreFormula formula = {cast<ScoresOp>(*llvm::find_if(*ops, llvm::IsaPred<ScoresOp>))};
  Score visible;
  for (int64_t distance : distances) {
    llvm::Expected<Score> score = evaluateAt(*ops, distance);
    if (!score)
      return score.takeError();
    if (distance < 0 && !score->isMasked())
      return llvm::createStringError("it is not causal: a token sees later ones");
    if (distance == 0 && (score->isMasked() || !std::isfinite(score->offset) ||
                          !std::isfinite(score->slope * (1 + score->squeeze) + score->keyed)))
      return llvm::createStringError("a token does not see itself, or not by a finite score");
    if (distance == 0)
      visible = *score;
    else if (distance > 0 && score->isMasked())
      formula.window = formula.window == 0 ? distance : formula.window;
    else if (distance > 0 && (formula.window != 0 || *score != visible))
      return llvm::createStringError(kBias);
  }
  return completeFormula(formula, visible, *ops);
}
