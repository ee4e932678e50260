#include "MeshGradients.h"

#include "Parallel/Buckets.h"
#include "Parallel/HeldParts.h"
#include "Parallel/SplitExperts.h"
#include "Utils/StepModule.h"

#include <map>

using namespace mlir;
using namespace graft;

namespace {

/// A gradient, or only the indices of it that several tensor-parallel ranks hold.
struct Term {
  StateOp gradient;
  /// Null for all of it.
  ShardingAttr overlapping = nullptr;
};

/// The ranks that hold copies of a term.
struct Replicas {
  Axis axis = Axis::None;
  /// Empty unless the axis includes `pp`.
  std::vector<int64_t> stages = {};

  auto operator<=>(const Replicas &) const = default;
};

class ReduceBuilder {
public:
  ReduceBuilder(ImplicitLocOpBuilder &builder, int64_t tensorIndex, int64_t bucketBytes)
      : builder(builder), tensorIndex(tensorIndex), bucketBytes(bucketBytes) {}

  void scatter(const SmallVector<std::pair<StateOp, StateOp>> &partialsAndGradients, Axis axis);
  /// Sets a term's indices aside, so that a sum of its whole gradient leaves them as they are now.
  void setAside(Term term) { asideByGradient[term.gradient] = read(term); }
  void sum(const SmallVector<Term> &terms, const Replicas &replicas);

private:
  Value read(Term term);
  void write(Term term, Value sum);

  ImplicitLocOpBuilder &builder;
  int64_t tensorIndex;
  int64_t bucketBytes;
  DenseMap<StateOp, Value> asideByGradient;
};

} // namespace

/// The same on all ranks that take part, so that they form the same buckets.
static Type getTermType(Term term) {
  auto type = cast<RankedTensorType>(term.gradient.getType());
  if (!term.overlapping)
    return type;
  Shape shape(type.getShape());
  shape[term.overlapping.getDim()] = findShared(getParts(term.overlapping)).size();
  return type.clone(shape);
}

Value ReduceBuilder::read(Term term) {
  if (Value aside = asideByGradient.lookup(term.gradient); aside && term.overlapping)
    return aside;
  Value gradient = buildRead(builder, term.gradient);
  if (!term.overlapping)
    return gradient;
  ArrayRef<IndexSet> parts = getParts(term.overlapping);
  const IndexSet &own = parts[tensorIndex];
  return assemble(builder, term.overlapping.getDim(), findShared(parts),
                  HeldPart{.value = gradient, .held = own, .offered = own});
}

void ReduceBuilder::write(Term term, Value sum) {
  if (term.overlapping) {
    ArrayRef<IndexSet> parts = getParts(term.overlapping);
    const IndexSet &own = parts[tensorIndex];
    IndexSet shared = findShared(parts);
    if ((own & shared).empty())
      return;
    sum = assemble(
        builder, term.overlapping.getDim(), own,
        {{.value = buildRead(builder, term.gradient), .held = own, .offered = own - shared},
         {.value = sum, .held = shared, .offered = shared}});
  }
  WriteOp::create(builder, sum, term.gradient.getSymName());
}

void ReduceBuilder::sum(const SmallVector<Term> &terms, const Replicas &replicas) {
  DenseI64ArrayAttr stages =
      replicas.stages.empty() ? nullptr : builder.getDenseI64ArrayAttr(replicas.stages);
  for (const SmallVector<Term> &bucket : formBuckets(terms, bucketBytes, getTermType)) {
    SmallVector<Value> values = llvm::map_to_vector(bucket, [&](Term term) { return read(term); });
    ResultRange sums = buildCollective(builder, Collective::AllReduce, replicas.axis, values,
                                       ValueRange(values).getTypes(), stages);
    for (auto [term, total] : llvm::zip(bucket, sums))
      write(term, total);
  }
}

void ReduceBuilder::scatter(const SmallVector<std::pair<StateOp, StateOp>> &partialsAndGradients,
                            Axis axis) {
  auto getType = [](std::pair<StateOp, StateOp> states) { return states.first.getType(); };
  for (auto &bucket : formBuckets(partialsAndGradients, bucketBytes, getType)) {
    SmallVector<Value> values;
    SmallVector<Type> types;
    for (auto [partial, gradient] : bucket) {
      values.push_back(buildRead(builder, partial));
      types.push_back(gradient.getType());
    }
    ResultRange shards = buildCollective(builder, Collective::ReduceScatter, axis, values, types);
    for (auto [states, shard] : llvm::zip(bucket, shards)) {
      WriteOp::create(builder, shard, states.second.getSymName());
      ClearOp::create(builder, states.first.getSymName());
    }
  }
}

/// Whether a tensor-parallel rank has indices that no other has.
static bool holdsIndicesAlone(ShardingAttr split, int64_t tensorIndex) {
  return split && !(getParts(split)[tensorIndex] - findShared(getParts(split))).empty();
}

/// The ranks along `cp` and `dp` that hold the same elements of a parameter.
static Axis findCopyAxis(ParameterOp parameter, const Mesh &mesh) {
  Axis axis = parameter.getExpertsSplit() ? Axis::Batch - Axis::Expert : Axis::Batch;
  if (parameter.getGathered())
    axis = Axis::DataReplica;
  return mesh[axis] > 1 ? mesh.simplify(axis) : Axis::None;
}

