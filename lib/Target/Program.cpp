#include "graft/Target/Program.h"

#include "Attributes.h"
#include "Declarations.h"
#include "Signatures.h"

#include "graft/Dialect/ForeignOps.h"
#include "graft/Dialect/MemoryPlan.h"
#include "graft/Dialect/ParallelRanks.h"
#include "graft/Dialect/Ranks.h"
#include "graft/Dialect/Sharding.h"

#include "mlir/Tools/mlir-translate/Translation.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

static constexpr int64_t kProgramVersion = 3;
static constexpr int64_t kDynamicDim = -1;

/// The module path, or else the place in the file.
static Json describe(Location loc) {
  if (auto name = loc->findInstanceOf<NameLoc>())
    return name.getName().getValue();
  if (auto place = loc->findInstanceOf<FileLineColLoc>())
    return StringRef(place.getFilename().str() + ":" + std::to_string(place.getLine()));
  return "";
}

static Json listStrings(ArrayAttr strings) {
  return JsonList::of(strings.getAsValueRange<StringAttr>()).inOneLine();
}

static JsonObject describeType(RankedTensorType type) {
  JsonList shape;
  for (int64_t size : type.getShape())
    shape.add(ShapedType::isDynamic(size) ? kDynamicDim : size);
  JsonObject object{{"shape", shape.inOneLine()}};
  if (extentOf(type) != Extent())
    object.add("extent", describeExtent(extentOf(type)));
  if (auto quantized = dyn_cast<QuantizedType>(type.getElementType())) {
    object.add("type", stringifyQuantizedFormat(quantized.getFormat()));
    object.add("block", quantized.getBlock());
    object.add("nested", quantized.getNested());
  } else if (type.getElementType().isUnsignedInteger(8)) {
    object.add("type", "u8");
  } else {
    std::string name;
    llvm::raw_string_ostream(name) << type.getElementType();
    object.add("type", StringRef(name));
  }
  return object;
}

namespace {

/// Writes one rank's program.
class ProgramWriter {
public:
  ProgramWriter(ModuleOp module, const PlanSizes &sizes, const Objective &objective)
      : module(module), symbols(module), sizes(sizes), objective(objective), costs(module) {}

  /// Nothing, after an error, if an op has an attribute that no program can hold.
  std::optional<JsonObject> build(ArrayRef<Timeline> timelines);

private:
  const JsonObject &getDescription(Type type);
  int64_t getBuffer(StringRef arena, int64_t offset, Type type);
  int64_t getStateBuffer(Operation *holder, Type type);
  int64_t getBuffer(SlotOpInterface slot);
  int64_t getBuffer(Value value, const Timeline &timeline);
  void describePart(ParameterOp parameter, JsonObject &entry);
  JsonList buildParameters();
  JsonList buildConstants();
  JsonObject buildFunction(FuncOp function, const Timeline &timeline);
  JsonList buildInputs(Operation *op, const Timeline &timeline);
  JsonList buildOutputs(Operation *op, const Timeline &timeline);
  Json buildAttributes(Operation *op);
  void declareRole(Operation *op, JsonObject &instruction);
  JsonObject buildInstruction(Operation *op, const Timeline &timeline);
  JsonList buildInstructions(Block &block, const Timeline &timeline);
  JsonObject buildBody(ForTilesOp loop, const Timeline &timeline);
  int64_t measure(const Timeline &timeline) const;

  ModuleOp module;
  SymbolTable symbols;
  PlanSizes sizes;
  const Objective &objective;
  CostWriter costs;
  DenseMap<Type, JsonObject> descriptions;
  JsonList buffers;
  DenseMap<std::tuple<StringRef, int64_t, Type>, int64_t> bufferIndices;
  DenseMap<Value, int64_t> transferIds;
  bool hasFailed = false;
};

} // namespace

const JsonObject &ProgramWriter::getDescription(Type type) {
  auto [entry, isNew] = descriptions.try_emplace(type);
  if (isNew)
    entry->second = describeType(cast<RankedTensorType>(type));
  return entry->second;
}

