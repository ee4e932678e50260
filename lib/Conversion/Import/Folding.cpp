#include "Folding.h"

#include "graft/Support/Layout.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace graft::importing {

/// A folded number stays in the context for good, so larger tables are left to the runtime.
static constexpr int64_t kMostFoldedElements = int64_t{1} << 20;

/// Runs the op's own folder, on a copy with scalar operands that it can neither see through nor
/// spoil. Null if that gives nothing.
static Attribute foldScalars(Operation *op, ArrayRef<Attribute> operands) {
  Block arguments;
  for (Type type : op->getOperandTypes())
    arguments.addArgument(getElementTypeOrSelf(type), op->getLoc());
  const OwningOpRef<Operation *> copy = op->cloneWithoutRegions();
  copy.get()->setOperands(arguments.getArguments());
  copy.get()->getResult(0).setType(getElementTypeOrSelf(op->getResult(0)));
  SmallVector<OpFoldResult, 1> results;
  if (failed(copy.get()->fold(operands, results)) || results.empty())
    return nullptr;
  if (auto operand = dyn_cast<Value>(results.front()))
    return operands[cast<BlockArgument>(operand).getArgNumber()];
  auto result = cast<Attribute>(results.front());
  return isa<IntegerAttr, FloatAttr>(result) ? result : nullptr;
}

Outcomes findOutcomes(Operation *comparison) {
  Builder builder(comparison->getContext());
  Type type = getElementTypeOrSelf(comparison->getOperand(0));
  Attribute zero = builder.getZeroAttr(type), one = builder.getOneAttr(type);
  return {foldScalars(comparison, {zero, one}), foldScalars(comparison, {zero, zero}),
          foldScalars(comparison, {one, zero})};
}

static std::optional<Element> foldKnown(Operation *op, ArrayRef<Element> operands) {
  Labels labels;
  Known result;
  for (const Element &operand : operands) {
    for (auto [label, size] : llvm::zip_equal(operand.labels, operand.as<Known>()->shape)) {
      if (llvm::is_contained(labels, label))
        continue;
      labels.push_back(label);
      result.shape.push_back(size);
      if (computeProduct(result.shape) > kMostFoldedElements)
        return std::nullopt;
    }
  }
  const SmallVector<int64_t> strides = computeStrides(result.shape);
  for (int64_t flat = 0; flat < countStaticElements(result.shape); ++flat) {
    const SmallVector<int64_t> indices = delinearize(flat, strides);
    auto pick = [&](const Element &operand) {
      int64_t place = 0;
      for (auto [label, size] : llvm::zip_equal(operand.labels, operand.as<Known>()->shape))
        place = place * size + indices[llvm::find(labels, label) - labels.begin()];
      return operand.as<Known>()->values[place];
    };
    if (!result.values.emplace_back(foldScalars(op, llvm::map_to_vector(operands, pick))))
      return std::nullopt;
  }
  return Element::of(std::move(result), labels);
}

static std::optional<Element> foldSteps(Operation *op, ArrayRef<Element> operands, Roles roles) {
  Steps result;
  for (const Element &operand : operands)
    if (const auto *steps = operand.as<Steps>())
      llvm::append_range(result.starts, steps->starts);
  llvm::sort(result.starts);
  result.starts.erase(llvm::unique(result.starts), result.starts.end());

  SmallVector<int64_t> distances = {result.starts.front() - 1};
  llvm::append_range(distances, result.starts);
  for (int64_t distance : distances) {
    auto pick = [&](const Element &operand) {
      const auto *steps = operand.as<Steps>();
      return steps
                 ? steps->values[llvm::upper_bound(steps->starts, distance) - steps->starts.begin()]
                 : operand.getScalar();
    };
    if (!result.values.emplace_back(foldScalars(op, llvm::map_to_vector(operands, pick))))
      return std::nullopt;
  }
  return Element::of(result, roles);
}

/// Up to this, neither a product of two nor a counter's range can overflow.
static bool isSmall(double number) { return std::abs(number) <= (1 << 24); }

static std::optional<Counter> asCounter(const Element &element) {
  if (const auto *counter = element.as<Counter>())
    return *counter;
  const std::optional<double> number = element.getNumber();
  if (!number || std::trunc(*number) != *number || !isSmall(*number))
    return std::nullopt;
  return Counter{.offset = static_cast<int64_t>(*number)};
}

