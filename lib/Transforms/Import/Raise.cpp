#include "Raise.h"
#include "AnnotationKeeper.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

#include "graft/Dialect/Functions.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

namespace graft {
#define GEN_PASS_DEF_RAISEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

static bool isPower(Value value, Value base, int exponent) {
  if (auto power = value.getDefiningOp<PowOp>())
    return power.getInput() == base && power.getExponent() == exponent;
  auto product = value.getDefiningOp<MulOp>();
  return exponent == 2 && product && product.getLhs() == base && product.getRhs() == base;
}

/// The tensor in `tensor Op scalar`. The tolerance covers constants written with fewer digits.
template <typename Op> static Value matchWith(Value value, double scalar) {
  std::optional<WithScalar> operands = matchWithScalar<Op>(value);
  return operands && std::abs(operands->scalar - scalar) <= 1e-7 * scalar ? operands->tensor
                                                                          : nullptr;
}

/// The epsilon in `root(mean(input²) + epsilon)` over the last dim. `root` is `sqrt` or `rsqrt`.
static std::optional<float> matchRms(Value value, Value input, Function root) {
  Value radicand = matchUnary(value, root);
  double exponent = root == Function::Sqrt ? 0.5 : -0.5;
  if (auto power = value.getDefiningOp<PowOp>(); power && power.getExponent() == exponent)
    radicand = power.getInput();
  std::optional<WithScalar> sum = radicand ? matchWithScalar<AddOp>(radicand) : std::nullopt;
  if (!sum || sum->scalar < 0)
    return std::nullopt;
  auto mean = sum->tensor.getDefiningOp<MeanOp>();
  if (!mean || !isPower(mean.getInput(), input, 2))
    return std::nullopt;

  Shape reduced(shapeOf(input));
  if (!hasTokenDim(input.getType()) || reduced.size() < 2)
    return std::nullopt;
  reduced.back() = 1;
  return shapeOf(mean) == ArrayRef(reduced) ? std::optional(sum->scalar) : std::nullopt;
}

static LogicalResult raiseRmsNorm(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value input, Value factor) {
    std::optional<float> epsilon = matchRms(factor, input, Function::Rsqrt);
    if (epsilon)
      rewriter.replaceOpWithNewOp<RmsNormOp>(product, product.getType(), input, /*weight=*/nullptr,
                                             *epsilon);
    return epsilon.has_value();
  }));
}

static LogicalResult raiseDividingRmsNorm(DivOp quotient, PatternRewriter &rewriter) {
  std::optional<float> epsilon = matchRms(quotient.getRhs(), quotient.getLhs(), Function::Sqrt);
  if (epsilon)
    rewriter.replaceOpWithNewOp<RmsNormOp>(quotient, quotient.getType(), quotient.getLhs(),
                                           /*weight=*/nullptr, *epsilon);
  return success(epsilon.has_value());
}

static LogicalResult raiseNormWeight(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value normalized, Value weight) {
    auto norm = normalized.getDefiningOp<RmsNormOp>();
    if (!norm || norm.getWeight() || !norm->hasOneUse() || !isFeatureVector(weight, norm))
      return false;
    rewriter.replaceOpWithNewOp<RmsNormOp>(product, product.getType(), norm.getInput(), weight,
                                           norm.getEpsilon());
    return true;
  }));
}

static LogicalResult raiseSilu(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value input, Value factor) {
    if (matchUnary(factor, Function::Sigmoid) != input)
      return false;
    rewriter.replaceOpWithNewOp<UnaryOp>(product, product.getType(), Function::Silu, input);
    return true;
  }));
}