int64_t ProgramWriter::getBuffer(StringRef arena, int64_t offset, Type type) {
  auto [entry, isNew] = bufferIndices.try_emplace({arena, offset, type}, buffers.size());
  if (!isNew)
    return entry->second;

  JsonObject buffer = getDescription(type);
  buffer.add("arena", arena);
  buffer.add("offset", offset);
  buffers.add(buffer.inOneLine());
  return entry->second;
}

// `verifyMemoryPlan` has shown that each of these offsets exists.

int64_t ProgramWriter::getStateBuffer(Operation *holder, Type type) {
  return getBuffer(isOffloadedWeight(holder) ? "offloaded_weights" : "state",
                   getStateOffset(holder).value_or(-1), type);
}

int64_t ProgramWriter::getBuffer(SlotOpInterface slot) {
  return getStateBuffer(slot, slot.getType());
}

int64_t ProgramWriter::getBuffer(Value value, const Timeline &timeline) {
  Value owner = timeline.getOwner(value);
  if (timeline.getBuffers().contains(owner)) {
    Type type = value.getType();
    if (isa<TransferType>(type))
      type = RankedTensorType::get({getOwnedBytes(owner, sizes.tokenCapacity)},
                                   Builder(module).getIntegerType(8, /*isSigned=*/false));
    return getBuffer(isOffloadedActivation(owner) ? "offloaded_activations" : "activations",
                     getActivationOffset(owner).value_or(-1), type);
  }
  Operation *holder = owner.getDefiningOp();
  if (auto read = dyn_cast<ReadOp>(holder))
    holder = symbols.lookup(read.getSlotAttr().getAttr());
  return getStateBuffer(holder, value.getType());
}

/// Adds the keys that say which part of a parameter the rank holds.
void ProgramWriter::describePart(ParameterOp parameter, JsonObject &entry) {
  if (parameter.getWhole())
    entry.add("whole", getDescription(parameter.getWholeType()).inOneLine());
  if (parameter.getGathered())
    entry.add("gathered", getDescription(parameter.getGatheredType()).inOneLine());
  if (parameter.getExpertsSplit())
    entry.add("experts_split", true);
  if (ShardingAttr split = shardingOf(parameter.getWholeType())) {
    ArrayRef<IndexSet> parts = getParts(split);
    JsonList intervals;
    for (Interval interval : parts[getPosition(module)[Axis::Tensor]].getIntervals())
      intervals.add(JsonList::of(std::array{interval.begin, interval.end}).inOneLine());
    JsonObject part{{"dim", split.getDim()}, {"intervals", intervals.inOneLine()}};
    entry.add("split", part.inOneLine());
  }
}

JsonList ProgramWriter::buildParameters() {
  DenseMap<StringRef, SmallVector<StateOp>> states;
  for (StateOp state : module.getOps<StateOp>()) {
    // Buffers are numbered at their first mention, and those of states come first.
    getBuffer(state);
    states[state.getParameter()].push_back(state);
  }

  JsonList parameters;
  for (ParameterOp parameter : module.getOps<ParameterOp>()) {
    StringRef name = parameter.getSymName();
    JsonObject roles;
    for (StateOp state : states[name])
      roles.add(stringifyRole(state.getRole()), getBuffer(state));
    ArrayAttr keys = parameter.getKeysAttr();
    JsonObject entry{
        {"name", name},
        {"keys", keys ? listStrings(keys) : JsonList::of(std::array{name}).inOneLine()},
        {"buffer", getBuffer(parameter)},
        {"trainable", parameter.getTrainable()},
        {"transposed", parameter.getTransposed()},
        {"state", roles.inOneLine()}};
    if (std::optional<double> bound = parameter.getInitBound())
      entry.add("init_bound", *bound);
    if (parameter.getInitNormal())
      entry.add("init_normal", true);
    if (parameter.getInitKeys())
      entry.add("init_keys", listStrings(parameter.getInitKeysAttr()));
    if (std::optional<StringRef> table = parameter.getRowsOf()) {
      entry.add("rows_of", *table);
      entry.add("rows", JsonList::of(parameter.getRowsAttr().asArrayRef()).inOneLine());
    }
    if (std::optional<ArrayRef<int64_t>> rows = parameter.getOneHot())
      entry.add("one_hot", JsonList::of(*rows).inOneLine());
    if (parameter.getResized())
      entry.add("resized", true);
    if (std::optional<int64_t> seed = parameter.getRoundingSeed())
      entry.add("rounding_seed", *seed);
    if (parameter.getPieces())
      entry.add("pieces", listStrings(parameter.getPiecesAttr()));
    if (std::optional<StringRef> stacking = parameter.getStacking())
      entry.add("stacking", *stacking);
    describePart(parameter, entry);
    parameters.add(entry.inOneLine());
  }
  return parameters;
}

