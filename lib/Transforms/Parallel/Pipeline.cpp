#include "Autodiff/SavedValues.h"
#include "Fusion/JoinPads.h"
#include "Ports.h"
#include "Segments.h"
#include "Utils/Costs.h"

namespace graft {
#define GEN_PASS_DEF_PIPELINEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// Groups consecutive segments into virtual stages, with the least sum of squared costs among the
/// ways in which the dearest virtual stage is cheapest. Returns the segments of each.
static SmallVector<Interval> balance(ArrayRef<double> costs, int64_t virtualStages) {
  struct Grouping {
    double dearest = INFINITY;
    double squares = INFINITY;
    SmallVector<Interval> virtualStages = {};
  };
  auto search = [&](double limit, auto key) {
    // The best grouping of each prefix, into as many virtual stages as there have been rounds.
    SmallVector<Grouping, 0> best(costs.size() + 1);
    best[0] = {.dearest = 0, .squares = 0};
    for (int64_t round = 0; round < virtualStages; ++round) {
      SmallVector<Grouping, 0> next(best.size());
      for (int64_t end = 1; end < std::ssize(best); ++end) {
        double cost = 0;
        for (int64_t begin = end - 1; begin >= 0 && (cost += costs[begin]) <= limit; --begin) {
          Grouping grouping = {.dearest = std::max(best[begin].dearest, cost),
                               .squares = best[begin].squares + cost * cost};
          if (grouping.*key >= next[end].*key)
            continue;
          grouping.virtualStages = best[begin].virtualStages;
          grouping.virtualStages.push_back({.begin = begin, .end = end});
          next[end] = std::move(grouping);
        }
      }
      best = std::move(next);
    }
    return best.back();
  };
  return search(search(INFINITY, &Grouping::dearest).dearest, &Grouping::squares).virtualStages;
}

static SmallVector<double> sumCosts(const Segments &segments) {
  SmallVector<double> costs(segments.count());
  // They are whole numbers, so the order of this sum cannot change it.
  for (auto [op, segment] : segments.ofOp)
    costs[segment] += countFlopsPerToken(op);
  return costs;
}

namespace {

/// Copies some segments of a forward pass, and of its backward pass, into a stage.
class VirtualStageBuilder {
public:
  VirtualStageBuilder(const Segments &segments, Interval virtualStage, ModuleOp stage,
                      int64_t chunk, int64_t tensorRanks)
      : segments(segments), virtualStage(virtualStage), stage(stage), chunk(chunk),
        tensorRanks(tensorRanks) {}

  void build(FuncOp forward, FuncOp backward);

private:
  void findOps(Value result);
  FuncOp copy(FuncOp function, ValueRange arguments, Ports &ports, ArrayRef<Value> received,
              ArrayRef<Value> sent);

  const Segments &segments;
  Interval virtualStage;
  ModuleOp stage;
  int64_t chunk, tensorRanks;
  SetVector<Operation *> ops;
  IRMapping copies;
};

} // namespace

/// Those of the segments, and the movable ones that they or `result` need.
void VirtualStageBuilder::findOps(Value result) {
  auto require = [&](Value value) {
    if (Operation *producer = value.getDefiningOp(); producer && !segments.ofOp.contains(producer))
      ops.insert(producer);
  };
  for (auto [op, segment] : segments.ofOp)
    if (virtualStage.begin <= segment && segment < virtualStage.end)
      ops.insert(op);
  require(result);
  // The list grows as it is walked.
  size_t next = 0;
  while (next < ops.size())
    llvm::for_each(ops[next++]->getOperands(), require);
}

FuncOp VirtualStageBuilder::copy(FuncOp function, ValueRange arguments, Ports &ports,
                                 ArrayRef<Value> received, ArrayRef<Value> sent) {
  auto builder = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), stage.getBody());
  auto part = FuncOp::create(builder, getVirtualStageName(function.getName(), chunk),
                             builder.getFunctionType({}, {}));
  Block *body = part.addEntryBlock();
  for (Value argument : arguments)
    copies.map(argument, body->addArgument(argument.getType(), argument.getLoc()));

  builder.setInsertionPointToEnd(body);
  ports.receive(builder, received);
  for (Operation &op : function.front())
    if (ops.contains(&op))
      builder.clone(op, copies);
  Value result = ports.send(builder, sent);
  auto terminator = func::ReturnOp::create(builder, function.getLoc());
  if (result)
    terminator.getOperandsMutable().assign(result);
  part.setType(builder.getFunctionType(body->getArgumentTypes(), terminator.getOperandTypes()));
  return part;
}

