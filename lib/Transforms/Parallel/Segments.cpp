#include "Segments.h"

#include "Utils/Blocks.h"
#include "Utils/Costs.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

namespace {

/// The segments that can see a value, or could hold an op.
struct Span {
  int64_t first = 0;
  int64_t last = std::numeric_limits<int64_t>::max();

  void narrowTo(const Span &other) {
    first = std::max(first, other.first);
    last = std::min(last, other.last);
  }
};

class Segmenter {
public:
  Segmenter(FuncOp forward, FuncOp backward);

  std::optional<Segments> run();

private:
  bool isMovable(Operation *op) const;
  void cutForward();
  DenseMap<ParameterOp, Span> findParameterSpans() const;
  DenseMap<Operation *, Span> findBackwardSpans() const;
  LogicalResult cutBackward();
  LogicalResult verifyCrossings() const;

  SymbolTable symbols;
  FuncOp forward;
  FuncOp backward;
  /// Those of both functions, without the returns.
  SmallVector<Operation *> ops;
  DenseSet<Value> fromWeights;
  DenseSet<Value> fromInputs;
  Segments segments;
};

} // namespace

Segmenter::Segmenter(FuncOp forward, FuncOp backward)
    : symbols(forward->getParentOp()), forward(forward), backward(backward) {
  llvm::append_range(ops, llvm::make_pointer_range(forward.front().without_terminator()));
  fromInputs.insert_range(forward.getArguments());
  if (backward) {
    llvm::append_range(ops, llvm::make_pointer_range(backward.front().without_terminator()));
    // Only the last virtual stage is given the loss's scale.
    fromInputs.insert(backward.getArgument(0));
    fromWeights.insert(backward.getArgument(0));
  }
  for (Operation *op : ops) {
    if (isa<ReadOp>(op))
      fromWeights.insert_range(op->getResults());
    for (DenseSet<Value> *values : {&fromWeights, &fromInputs})
      if (llvm::any_of(op->getOperands(), [&](Value value) { return values->contains(value); }))
        values->insert_range(op->getResults());
  }
}

bool Segmenter::isMovable(Operation *op) const {
  return op->getNumResults() > 0 &&
         !(fromWeights.contains(op->getResult(0)) && fromInputs.contains(op->getResult(0)));
}

void Segmenter::cutForward() {
  segments.activations = findBlocks(forward).listPipelineCuts();
  int64_t segment = 0;
  for (Operation &op : forward.front().without_terminator()) {
    if (!isMovable(&op))
      segments.ofOp[&op] = segment;
    if (segment + 1 < segments.count() && segments.activations[segment].getDefiningOp() == &op)
      ++segment;
  }
}

/// From the first to the last segment in which the forward pass uses each parameter.
DenseMap<ParameterOp, Span> Segmenter::findParameterSpans() const {
  auto widen = [](auto &spans, auto key, Span span) {
    Span &known = spans.try_emplace(key, span).first->second;
    known = {.first = std::min(known.first, span.first), .last = std::max(known.last, span.last)};
  };
  DenseMap<Operation *, Span> users;
  DenseMap<ParameterOp, Span> parameters;
  for (Operation &op : llvm::reverse(FuncOp(forward).front().without_terminator())) {
    if (auto segment = segments.ofOp.find(&op); segment != segments.ofOp.end())
      users[&op] = {.first = segment->second, .last = segment->second};
    if (!users.contains(&op))
      continue;
    for (Value operand : op.getOperands())
      if (Operation *producer = operand.getDefiningOp())
        widen(users, producer, users.lookup(&op));
    if (auto read = dyn_cast<ReadOp>(op))
      widen(parameters, getParameterOf(read.getSlotAttr(), symbols), users.lookup(&op));
  }
  return parameters;
}

/// An op of the backward pass belongs where the saved values and the parameters that it uses are.
DenseMap<Operation *, Span> Segmenter::findBackwardSpans() const {
  DenseMap<ParameterOp, Span> parameters = findParameterSpans();
  DenseMap<Value, Span> values;
  for (auto [op, segment] : segments.ofOp)
    for (Value result : op->getResults())
      values[result] = {.first = segment, .last = segment};
  for (Value activation : segments.activations)
    ++values[activation].last;
  values[FuncOp(backward).getArgument(0)].first = segments.count() - 1;

  DenseMap<Operation *, Span> spans;
  for (Operation *op : ops) {
    Span span;
    if (auto slot = op->getAttrOfType<FlatSymbolRefAttr>("slot"))
      span = parameters.lookup(getParameterOf(slot, symbols));
    for (Value operand : op->getOperands())
      span.narrowTo(values.lookup(operand));
    spans[op] = span;
    if (isMovable(op))
      for (Value result : op->getResults())
        values[result] = span;
  }
  return spans;
}