JsonList ProgramWriter::buildConstants() {
  JsonList constants;
  DenseSet<int64_t> written;
  module.walk([&](ConstantOp constant) {
    int64_t buffer = getStateBuffer(constant, constant.getType());
    if (!written.insert(buffer).second)
      return;
    JsonList values;
    for (float value : constant.getValue().getValues<float>())
      values.add(describeReal(value));
    constants.add(JsonObject{{"buffer", buffer}, {"values", values.inOneLine()}}.inOneLine());
  });
  return constants;
}

JsonList ProgramWriter::buildInputs(Operation *op, const Timeline &timeline) {
  JsonList inputs;
  for (Value operand : op->getOperands())
    if (!isa<RowsType, TransferType>(operand.getType()))
      inputs.add(getBuffer(operand, timeline));
  if (auto await = dyn_cast<AwaitOp>(op))
    inputs.add(getBuffer(await.getSource(), timeline));
  // Unless the instruction lists the operands' counts, each has one place.
  if (const SmallVector<int32_t> counts = getOperandCounts(op); !hasSeveral(counts))
    for (auto [position, count] : llvm::enumerate(counts))
      if (count == 0)
        inputs.insert(position, nullptr);
  return inputs;
}

JsonList ProgramWriter::buildOutputs(Operation *op, const Timeline &timeline) {
  JsonList outputs;
  // A collective is given all of its buffers when it starts.
  if (isa<WaitOp>(op))
    return outputs;
  if (auto start = dyn_cast<StartOp>(op))
    for (Value output : start.getWait().getOutputs())
      outputs.add(getBuffer(output, timeline));
  for (Value result : op->getResults())
    if (timeline.getBuffers().contains(result))
      outputs.add(getBuffer(result, timeline));
  for (FlatSymbolRefAttr slot : getChangedSlots(op))
    outputs.add(getBuffer(symbols.lookup<SlotOpInterface>(slot.getAttr())));
  return outputs;
}

Json ProgramWriter::buildAttributes(Operation *op) {
  // `declareRole` writes what the executor needs of these.
  if (hasFailed || isa<ForTilesOp, StartOp, MetricOp>(op))
    return JsonObject().inOneLine();
  std::optional<JsonObject> attributes = describeAttributes(op);
  hasFailed = !attributes;
  return std::move(attributes).value_or(JsonObject()).inOneLine();
}

/// Adds what the executor, and not a kernel, has to know.
void ProgramWriter::declareRole(Operation *op, JsonObject &instruction) {
  auto idOf = [&](Value transfer) {
    return transferIds.try_emplace(transfer, transferIds.size()).first->second;
  };
  if (auto start = dyn_cast<StartOp>(op)) {
    JsonObject collective{{"id", idOf(start)},
                          {"kind", stringifyCollective(start.getKind())},
                          {"axis", StringRef(stringifyAxis(start.getAxis()))}};
    if (std::optional<ArrayRef<int64_t>> stages = start.getStages())
      collective.add("stages", JsonList::of(*stages).inOneLine());
    instruction.add("starts", collective.inOneLine());
  } else if (auto wait = dyn_cast<WaitOp>(op)) {
    instruction.add("ends", idOf(wait.getTransfer()));
  } else if (auto metric = dyn_cast<MetricOp>(op)) {
    const auto named = std::ranges::find(objective.metrics, metric.getName().str(), &Metric::name);
    instruction.add("metric", named - objective.metrics.begin());
  } else if (std::optional<Axis> axis = getCommunicationAxis(op)) {
    instruction.add("exchanges", StringRef(stringifyAxis(*axis)));
  }
}

