#include "Arithmetic.h"
#include "Folding.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace graft::importing {

static constexpr double kUnbounded = std::numeric_limits<double>::infinity();

namespace {

/// Builds elementwise ops.
class Elementwise {
public:
  Elementwise(Graph &graph, Roles roles) : graph(graph), roles(roles) {}

  Element number(double value) const { return Element::of(graph.builder.getF64FloatAttr(value)); }

  /// `create` takes the result's shape, and the operands as they broadcast to it.
  template <typename Create> Element build(ArrayRef<Element> operands, Create create) {
    const auto computed =
        llvm::map_to_vector<3>(operands, [&](const Element &it) { return graph.compute(it); });
    const Labels order = chooseOrder(computed, {}, roles);
    Shape shape(order.size(), 1);
    SmallVector<Value, 3> values;
    for (const Element &operand : computed) {
      auto isAbsent = [&](Label label) { return !operand.variesAlong(label); };
      values.push_back(graph.arrange(operand, ArrayRef(order).drop_while(isAbsent)));
      std::optional<Shape> wider = broadcastShapes(shape, shapeOf(values.back()));
      if (!wider)
        refuseMixing();
      shape = *wider;
    }
    // No operand keeps the dims of size 1 in front.
    const size_t rank = ArrayRef(order).drop_while([](Label it) { return it == kNone; }).size();
    return computedIn(create(ArrayRef(shape).take_back(rank), values),
                      ArrayRef(order).take_back(rank), roles);
  }

  template <typename Op> Element binary(const Element &lhs, const Element &rhs) {
    // Folds and patterns expect a constant on the right.
    if (Op::template hasTrait<OpTrait::IsCommutative>() && lhs.getScalar() && !rhs.getScalar())
      return binary<Op>(rhs, lhs);
    return build({lhs, rhs}, [&](ArrayRef<int64_t> shape, ArrayRef<Value> values) {
      return graph.create<Op>(shape, values[0], values[1]);
    });
  }

  Element unary(Function function, const Element &input) {
    return build(input, [&](ArrayRef<int64_t> shape, ArrayRef<Value> values) {
      return graph.create<UnaryOp>(shape, function, values[0]);
    });
  }

  Element multiply(const Element &lhs, const Element &rhs) {
    // What multiplies the positions is a buffer of frequencies, though it may look like a weight.
    for (auto [counter, other] : {std::pair(&lhs, &rhs), std::pair(&rhs, &lhs)})
      if (counter->as<Counter>() && other->as<Computed>())
        graph.parameters.freeze(other->as<Computed>()->value);
    return binary<MulOp>(lhs, rhs);
  }

  Element power(const Element &base, const Element &exponent) {
    if (std::optional<double> fixed = exponent.getNumber(); fixed && std::isfinite(*fixed))
      return build(base, [&](ArrayRef<int64_t> shape, ArrayRef<Value> values) {
        return graph.create<PowOp>(shape, values[0], *fixed);
      });
    if (base.getNumber().value_or(0) <= 0)
      refuse("needs a constant exponent, or a constant base above 0");
    return unary(Function::Exp, binary<MulOp>(exponent, number(std::log(*base.getNumber()))));
  }

  Element select(const Element &condition, const Element &onPositive, const Element &otherwise) {
    return build({condition, onPositive, otherwise},
                 [&](ArrayRef<int64_t> shape, MutableArrayRef<Value> values) -> Value {
                   // A comparison's own condition serves as well as its truth value.
                   if (auto truth = values[0].getDefiningOp<SelectOp>()) {
                     const std::optional<float> yes = getScalarConstant(truth.getOnPositive());
                     if (yes && getScalarConstant(truth.getOtherwise()) == 1 - *yes &&
                         *yes * (1 - *yes) == 0) {
                       values[0] = truth.getCondition();
                       if (*yes == 0)
                         std::swap(values[1], values[2]);
                     }
                   }
                   if (values[0] == values[1] && getScalarConstant(values[2]) == 0)
                     return graph.create<UnaryOp>(shape, Function::Relu, values[0]);
                   return graph.create<SelectOp>(shape, values[0], values[1], values[2]);
                 });
  }

  Element compare(Operation *op, const Element &lhs, const Element &rhs) {
    const Outcomes outcomes = findOutcomes(op);
    Element result = Element::of(outcomes.equal);
    if (outcomes.less != outcomes.equal)
      result = select(binary<SubOp>(rhs, lhs), Element::of(outcomes.less), result);
    if (outcomes.greater != outcomes.equal)
      result = select(binary<SubOp>(lhs, rhs), Element::of(outcomes.greater), result);
    if (auto *computed = std::get_if<Computed>(&result.content))
      computed->testsMask = rhs.getNumber() == -kUnbounded && numberOf(outcomes.greater) == 0;
    return result;
  }

