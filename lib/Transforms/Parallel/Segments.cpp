#include "Segments.h"

#include "Ports.h"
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
  void sliceBeforeSending(Value shared);
  DenseMap<ParameterOp, Span> findParameterSpans() const;
  DenseMap<Operation *, Span> findBackwardSpans() const;
  LogicalResult cutBackward();
  LogicalResult carryActivations();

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
  const Blocks blocks = findBlocks(forward);
  for (Value output : blocks.listPipelineCuts())
    segments.activations.push_back({output});
  int64_t segment = 0;
  for (Operation &op : forward.front().without_terminator()) {
    if (!isMovable(&op))
      segments.ofOp[&op] = segment;
    if (segment + 1 < segments.count() &&
        segments.activations[segment].front().getDefiningOp() == &op)
      ++segment;
  }
  for (Operation &op : forward.front())
    for (Value result : op.getResults())
      if (blocks.shared.contains(result) && segments.ofOp.contains(&op))
        sliceBeforeSending(result);
}

/// If later segments take only parts of it, each part need travel only as far as its own segment.
void Segmenter::sliceBeforeSending(Value shared) {
  const int64_t home = segments.ofOp.at(shared.getDefiningOp());
  SmallVector<Operation *> slices;
  double elements = 0;
  for (Operation *user : shared.getUsers()) {
    if (segments.ofOp.lookup_or(user, home) == home)
      continue;
    if (!isa<SliceOp>(user))
      return;
    slices.push_back(user);
    elements += countElementsPerToken(user->getResult(0));
  }
  if (elements <= countElementsPerToken(shared))
    for (Operation *slice : slices)
      segments.ofOp[slice] = home;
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
  for (auto [op, segment] : segments.ofOp)
    for (Value operand : op->getOperands())
      if (auto span = values.find(operand); span != values.end())
        span->second.last = std::max(span->second.last, segment);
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

/// For the place before each op, and the end: the values that are live there.
static SmallVector<Segments::Crossing> findCrossings(ArrayRef<Operation *> ops) {
  DenseSet<Operation *> members(llvm::from_range, ops);
  SmallVector<Segments::Crossing> crossings(ops.size() + 1);
  SetVector<Value> live;
  for (size_t place = ops.size(); place-- > 0;) {
    for (Value result : ops[place]->getResults())
      live.remove(result);
    for (Value operand : ops[place]->getOperands())
      if (members.contains(operand.getDefiningOp()))
        live.insert(operand);
    crossings[place].assign(live.begin(), live.end());
  }
  return crossings;
}

static bool fitsOnePort(ArrayRef<Value> values) {
  return values.size() <= 1 || llvm::all_of(values, isPackable);
}

/// Whether they must be packed, which is to be avoided, and then their size.
static std::pair<bool, double> getPortCost(ArrayRef<Value> gradients) {
  double bits = 0;
  for (Value gradient : gradients) {
    ShardingAttr sharding = shardingOf(gradient);
    bits += countElementsPerToken(gradient) * elementTypeOf(gradient).getIntOrFloatBitWidth() /
            (splitsTokens(sharding) ? static_cast<double>(sharding.getTokenShares()) : 1);
  }
  return {gradients.size() > 1, bits};
}

/// Each cut goes where the least crosses it, between the last op that must come before it and the
/// first that must come after.
LogicalResult Segmenter::cutBackward() {
  DenseMap<Operation *, Span> spans = findBackwardSpans();
  SmallVector<Operation *> fixed;
  for (Operation &op : backward.front().without_terminator())
    if (!isMovable(&op))
      fixed.push_back(&op);
  const SmallVector<Segments::Crossing> crossings = findCrossings(fixed);

  segments.gradients.resize(segments.activations.size());
  size_t begin = 0;
  for (int64_t segment = segments.count() - 1; segment > 0; --segment) {
    size_t best = begin;
    bool isFound = false;
    for (size_t place = begin; place <= fixed.size(); ++place) {
      if (fitsOnePort(crossings[place]) &&
          (!isFound || getPortCost(crossings[place]) <= getPortCost(crossings[best]))) {
        best = place;
        isFound = true;
      }
      if (place == fixed.size() || spans[fixed[place]].last < segment)
        break;
      if (spans[fixed[place]].first >= segment)
        isFound = false;
    }
    if (!isFound)
      return emitError(segments.activations[segment - 1].front().getLoc())
             << "cannot cut the backward pass here, since no port could carry what would cross";
    segments.gradients[segment - 1] = crossings[best];
    for (; begin < best; ++begin)
      segments.ofOp[fixed[begin]] = segment;
  }
  for (; begin < fixed.size(); ++begin)
    segments.ofOp[fixed[begin]] = 0;
  return success();
}

/// Each value of the forward pass crosses the cuts up to the last segment that uses it.
LogicalResult Segmenter::carryActivations() {
  const int64_t last = segments.count() - 1;
  auto provide = [&](Value value, int64_t segment) {
    if (backward && value == backward.getArgument(0))
      return segment == last;
    const int64_t home = segments.ofOp.lookup_or(value.getDefiningOp(), segment);
    // The cuts of the backward pass have all that is live there.
    if (value.getParentBlock() != &forward.front())
      return true;
    for (int64_t cut = home; cut < segment; ++cut) {
      Segments::Crossing &crossing = segments.activations[cut];
      if (!llvm::is_contained(crossing, value))
        crossing.push_back(value);
      if (!fitsOnePort(crossing))
        return false;
    }
    return home <= segment;
  };
  for (Operation *op : ops)
    if (auto segment = segments.ofOp.find(op); segment != segments.ofOp.end())
      for (Value operand : op->getOperands())
        if (!provide(operand, segment->second))
          return op->emitOpError() << "uses a value of another block, which no port carries";

  Operation *terminator = forward.front().getTerminator();
  if (terminator->getNumOperands() != 1 ||
      segments.ofOp.lookup_or(terminator->getOperand(0).getDefiningOp(), last) != last)
    return terminator->emitOpError() << "must return only a loss that the last block computes";
  return success();
}

std::optional<Segments> Segmenter::run() {
  cutForward();
  if ((backward && failed(cutBackward())) || failed(carryActivations()))
    return std::nullopt;
  return std::move(segments);
}

std::optional<Segments> graft::findSegments(FuncOp forward, FuncOp backward) {
  return Segmenter(forward, backward).run();
}
