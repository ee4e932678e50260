#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_BALANCEEXPERTSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// TRL's name.
static constexpr StringLiteral kAuxLoss = "aux_loss";

static Value skipCastsAndViews(Value value) {
  while (isa_and_present<CastOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether the router takes the softmax of those of `scores` that it has chosen.
static bool normalizesChosen(TopKOp choice, Value scores) {
  return llvm::any_of(choice->getBlock()->getOps<SoftmaxOp>(), [&](SoftmaxOp softmax) {
    auto chosen = skipCastsAndViews(softmax.getInput()).getDefiningOp<GatherOp>();
    return chosen && skipCastsAndViews(chosen.getIndices()) == choice.getIndices() &&
           skipCastsAndViews(chosen.getInput()) == scores;
  });
}

/// For each token, the experts' probabilities, and then 1 for each that it chose. Null, after an
/// error, unless the router chooses by a softmax.
static Value buildTally(SortChoicesOp sort) {
  auto choice = skipCastsAndViews(sort.getChoices()).getDefiningOp<TopKOp>();
  const int64_t experts = shapeOf(sort.getOffsets()).front() - 1;
  Value scores = choice ? skipCastsAndViews(choice.getInput()) : nullptr;
  const bool isNormalized = scores && scores.getDefiningOp<SoftmaxOp>();
  if (!scores || shapeOf(scores).back() != experts ||
      countStaticElements(shapeOf(scores)) != experts ||
      !(isNormalized || normalizesChosen(choice, scores))) {
    emitError(sort.getLoc()) << "the balancing loss is for routers that choose the largest of a "
                             << "softmax, not by sigmoids, groups or a correction bias; "
                             << "leave router-aux-loss-coef at 0";
    return nullptr;
  }

  ImplicitLocOpBuilder builder(sort.getLoc(), sort);
  const auto rowOf = [&](int64_t width) {
    return RankedTensorType::get({ShapedType::kDynamic, width}, builder.getF32Type());
  };
  Value probabilities = builder.createOrFold<ReshapeOp>(
      rowOf(experts), buildCast(builder, scores, builder.getF32Type()));
  if (!isNormalized)
    probabilities = SoftmaxOp::create(builder, rowOf(experts), probabilities);
  Value one = buildScalar(builder, 1);
  Value ones = BroadcastOp::create(builder, rowOf(shapeOf(sort.getChoices()).back()), one);
  Value chosen = ScatterOp::create(builder, rowOf(experts), ones, sort.getChoices());
  return ConcatOp::create(builder, rowOf(2 * experts), ValueRange{probabilities, chosen},
                          /*dim=*/1);
}

/// Adds each layer's at once, so that only the running sum passes from block to block.
static Value sumTallies(ArrayRef<SortChoicesOp> layers) {
  Value sum;
  for (SortChoicesOp sort : layers) {
    Value tally = buildTally(sort);
    if (!tally)
      return nullptr;
    if (sum && sum.getType() != tally.getType()) {
      emitError(sort.getLoc()) << "the balancing loss needs equally many experts in all layers";
      return nullptr;
    }
    ImplicitLocOpBuilder builder(sort.getLoc(), sort);
    sum = sum ? AddOp::create(builder, sum.getType(), sum, tally) : tally;
  }
  return sum;
}

/// A column with 1 for each token that has a label, and 0 for the others.
static Value buildSupervision(ImplicitLocOpBuilder &builder, Value labels) {
  const auto column = RankedTensorType::get({ShapedType::kDynamic, 1}, builder.getF32Type());
  Value values =
      ReshapeOp::create(builder, column, buildCast(builder, labels, builder.getF32Type()));
  values = AddOp::create(builder, column, values, buildScalar(builder, 1));
  return ClampOp::create(builder, column, values, builder.getF64FloatAttr(0),
                         builder.getF64FloatAttr(1));
}

/// Each supervised token adds the loss of its sequence.
static Value buildBalancingLoss(ImplicitLocOpBuilder &builder, Value tallies, int64_t layers,
                                Value labels, Value rows) {
  const int64_t experts = shapeOf(tallies).back() / 2;
  const Type half = getMatmulType(tallies, experts);
  Value means = SequenceMeanOp::create(builder, tallies.getType(), tallies, rows);
  Value probabilities = SliceOp::create(builder, half, means, /*dim=*/1, /*start=*/0);
  Value shares = SliceOp::create(builder, half, means, /*dim=*/1, /*start=*/experts);
  Value terms = MulOp::create(builder, half, probabilities, shares);
  terms = MulOp::create(builder, half, terms, buildSupervision(builder, labels));
  Value sum = SumOp::create(builder, RankedTensorType::get({}, builder.getF32Type()), terms);
  return buildScaled(builder, sum,
                     static_cast<double>(experts) / static_cast<double>(layers * layers));
}

namespace {

struct BalanceExpertsPass : graft::impl::BalanceExpertsPassBase<BalanceExpertsPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (!std::isfinite(static_cast<float>(routerAuxLossCoef)) || routerAuxLossCoef < 0)
      return emitModuleError(module) << "router-aux-loss-coef must be finite and not negative";
    FuncOp forward = getForward(module, getArgument());
    if (!forward)
      return failure();
    if (routerAuxLossCoef == 0)
      return success();

    const auto layers = llvm::to_vector(forward.getOps<SortChoicesOp>());
    if (layers.empty())
      return emitModuleError(module) << "router-aux-loss-coef is set, but the model has no experts";
    auto losses = forward.getOps<TokenLossOpInterface>();
    auto *rows = llvm::find_if(forward.getArguments(),
                               [](Value argument) { return isa<RowsType>(argument.getType()); });
    Operation *end = forward.front().getTerminator();
    const Type scalar = RankedTensorType::get({}, Float32Type::get(&getContext()));
    if (losses.empty() || rows == forward.args_end() ||
        forward.getResultTypes() != ArrayRef(scalar) ||
        getObjective(module).normalizer != Normalizer::SupervisedTokens)
      return emitModuleError(module) << "the balancing loss needs @forward to take the rows, and "
                                     << "to return a cross-entropy for its supervised tokens";

    Value tallies = sumTallies(layers);
    if (!tallies)
      return failure();
    TokenLossOpInterface head = *losses.begin();
    ImplicitLocOpBuilder builder(head.getLoc(), end);
    Value loss = buildBalancingLoss(builder, tallies, std::ssize(layers), head.getLabels(), *rows);
    MetricOp::create(builder, kAuxLoss, loss, Normalizer::SupervisedTokens);
    end->setOperand(0, AddOp::create(builder, scalar, end->getOperand(0),
                                     buildScaled(builder, loss, routerAuxLossCoef)));
    return success();
  }
};

} // namespace
