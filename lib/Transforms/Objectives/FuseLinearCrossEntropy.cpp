#include "Raising/Raise.h"
#include "SftObjective.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_FUSELINEARCROSSENTROPYPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

/// The matmul, if `value` is one that has neither a bias nor an addend.
static LinearOp matchBareMatmul(Value value) {
  auto product = value.getDefiningOp<LinearOp>();
  return product && !product.getBias() && !product.getAddend() ? product : nullptr;
}

static bool isUsableFactor(double factor) { return std::isnormal(static_cast<float>(factor)); }

namespace {

/// Walks from the logits back to the head's matmul, through the formula of the fused op.
class Head {
public:
  explicit Head(Value logits);

  /// Empty if the fused op can take the place of all that was passed.
  std::string findObstacle() const;
  void fuseWith(CrossEntropyOp loss, int64_t chunk);

private:
  void stepTo(Value operand);
  double passFactors();
  template <typename Op> Value passVector();
  void passBypass();
  void passAdapter();
  Value buildBias(ImplicitLocOpBuilder &builder);

  /// How far the walk has come.
  Value rest;
  /// Users come before what they use.
  SmallVector<Operation *> passed;

  double softcap = 0;
  /// The factors after and before `bias` is added.
  double outerScale = 1;
  double innerScale = 1;
  Value bias;
  Value gain;
  LinearOp bypass;
  LinearOp adapter;
  LinearOp base;
};

} // namespace

Head::Head(Value logits) : rest(logits) {
  outerScale = passFactors();
  if (Value argument = matchUnary(rest, Function::Tanh)) {
    // c * tanh(s * z / c) is the same for both signs of c.
    softcap = std::abs(outerScale);
    stepTo(argument);
    outerScale *= passFactors();
  }
  bias = passVector<AddOp>();
  innerScale = passFactors();
  passBypass();
  gain = passVector<MulOp>();
  passAdapter();
  base = rest.getDefiningOp<LinearOp>();
  if (base)
    passed.push_back(base);
}

void Head::stepTo(Value operand) {
  passed.push_back(rest.getDefiningOp());
  rest = operand;
}

/// Returns the product of the constant factors that come next. A widening cast counts as 1.
double Head::passFactors() {
  double product = 1;
  while (true) {
    auto widening = rest.getDefiningOp<CastOp>();
    auto quotient = rest.getDefiningOp<DivOp>();
    std::optional<float> divisor = quotient ? getScalarConstant(quotient.getRhs()) : std::nullopt;
    if (std::optional<WithScalar> scaled = matchWithScalar<MulOp>(rest)) {
      product *= scaled->scalar;
      stepTo(scaled->tensor);
    } else if (divisor && quotient.getLhs().getType() == rest.getType()) {
      product /= *divisor;
      stepTo(quotient.getLhs());
    } else if (widening && elementTypeOf(rest).isF32()) {
      stepTo(widening.getInput());
    } else {
      return product;
    }
  }
}

/// Passes an `Op` with a vector over the vocabulary, and returns that. Null if none comes next.
template <typename Op> Value Head::passVector() {
  auto op = rest.getDefiningOp<Op>();
  if (!op)
    return nullptr;
  return matchEitherOrder(op, [&](Value logits, Value vector) -> Value {
    if (logits.getType() != op.getType() || !isFeatureVector(vector, logits))
      return nullptr;
    stepTo(logits);
    return vector;
  });
}

void Head::passBypass() {
  if (auto sum = rest.getDefiningOp<AddOp>())
    bypass = matchEitherOrder(sum, [&](Value term, Value gained) -> LinearOp {
      LinearOp product = matchBareMatmul(term);
      if (!product || !gained.getDefiningOp<MulOp>() || term.getType() != gained.getType())
        return nullptr;
      stepTo(gained);
      passed.push_back(product);
      return product;
    });
}