/// For the place before each op, and the end: the one value that is live there, null if none is, or
/// nothing if several are.
static SmallVector<std::optional<Value>> findCrossings(ArrayRef<Operation *> ops) {
  DenseSet<Operation *> members(llvm::from_range, ops);
  SmallVector<std::optional<Value>> crossings(ops.size() + 1);
  crossings.back() = Value();
  llvm::SmallDenseSet<Value> live;
  for (size_t place = ops.size(); place-- > 0;) {
    for (Value result : ops[place]->getResults())
      live.erase(result);
    for (Value operand : ops[place]->getOperands())
      if (members.contains(operand.getDefiningOp()))
        live.insert(operand);
    if (live.size() <= 1)
      crossings[place] = live.empty() ? Value() : *live.begin();
  }
  return crossings;
}

static double getPortSize(Value gradient) {
  if (!gradient)
    return 0;
  ShardingAttr sharding = shardingOf(gradient);
  return countElementsPerToken(gradient) * elementTypeOf(gradient).getIntOrFloatBitWidth() /
         (splitsTokens(sharding) ? static_cast<double>(sharding.getTokenShares()) : 1);
}

/// Each cut goes where the least crosses it, between the last op that must come before it and the
/// first that must come after.
LogicalResult Segmenter::cutBackward() {
  DenseMap<Operation *, Span> spans = findBackwardSpans();
  SmallVector<Operation *> fixed;
  for (Operation &op : backward.front().without_terminator())
    if (!isMovable(&op))
      fixed.push_back(&op);
  SmallVector<std::optional<Value>> crossings = findCrossings(fixed);

  segments.gradients.resize(segments.activations.size());
  size_t begin = 0;
  for (int64_t segment = segments.count() - 1; segment > 0; --segment) {
    size_t best = begin;
    double smallest = INFINITY;
    for (size_t place = begin; place <= fixed.size(); ++place) {
      const std::optional<Value> &crossing = crossings[place];
      if (crossing && getPortSize(*crossing) <= smallest) {
        best = place;
        smallest = getPortSize(*crossing);
        segments.gradients[segment - 1] = *crossing;
      }
      if (place == fixed.size() || spans[fixed[place]].last < segment)
        break;
      if (spans[fixed[place]].first >= segment)
        smallest = INFINITY;
    }
    if (std::isinf(smallest))
      return emitError(segments.activations[segment - 1].getLoc())
             << "cannot cut the backward pass here, since more than one gradient would cross";
    for (; begin < best; ++begin)
      segments.ofOp[fixed[begin]] = segment;
  }
  for (; begin < fixed.size(); ++begin)
    segments.ofOp[fixed[begin]] = 0;
  return success();
}

LogicalResult Segmenter::verifyCrossings() const {
  int64_t last = segments.count() - 1;
  auto isVisible = [&](Value value, int64_t segment) {
    if (backward && value == FuncOp(backward).getArgument(0))
      return segment == last;
    return segments.ofOp.lookup_or(value.getDefiningOp(), segment) == segment ||
           (segment > 0 && value == segments.activations[segment - 1]) ||
           (backward && segment < last && value == segments.gradients[segment]);
  };
  for (Operation *op : ops)
    if (auto segment = segments.ofOp.find(op); segment != segments.ofOp.end())
      for (Value operand : op->getOperands())
        if (!isVisible(operand, segment->second))
          return op->emitOpError() << "uses a value of another block, which no port carries";

  Operation *terminator = FuncOp(forward).front().getTerminator();
  if (terminator->getNumOperands() != 1 || !isVisible(terminator->getOperand(0), last))
    return terminator->emitOpError() << "must return only a loss that the last block computes";
  return success();
}

std::optional<Segments> Segmenter::run() {
  cutForward();
  if ((backward && failed(cutBackward())) || failed(verifyCrossings()))
    return std::nullopt;
  return std::move(segments);
}

std::optional<Segments> graft::findSegments(FuncOp forward, FuncOp backward) {
  return Segmenter(forward, backward).run();
}