void VirtualStageBuilder::build(FuncOp forward, FuncOp backward) {
  bool isFirst = virtualStage.begin == 0;
  bool isLast = virtualStage.end == segments.count();
  using Crossing = Segments::Crossing;
  const Crossing inputs = isFirst ? Crossing() : segments.activations[virtualStage.begin - 1];
  const Crossing outputs = isLast ? Crossing{forward.front().getTerminator()->getOperand(0)}
                                  : segments.activations[virtualStage.end - 1];
  findOps(outputs.front());
  Ports forwardPorts(copies, tensorRanks);
  FuncOp forwardPart = copy(forward, forward.getArguments(), forwardPorts, inputs, outputs);
  if (backward) {
    const Crossing outputGradients =
        isLast ? Crossing{backward.getArgument(0)} : segments.gradients[virtualStage.end - 1];
    const Crossing inputGradients =
        isFirst ? Crossing() : segments.gradients[virtualStage.begin - 1];
    Ports backwardPorts(copies, tensorRanks);
    FuncOp backwardPart = copy(backward, {}, backwardPorts, outputGradients, inputGradients);
    backwardPorts.eraseUnusedCopies();
    linkSavedValues(forwardPart, backwardPart);
  }
  forwardPorts.eraseUnusedCopies();
}

/// Gives a stage the part of `prepare` that writes the states which it reads.
static void copyPrepare(FuncOp prepare, ModuleOp stage) {
  DenseSet<Attribute> readSlots;
  stage.walk([&](ReadOp read) { readSlots.insert(read.getSlotAttr()); });
  FuncOp part = prepare.clone();
  stage.push_back(part);
  auto ops = llvm::to_vector(llvm::make_pointer_range(part.front().without_terminator()));
  for (Operation *op : llvm::reverse(ops)) {
    auto write = dyn_cast<WriteOp>(op);
    if (write ? !readSlots.contains(write.getSlotAttr()) : isOpTriviallyDead(op))
      op->erase();
  }
}

/// Gives each stage the parameters that it uses, with their states. The first takes unused ones.
static void copySlots(ModuleOp module, ArrayRef<ModuleOp> stages) {
  SymbolTable symbols(module);
  DenseMap<ParameterOp, SetVector<int64_t>> holders;
  for (auto [index, stage] : llvm::enumerate(stages))
    stage->walk([&, index = index](Operation *op) {
      if (auto slot = op->getAttrOfType<FlatSymbolRefAttr>("slot"))
        holders[getParameterOf(slot, symbols)].insert(static_cast<int64_t>(index));
    });

  SmallVector<OpBuilder> builders = llvm::map_to_vector(
      stages, [](ModuleOp stage) { return OpBuilder::atBlockBegin(stage.getBody()); });
  for (auto slot : module.getOps<SlotOpInterface>()) {
    ParameterOp parameter = getParameterOf(slot, symbols);
    SetVector<int64_t> &indices = holders[parameter];
    if (indices.empty())
      indices.insert(0);
    if (indices.size() > 1)
      parameter.setStages(indices.getArrayRef());
    for (int64_t index : indices)
      builders[index].clone(*slot);
  }
}

namespace {

struct PipelinePass : graft::impl::PipelinePassBase<PipelinePass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    Mesh mesh = getMesh(module).with(Axis::Pipeline, pp);
    mesh.chunks = chunks;
    std::optional<StepFunctions> step = getWholeStep(module, getArgument());
    if (!step || failed(setMesh(module, mesh)))
      return failure();
    if (pp == 1)
      return success();

    // The gradient of each part of a shared value then travels without the zeros around it.
    module.walk(joinAdjacentPads);
    if (step->backward)
      unlinkSavedValues(step->forward, step->backward);
    SmallVector<ModuleOp> stages;
    LogicalResult result = buildStages(module, *step, stages);
    if (step->backward)
      linkSavedValues(step->forward, step->backward);
    if (failed(result))
      return failure();
    if (step->prepare)
      for (ModuleOp stage : stages)
        copyPrepare(step->prepare, stage);
    copySlots(module, stages);
    replaceBody(module, stages);
    return success();
  }

  LogicalResult buildStages(ModuleOp module, const StepFunctions &step,
                            SmallVectorImpl<ModuleOp> &stages) {
    SmallVector<std::tuple<FuncOp, FuncOp, Segments>, 2> passes;
    for (auto [forward, backward] :
         {std::pair(step.forward, step.backward), std::pair(step.evaluate, FuncOp())}) {
      if (!forward)
        continue;
      std::optional<Segments> segments = findSegments(forward, backward);
      if (!segments)
        return failure();
      passes.emplace_back(forward, backward, std::move(*segments));
    }

    SmallVector<double> costs = sumCosts(std::get<Segments>(passes.front()));
    if (std::get<Segments>(passes.back()).count() != std::ssize(costs))
      return emitModuleError(module) << "@evaluate must have the blocks of @forward";
    if (pp * chunks > std::ssize(costs))
      return emitModuleError(module)
             << "pp * pp-chunks can be at most " << costs.size()
             << ": each virtual stage needs one of the model's blocks, or its head";

    for (int64_t index = 0; index < pp; ++index) {
      stages.push_back(ModuleOp::create(module.getLoc(), "stage" + std::to_string(index)));
      setIndexAlong(Axis::Pipeline, stages.back(), index);
    }
    SmallVector<Interval> virtualStages = balance(costs, pp * chunks);
    for (int64_t index = 0; index < pp * chunks; ++index)
      for (auto &[forward, backward, segments] : passes)
        VirtualStageBuilder(segments, virtualStages[index], stages[index % pp], index / pp,
                            getMesh(module)[Axis::Tensor])
            .build(forward, backward);
    return success();
  }
};

} // namespace