  Element extreme(bool isLarger, const Element &lhs, const Element &rhs) {
    if (lhs.getScalar() && !rhs.getScalar())
      return extreme(isLarger, rhs, lhs);
    const std::optional<double> bound = rhs.getNumber();
    if (bound == (isLarger ? -kUnbounded : kUnbounded))
      return lhs;
    if (isLarger && bound == 0)
      return unary(Function::Relu, lhs);
    if (!bound || !std::isfinite(*bound))
      return select(binary<SubOp>(lhs, rhs), isLarger ? lhs : rhs, isLarger ? rhs : lhs);
    return build(lhs, [&](ArrayRef<int64_t> shape, ArrayRef<Value> values) {
      FloatAttr limit = graph.builder.getF64FloatAttr(*bound);
      return graph.create<ClampOp>(shape, values[0], isLarger ? limit : nullptr,
                                   isLarger ? nullptr : limit);
    });
  }

private:
  Graph &graph;
  Roles roles;
};

} // namespace

static bool isTruthValue(Value value) { return getElementTypeOrSelf(value).isInteger(1); }

/// Precision is for the passes to choose, so these change nothing.
static bool keepsItsNumber(Operation *op) {
  if (isa<arith::ExtUIOp, arith::UIToFPOp>(op))
    return isTruthValue(op->getOperand(0));
  if (isa<arith::TruncIOp>(op))
    return getElementTypeOrSelf(op->getResult(0)).isInteger(32);
  return isa<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::IndexCastOp, arith::SIToFPOp>(
             op) &&
         !isTruthValue(op->getOperand(0));
}

static std::optional<Function> findFunction(Operation *op) {
  using enum Function;
  return llvm::TypeSwitch<Operation *, std::optional<Function>>(op)
      .Case([](arith::NegFOp) { return Neg; })
      .Case([](math::ExpOp) { return Exp; })
      .Case([](math::LogOp) { return Log; })
      .Case([](math::SqrtOp) { return Sqrt; })
      .Case([](math::RsqrtOp) { return Rsqrt; })
      .Case([](math::SinOp) { return Sin; })
      .Case([](math::CosOp) { return Cos; })
      .Case([](math::TanhOp) { return Tanh; })
      .Case([](math::ErfOp) { return Erf; })
      .Case([](math::Log1pOp) { return Log1p; })
      .Case([](math::ExpM1Op) { return Expm1; })
      .Case([](math::FloorOp) { return Floor; })
      .Default(std::nullopt);
}

static Element buildArithmetic(Elementwise ops, Operation *op, ArrayRef<Element> operands) {
  const Element &first = operands.front(), &last = operands.back();
  if (std::optional<Function> function = findFunction(op))
    return ops.unary(*function, first);
  if (isa<arith::CmpFOp, arith::CmpIOp>(op))
    return ops.compare(op, first, last);
  if (isa<arith::SelectOp>(op))
    return ops.select(first, operands[1], last);
  if (isTruthValue(op->getResult(0))) {
    if (isa<arith::AndIOp>(op))
      return ops.binary<MulOp>(first, last);
    if (isa<arith::OrIOp>(op))
      return ops.select(first, ops.number(1), last);
    if (isa<arith::XOrIOp>(op))
      return ops.select(first, ops.binary<SubOp>(ops.number(1), last), last);
  } else if (isa<arith::AddFOp, arith::AddIOp>(op)) {
    return ops.binary<AddOp>(first, last);
  } else if (isa<arith::SubFOp, arith::SubIOp>(op)) {
    return ops.binary<SubOp>(first, last);
  } else if (isa<arith::MulFOp, arith::MulIOp>(op)) {
    return ops.multiply(first, last);
  } else if (isa<arith::DivFOp>(op)) {
    return ops.binary<DivOp>(first, last);
  } else if (isa<arith::MaximumFOp, arith::MaxNumFOp, arith::MaxSIOp>(op)) {
    return ops.extreme(/*isLarger=*/true, first, last);
  } else if (isa<arith::MinimumFOp, arith::MinNumFOp, arith::MinSIOp>(op)) {
    return ops.extreme(/*isLarger=*/false, first, last);
  } else if (isa<math::PowFOp, math::FPowIOp>(op)) {
    return ops.power(first, last);
  } else if (isa<math::AbsFOp>(op)) {
    return ops.select(first, first, ops.unary(Function::Neg, first));
  } else if (isa<math::FmaOp>(op)) {
    return ops.binary<AddOp>(ops.multiply(first, operands[1]), last);
  }
  refuse("has no counterpart among Graft's ops");
}

Element applyArithmetic(Graph &graph, Operation *op, ArrayRef<Element> operands, Roles roles) {
  if (!isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
      op->getNumResults() != 1 || operands.empty())
    refuse("has no counterpart among Graft's ops");
  if (std::optional<double> condition = operands.front().getNumber();
      condition && isa<arith::SelectOp>(op))
    return operands[*condition != 0 ? 1 : 2];
  // First, since a product may widen its keys, which are along another loop than its queries.
  if (keepsItsNumber(op) && operands.front().as<Computed>())
    return operands.front();
  if (std::optional<Element> folded = foldArithmetic(graph, op, operands, roles))
    return *folded;
  if (keepsItsNumber(op))
    return operands.front().as<Counter>() ? operands.front() : graph.compute(operands.front());
  return buildArithmetic(Elementwise(graph, roles), op, operands);
}

Element multiplyElements(Graph &graph, const Element &lhs, const Element &rhs, Roles roles) {
  return Elementwise(graph, roles).multiply(lhs, rhs);
}

Element negateElement(Graph &graph, const Element &input, Roles roles) {
  return Elementwise(graph, roles).unary(Function::Neg, input);
}

} // namespace graft::importing