static Counter addMultiple(const Counter &lhs, int64_t factor, const Counter &rhs) {
  return {lhs.query + factor * rhs.query, lhs.key + factor * rhs.key, lhs.id + factor * rhs.id,
          lhs.offset + factor * rhs.offset};
}

/// The least and the greatest value. The runtime refuses longer sequences and larger ids, so this
/// decides the checks of bounds that front ends put around each lookup.
static std::pair<int64_t, int64_t> findRange(const Graph &graph, const Counter &counter) {
  const int64_t positions = graph.maxPositions.value_or(kMaxTokenCapacity);
  int64_t least = counter.offset, greatest = counter.offset;
  for (int64_t span : {counter.query * (positions - 1), counter.key * (positions - 1),
                       counter.id * (graph.vocabulary - 1)})
    (span < 0 ? least : greatest) += span;
  return {least, greatest};
}

static std::optional<Element> foldComparison(const Graph &graph, Operation *op,
                                             const Counter &difference, Roles roles) {
  const auto [less, equal, greater] = findOutcomes(op);
  const auto [least, greatest] = findRange(graph, difference);
  if (least > 0 || (least == 0 && equal == greater))
    return Element::of(greater);
  if (greatest < 0 || (greatest == 0 && equal == less))
    return Element::of(less);
  if (difference.id != 0 || difference.query != -difference.key || std::abs(difference.query) != 1)
    return std::nullopt;
  const int64_t tie = -difference.offset * difference.query;
  if (difference.query == 1)
    return Element::of(Steps{{tie, tie + 1}, {less, equal, greater}}, roles);
  return Element::of(Steps{{tie, tie + 1}, {greater, equal, less}}, roles);
}

static std::optional<Element> foldCounters(const Graph &graph, Operation *op,
                                           ArrayRef<Element> operands, Roles roles) {
  const std::optional<Counter> lhs = asCounter(operands[0]), rhs = asCounter(operands[1]);
  if (!lhs || !rhs)
    return std::nullopt;
  const Counter difference = addMultiple(*lhs, -1, *rhs);
  if (auto comparison = dyn_cast<arith::CmpIOp>(op);
      comparison && comparison.getPredicate() >= arith::CmpIPredicate::ult &&
      std::min(findRange(graph, *lhs).first, findRange(graph, *rhs).first) < 0)
    refuse("compares numbers that may be negative as unsigned ones");
  if (isa<arith::CmpIOp, arith::CmpFOp>(op))
    return foldComparison(graph, op, difference, roles);
  if (isa<arith::MaxSIOp, arith::MinSIOp>(op)) {
    const auto [least, greatest] = findRange(graph, difference);
    if (least < 0 && greatest > 0)
      return std::nullopt;
    return operands[(least >= 0) == isa<arith::MaxSIOp>(op) ? 0 : 1];
  }

  Counter result;
  if (isa<arith::AddIOp, arith::AddFOp>(op))
    result = addMultiple(*lhs, 1, *rhs);
  else if (isa<arith::SubIOp, arith::SubFOp>(op))
    result = difference;
  else if (isa<arith::MulIOp, arith::MulFOp>(op) && operands[0].getScalar())
    result = addMultiple({}, lhs->offset, *rhs);
  else if (isa<arith::MulIOp, arith::MulFOp>(op) && operands[1].getScalar())
    result = addMultiple({}, rhs->offset, *lhs);
  else
    return std::nullopt;
  for (int64_t part : {result.query, result.key, result.id, result.offset})
    if (!isSmall(static_cast<double>(part)))
      return std::nullopt;
  return Element::of(result, roles);
}

std::optional<Element> foldArithmetic(const Graph &graph, Operation *op, ArrayRef<Element> operands,
                                      Roles roles) {
  if (llvm::all_of(operands, [](const Element &it) { return it.as<Known>(); }))
    return foldKnown(op, operands);
  // What has its tokens along the keys' loop is no function of the query.
  for (const Element &operand : operands)
    if (Label own = operand.getRoles().query; own != kNone && own != roles.query)
      refuseMixing();
  if (llvm::all_of(operands, [](const Element &it) { return it.getScalar() || it.as<Steps>(); }))
    return foldSteps(op, operands, roles);
  return operands.size() == 2 ? foldCounters(graph, op, operands, roles) : std::nullopt;
}

} // namespace graft::importing