JsonObject ProgramWriter::buildInstruction(Operation *op, const Timeline &timeline) {
  JsonObject instruction;
  instruction.add("attributes", buildAttributes(op));
  instruction.add("inputs", buildInputs(op, timeline).inOneLine());
  instruction.add("location", describe(op->getLoc()));
  instruction.add("op", getInstructionName(op));
  instruction.add("outputs", buildOutputs(op, timeline).inOneLine());
  declareRole(op, instruction);
  if (std::optional<Json> cost = costs.describe(op))
    instruction.add("cost", std::move(*cost));
  if (auto loop = dyn_cast<ForTilesOp>(op))
    instruction.add("body", buildBody(loop, timeline).inOneLine());
  return instruction;
}

JsonList ProgramWriter::buildInstructions(Block &block, const Timeline &timeline) {
  JsonList instructions;
  for (Operation &op : block)
    if (isInstruction(&op))
      instructions.add(buildInstruction(&op, timeline).inOneLine());
  return instructions;
}

JsonObject ProgramWriter::buildBody(ForTilesOp loop, const Timeline &timeline) {
  auto listBuffers = [&](ValueRange values) {
    JsonList list;
    for (Value value : values)
      list.add(getBuffer(value, timeline));
    return list.inOneLine();
  };
  Block &body = *loop.getBody();
  return JsonObject{{"arguments", listBuffers(body.getArguments())},
                    {"instructions", buildInstructions(body, timeline).inOneLine()},
                    {"results", listBuffers(body.getTerminator()->getOperands())}};
}

int64_t ProgramWriter::measure(const Timeline &timeline) const {
  int64_t bytes = 0;
  for (Value owner : llvm::make_first_range(timeline.getBuffers()))
    if (!isOffloadedActivation(owner))
      bytes = std::max(bytes, getActivationOffset(owner).value_or(0) +
                                  getOwnedBytes(owner, sizes.tokenCapacity));
  return bytes;
}

JsonObject ProgramWriter::buildFunction(FuncOp function, const Timeline &timeline) {
  auto bind = [&](ArrayRef<Port> ports, ValueRange values) {
    JsonObject bound;
    for (auto [port, value] : llvm::zip(ports, values))
      if (!isa<RowsType>(port.type))
        bound.add(port.name, getBuffer(value, timeline));
    return bound.inLines();
  };
  transferIds.clear();
  JsonList instructions = buildInstructions(function.front(), timeline);

  Signature signature = getSignature(function).value_or(Signature());
  JsonObject entry{
      {"arguments", bind(signature.arguments, function.getArguments())},
      {"results", bind(signature.results, function.front().getTerminator()->getOperands())}};
  entry.add("instructions", instructions.inLines());
  if (getMesh(module).ranks() > 1)
    entry.add("activation_bytes", measure(timeline));
  return entry;
}