/// Those along `cp`, `dp` and `pp`, which have all of this rank's part of the parameter.
static Replicas findReplicas(ParameterOp parameter, const Mesh &mesh) {
  Replicas replicas{.axis = findCopyAxis(parameter, mesh)};
  if (std::optional<ArrayRef<int64_t>> stages = parameter.getStages())
    replicas = {.axis = replicas.axis | Axis::Pipeline, .stages = stages->vec()};
  return replicas;
}

// Each element is summed once, by all ranks that hold it. Summing one axis after another would
// leave the last sum to several groups, and a library may order each group's sum differently.
LogicalResult graft::addReduce(SymbolTable &symbols, ArrayRef<StateOp> gradients,
                               int64_t bucketBytes) {
  auto module = cast<ModuleOp>(symbols.getOp());
  Mesh mesh = getMesh(module);
  int64_t tensorIndex = getPosition(module)[Axis::Tensor];
  DenseMap<ParameterOp, StateOp> partials;
  for (StateOp state : module.getOps<StateOp>())
    if (state.getRole() == Role::PartialGradient)
      partials[getParameterOf(state, symbols)] = state;

  std::map<Axis, SmallVector<std::pair<StateOp, StateOp>>> toScatter;
  SmallVector<Term> toSetAside;
  // Sorted, so that all ranks take the groups in one order, and sum a whole gradient before the
  // indices that more ranks hold.
  std::map<Replicas, SmallVector<Term>> toSum;
  for (StateOp gradient : gradients) {
    ParameterOp parameter = getParameterOf(gradient, symbols);
    if (StateOp partial = partials.lookup(parameter))
      toScatter[getShardAxis(parameter, mesh)].emplace_back(partial, gradient);
    Replicas replicas = findReplicas(parameter, mesh);
    ShardingAttr split = shardingOf(parameter.getWholeType());
    bool isShared =
        mesh[Axis::Tensor] > 1 && isPartial(getShardingOfTerms(module.getContext(), split));
    if (isShared)
      toSum[{.axis = replicas.axis | Axis::Tensor, .stages = replicas.stages}].push_back(
          {gradient, split});
    if (replicas.axis == Axis::None || (isShared && !holdsIndicesAlone(split, tensorIndex)))
      continue;
    toSum[replicas].push_back({gradient});
    if (isShared)
      toSetAside.push_back({gradient, split});
  }
  if (toScatter.empty() && toSum.empty())
    return success();

  func::FuncOp reduce = addFunction(symbols, kReduce, {}, {});
  if (!reduce)
    return failure();
  auto builder = ImplicitLocOpBuilder::atBlockEnd(reduce.getLoc(), &reduce.front());
  ReduceBuilder reductions(builder, tensorIndex, bucketBytes);
  // Scattering first leaves less for the other axes to sum.
  for (auto &[axis, states] : toScatter)
    reductions.scatter(states, axis);
  for (Term term : toSetAside)
    reductions.setAside(term);
  for (auto &[replicas, terms] : toSum)
    reductions.sum(terms, replicas);
  func::ReturnOp::create(builder);
  return success();
}

/// What no earlier stage or tensor-parallel rank has too. Null if that is nothing.
static Value readOwnedPart(ImplicitLocOpBuilder &builder, StateOp gradient, ParameterOp parameter) {
  MeshPosition position = getPosition(gradient->getParentOfType<ModuleOp>());
  ArrayRef<int64_t> stages = parameter.getStages().value_or(ArrayRef<int64_t>());
  if (!stages.empty() && stages.front() != position[Axis::Pipeline])
    return nullptr;
  ShardingAttr split = shardingOf(parameter.getWholeType());
  if (!split)
    return position[Axis::Tensor] == 0 ? buildRead(builder, gradient) : nullptr;

  ArrayRef<IndexSet> parts = getParts(split);
  const IndexSet &held = parts[position[Axis::Tensor]];
  IndexSet owned = findOwned(parts, position[Axis::Tensor]);
  if (owned.empty())
    return nullptr;
  Value value = buildRead(builder, gradient);
  if (owned == held)
    return value;
  return assemble(builder, split.getDim(), owned,
                  HeldPart{.value = value, .held = held, .offered = owned});
}

Value graft::buildGradientNorm(ImplicitLocOpBuilder &builder, const SymbolTable &symbols,
                               ArrayRef<StateOp> gradients) {
  Mesh mesh = getMesh(symbols.getOp());
  std::map<int64_t, SmallVector<Value>> byCopies;
  for (StateOp gradient : gradients) {
    ParameterOp parameter = getParameterOf(gradient, symbols);
    if (Value owned = readOwnedPart(builder, gradient, parameter))
      byCopies[mesh[findCopyAxis(parameter, mesh)]].push_back(owned);
  }

  Type scalar = RankedTensorType::get({}, builder.getF32Type());
  if (mesh.ranks() == 1)
    return GlobalNormOp::create(builder, scalar, byCopies[1]);

  Value squares;
  // Data-parallel ranks run one program, so each counts a share of what several of them have.
  for (auto &[copies, values] : byCopies) {
    const double share = 1 / static_cast<double>(copies);
    Value norm = GlobalNormOp::create(builder, scalar, values);
    Value term = buildScaled(builder, MulOp::create(builder, scalar, norm, norm), share);
    squares = squares ? AddOp::create(builder, scalar, squares, term) : term;
  }
  if (!squares)
    squares = buildScalar(builder, 0);
  Value total = buildCollective(builder, Collective::AllReduce, Axis::All, squares, scalar).front();
  return UnaryOp::create(builder, scalar, Function::Sqrt, total);
}