void Head::passAdapter() {
  if (auto sum = rest.getDefiningOp<AddOp>())
    adapter = matchEitherOrder(sum, [&](Value head, Value update) -> LinearOp {
      LinearOp product = matchBareMatmul(update);
      if (!product || product.getModule() || !isFloatTensor(product.getWeight().getType()) ||
          !head.getDefiningOp<LinearOp>() || head.getType() != update.getType())
        return nullptr;
      stepTo(head);
      passed.push_back(product);
      return product;
    });
}

std::string Head::findObstacle() const {
  Operation *producer = rest.getDefiningOp();
  if (!producer)
    return "the logits are an argument";
  if (!base)
    return ("the logits come from '" + producer->getName().getStringRef() + "'").str();
  if (LinearOp(base).getAddend() ||
      (bypass && LinearOp(bypass).getWeight() != LinearOp(base).getWeight()))
    return "the logits have a term that is no adapter's";
  if (!llvm::all_of(passed, [](Operation *op) { return op->hasOneUse(); }))
    return "the logits have another use";
  if (!isUsableFactor(outerScale) || !isUsableFactor(outerScale * innerScale) ||
      (softcap != 0 && !isUsableFactor(softcap)))
    return "the logits have a factor that is zero or not finite";
  return "";
}

/// The fused op adds one bias, after the gain and before the scale.
Value Head::buildBias(ImplicitLocOpBuilder &builder) {
  Value inner = base.getBias();
  if (inner && gain)
    inner = MulOp::create(builder, inner.getType(), inner, gain);
  if (!bias)
    return inner;
  Value outer = buildScaled(builder, bias, 1 / innerScale);
  return inner ? AddOp::create(builder, outer.getType(), outer, inner) : outer;
}

void Head::fuseWith(CrossEntropyOp loss, int64_t chunk) {
  ImplicitLocOpBuilder builder(FusedLoc::get(loss.getContext(), {base.getLoc(), loss.getLoc()}),
                               loss);
  auto unlessEqual = [&](double value, double neutral) {
    return value == neutral ? FloatAttr() : builder.getF64FloatAttr(value);
  };
  auto inputOf = [](LinearOp product) { return product ? Value(product.getInput()) : Value(); };
  Value wholeBias = buildBias(builder);
  Type perToken = loss.getLosses().getType();
  auto fused = LinearCrossEntropyOp::create(
      builder, perToken, perToken, /*gradients=*/TypeRange(), base.getInput(), base.getWeight(),
      loss.getLabels(), wholeBias, gain, inputOf(adapter),
      adapter ? Value(adapter.getWeight()) : Value(), inputOf(bypass), /*token_weights=*/nullptr,
      builder.getI64IntegerAttr(chunk), /*wrt=*/nullptr, base.getModuleAttr(),
      unlessEqual(outerScale * innerScale, 1), unlessEqual(softcap, 0),
      loss.getLabelSmoothingAttr(), loss.getZLossAttr(), /*first_index=*/nullptr,
      /*entries=*/nullptr);
  loss->replaceAllUsesWith(fused->getResults().take_front(loss->getNumResults()));
  loss.erase();
  for (Operation *op : passed)
    op->erase();
}

namespace {

struct FuseLinearCrossEntropyPass
    : graft::impl::FuseLinearCrossEntropyPassBase<FuseLinearCrossEntropyPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (chunk < 1)
      return emitModuleError(module) << "the chunk must be at least 1, not " << chunk.getValue();
    if (!getForward(module, getArgument()))
      return failure();
    raiseLinears(module);
    expandSummedLosses(module);
    module.walk([&](CrossEntropyOp loss) {
      Head head(loss.getLogits());
      if (std::string obstacle = head.findObstacle(); !obstacle.empty()) {
        emitWarning(loss.getLoc()) << "the loss is not fused, because " << obstacle
                                   << "; all of a micro-batch's logits will be held";
        addToStatistic(getArgument(), statistics::kLossesLeft);
        return;
      }
      remarkRewritten(getArgument(), loss.getLogits().getLoc(), "the head is part of the loss");
      head.fuseWith(loss, chunk);
      addToStatistic(getArgument(), statistics::kLossesFused);
    });
    return success();
  }
};

} // namespace