/// Whether `value` is `1 + tanh(sqrt(2 / pi) * (input + 0.044715 * input³))`.
static bool isGeluTanhFactor(Value value, Value input) {
  Value tanh = matchWith<AddOp>(value, 1);
  Value argument = tanh ? matchUnary(tanh, Function::Tanh) : nullptr;
  Value cubic = argument ? matchWith<MulOp>(argument, std::sqrt(2 / std::numbers::pi)) : nullptr;
  auto sum = cubic ? cubic.getDefiningOp<AddOp>() : nullptr;
  return sum && matchEitherOrder(sum, [&](Value linearTerm, Value cubicTerm) {
           Value cube = matchWith<MulOp>(cubicTerm, 0.044715);
           return linearTerm == input && cube && isPower(cube, input, 3);
         });
}

static LogicalResult raiseGeluTanh(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value half, Value factor) {
    Value input = matchWith<MulOp>(half, 0.5);
    if (!input || !isGeluTanhFactor(factor, input))
      return false;
    rewriter.replaceOpWithNewOp<UnaryOp>(product, product.getType(), Function::GeluTanh, input);
    return true;
  }));
}

static LogicalResult raiseGated(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value activated, Value up) {
    auto activation = activated.getDefiningOp<UnaryOp>();
    if (!activation || !activation->hasOneUse() || !hasTokenDim(up.getType()) ||
        shapeOf(activated) != shapeOf(up) || activation.getInput() == up)
      return false;
    if (!isActivation(activation.getFunction()))
      return false;
    rewriter.replaceOpWithNewOp<GatedOp>(product, product.getType(), activation.getFunction(),
                                         activation.getInput(), up);
    return true;
  }));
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
  if (!keys || !values || keys.getType() != values.getType() || attention.getGroup() ||
      elementTypeOf(keys) != elementTypeOf(attention.getKey()))
    return failure();
  ArrayRef<int64_t> shape = shapeOf(keys);
  Type type = tensorTypeOf(keys).clone({shape[0], shape[1], shape[3]});
  keys = ReshapeOp::create(rewriter, attention.getLoc(), type, keys);
  values = ReshapeOp::create(rewriter, attention.getLoc(), type, values);
  rewriter.modifyOpInPlace(attention, [&] {
    attention.getKeyMutable().assign(keys);
    attention.getValueMutable().assign(values);
  });
  return success();
}

/// Later a norm may read a gathered copy of its parameters, and no longer tell which they are.
static void exemptLayerNormsFromDecay(ModuleOp module) {
  const SymbolTable symbols(module);
  module.walk([&](LayerNormOp norm) {
    for (Value vector : norm->getOperands().drop_front())
      if (ParameterOp parameter = getReadParameter(vector, symbols))
        parameter.setNoDecay(true);
  });
}

namespace {

/// Some layers are raised in several steps, so only those that last are reported.
struct RaiseListener : AnnotationKeeper {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (isa<GatedOp, RmsNormOp, RopeOp, UnaryOp>(op))
      raised.insert(op);
  }

  void notifyOperationErased(Operation *op) override {
    raised.erase(op);
    AnnotationKeeper::notifyOperationErased(op);
  }

  DenseSet<Operation *> raised;
};

struct RaisePass : graft::impl::RaisePassBase<RaisePass> {
  LogicalResult run(ModuleOp module) override {
    raiseLinears(module);
    exemptLayerNormsFromDecay(module);

    RewritePatternSet patterns(&getContext());
    patterns.add(raiseRmsNorm);
    patterns.add(raiseDividingRmsNorm);
    patterns.add(raiseNormWeight);
    patterns.add(raiseSilu);
    patterns.add(raiseGeluTanh);
    patterns.add(raiseGated);
    patterns.add(raiseGroupedQueries);
    addRopePatterns(patterns);
    RaiseListener listener;
    GreedyRewriteConfig config;
    config.setUseTopDownTraversal().setListener(&listener);
    if (failed(applyPatternsGreedily(module, std::move(patterns), config)))
      return failure();
    module.walk([&](Operation *op) {
      if (listener.raised.contains(op))
        remarkRewritten(getArgument(), op->getLoc(),
                        "primitives became " + op->getName().getStringRef());
    });
    return success();
  }
};

} // namespace