std::optional<JsonObject> ProgramWriter::build(ArrayRef<Timeline> timelines) {
  JsonObject program{{"token_capacity", sizes.tokenCapacity},
                     {"state_bytes", sizes.stateBytes},
                     {"activation_bytes", sizes.activationBytes}};
  program.add("parameters", buildParameters().inLines());
  program.add("constants", buildConstants().inLines());
  if (sizes.offloadedWeightBytes != 0)
    program.add("offloaded_weight_bytes", sizes.offloadedWeightBytes);
  if (sizes.offloadedActivationBytes != 0)
    program.add("offloaded_activation_bytes", sizes.offloadedActivationBytes);
  Operation *model = getMesh(module).countPrograms() > 1 ? module->getParentOp() : module;
  for (StringRef limit : {"vocabulary", "max_positions"})
    if (auto value = model->getAttrOfType<IntegerAttr>(("graft." + limit).str()))
      program.add(limit, value.getInt());

  JsonObject functions;
  for (const Timeline &timeline : timelines)
    for (FuncOp function : timeline.getFunctions())
      functions.add(function.getName(), buildFunction(function, timeline).inLines());
  program.add("functions", functions.inLines());
  program.add("buffers", buffers.inLines());
  if (hasFailed)
    return std::nullopt;
  return program;
}

/// In the model's order.
static JsonList listLinearModules(ArrayRef<ModuleOp> ranks, int64_t chunks) {
  SetVector<StringRef> paths;
  for (int64_t chunk = 0; chunk < chunks; ++chunk)
    for (ModuleOp rank : ranks)
      if (auto evaluate = rank.lookupSymbol<FuncOp>(getVirtualStageName(kEvaluate, chunk)))
        evaluate.walk([&](Operation *op) {
          if (auto matmul = dyn_cast<WeightMatmulOpInterface>(op))
            paths.insert_range(matmul.getModulePaths());
          auto head = op->getAttrOfType<StringAttr>("module");
          if (head && isa<TokenLossOpInterface>(op))
            paths.insert(head);
        });
  return JsonList::of(paths);
}

static std::optional<JsonObject> translateRank(ModuleOp rank, const Objective &objective) {
  std::optional<std::vector<Timeline>> timelines = Timeline::collect(rank);
  if (!timelines || failed(verifyMemoryPlan(rank, *timelines)) || failed(verifySignatures(rank)))
    return std::nullopt;
  PlanSizes sizes = getPlanSizes(rank).value_or(PlanSizes());
  return ProgramWriter(rank, sizes, objective).build(*timelines);
}

static std::optional<JsonObject> translateMesh(const Mesh &mesh, ArrayRef<ModuleOp> ranks,
                                               const Objective &objective) {
  SmallVector<Json> programs(ranks.size(), nullptr);
  auto translate = [&](size_t index) {
    std::optional<JsonObject> program = translateRank(ranks[index], objective);
    if (program)
      programs[index] = program->inLines();
    return success(program.has_value());
  };
  if (failed(forEachInParallel(ranks.front()->getContext(), ranks.size(), translate)))
    return std::nullopt;
  JsonList list;
  for (Json &program : programs)
    list.add(std::move(program));
  JsonObject whole{{"mesh", describeMesh(mesh)}};
  whole.add("ranks", list.inLines());
  return whole;
}

LogicalResult graft::translateToProgram(ModuleOp module, raw_ostream &output) {
  std::optional<Objective> objective = collectObjective(module);
  if (!objective || failed(verifyRanks(module)))
    return failure();
  SmallVector<ModuleOp> ranks = getRankModules(module);
  Mesh mesh = getMesh(module);
  std::optional<JsonObject> program = mesh.ranks() == 1 ? translateRank(ranks.front(), *objective)
                                                        : translateMesh(mesh, ranks, *objective);
  if (!program)
    return failure();
  program->add("format", "graft-program");
  program->add("version", kProgramVersion);
  program->add("objective", describeObjective(*objective));
  program->add("linear_modules", listLinearModules(ranks, mesh.chunks).inLines());
  output << program->inLines().getText() << "\n";
  return success();
}

void graft::registerToProgramTranslation(const DialectRegistry *otherDialects) {
  TranslateFromMLIRRegistration registration(
      "graft-to-program", "Writes a planned module as a program for graft-run", translateToProgram,
      [otherDialects](DialectRegistry &registry) {
        registry.insert<GraftDialect, func::FuncDialect>();
        if (otherDialects)
          otherDialects->appendTo(registry);
      });
}
