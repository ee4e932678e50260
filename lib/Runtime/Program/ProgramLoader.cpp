#include "ProgramLoader.h"

#include "Declarations.h"
#include "FileLayout.h"
#include "MeshLinking.h"

#include "graft/Support/Layout.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <variant>

namespace graft::runtime {
namespace {

constexpr int64_t kProgramVersion = 3;
/// An offset below this, plus the size of any tensor, fits in 64 bits.
constexpr int64_t kMaxArenaBytes = int64_t{1} << 60;
constexpr int64_t kMaxQuantizationBlock = 4096;
constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();
constexpr double kMaxFloat = std::numeric_limits<float>::max();

struct PortSignature {
  std::string_view name;
  std::variant<Port, Column> port;
  /// None between two virtual stages, whose ports need only agree with each other.
  std::optional<TensorType> type = std::nullopt;
  bool required = true;
};

struct FunctionSignature {
  std::string name;
  FunctionId id;
  std::vector<PortSignature> arguments;
  std::vector<PortSignature> results;
};

void addVirtualStageSignatures(const Program &program, int64_t chunk,
                               std::vector<FunctionSignature> &signatures) {
  const int64_t virtualStage =
      chunk * program.mesh[Axis::Pipeline] + program.position[Axis::Pipeline];
  const bool isLast = virtualStage + 1 == program.mesh[Axis::Pipeline] * program.mesh.chunks;
  const TensorType indices{ElementType::I32, {kTokenDim}};
  const TensorType scalar{ElementType::F32, {}};

  std::vector<PortSignature> batch;
  batch.reserve(program.objective.columns.size() + 1);
  for (const Column column : program.objective.columns)
    batch.push_back({nameOf(column), column, indices});
  const PortSignature result =
      isLast ? PortSignature{"loss", Port::Loss, scalar} : PortSignature{"output", Port::Output};
  std::vector<PortSignature> seeds = {{"loss_scale", Port::LossScale, scalar, isLast}};
  std::vector<PortSignature> gradients;
  if (!isLast)
    seeds.push_back({"output_gradient", Port::OutputGradient, std::nullopt, /*required=*/false});
  if (virtualStage > 0) {
    batch.push_back({"input", Port::Input});
    gradients.push_back({"input_gradient", Port::InputGradient, std::nullopt, /*required=*/false});
  }

  const std::string suffix = chunk == 0 ? "" : std::string(".").append(std::to_string(chunk));
  signatures.push_back({"evaluate" + suffix, {FunctionKind::Evaluate, chunk}, batch, {result}});
  signatures.push_back({"forward" + suffix, {FunctionKind::Forward, chunk}, batch, {result}});
  signatures.push_back({"backward" + suffix, {FunctionKind::Backward, chunk}, seeds, gradients});
}

std::vector<FunctionSignature> functionSignatures(const Program &program) {
  const TensorType scalar{ElementType::F32, {}};
  const TensorType counter{ElementType::I32, {}};
  std::vector<FunctionSignature> signatures = {{"prepare", FunctionKind::Prepare, {}, {}}};
  for (int64_t chunk = 0; chunk < program.mesh.chunks; ++chunk)
    addVirtualStageSignatures(program, chunk, signatures);
  signatures.push_back({"reduce", FunctionKind::Reduce, {}, {}});
  signatures.push_back(
      {"update",
       FunctionKind::Update,
       {{"learning_rate", Port::LearningRate, scalar}, {"step", Port::Step, counter}},
       {{"grad_norm", Port::GradNorm, scalar}}});
  return signatures;
}

template <typename Signature>
std::vector<std::string_view> namesOf(const std::vector<Signature> &signatures) {
  std::vector<std::string_view> names(signatures.size());
  std::ranges::transform(signatures, names.begin(), &Signature::name);
  return names;
}

std::vector<JsonValue> optionalItems(const JsonValue &object, std::string_view key) {
  const std::optional<JsonValue> list = object.find(key);
  return list ? list->items() : std::vector<JsonValue>();
}

bool optionalFlag(const JsonValue &object, std::string_view key) {
  const std::optional<JsonValue> flag = object.find(key);
  return flag && flag->asBool();
}

std::vector<int64_t> parseShape(const JsonValue &json) {
  std::vector<int64_t> shape;
  int64_t elements = 1;
  for (const JsonValue &dim : json.items()) {
    const int64_t extent = dim.asInteger(shape.empty() ? kTokenDim : 1, kMaxStaticElements);
    if (extent == 0)
      dim.fail("a dim can't be empty");
    if (extent > kMaxStaticElements / elements)
      json.fail("more than ", kMaxStaticElements, " elements");
    elements *= extent < 0 ? 1 : extent;
    shape.push_back(extent);
  }
  if (std::ssize(shape) > kMaxRank)
    json.fail("more than ", kMaxRank, " dims");
  return shape;
}

TensorType parseType(const JsonValue &json) {
  static const auto elementTypes = elementTypesByName();
  TensorType type{json.at("type").asChoice(elementTypes), parseShape(json.at("shape"))};
  if (isQuantized(type.element)) {
    type.block = json.at("block").asInteger(1, kMaxQuantizationBlock);
    if (const auto nested = json.find("nested"))
      type.nested = nested->asInteger(0, kMaxQuantizationBlock);
    if (type.hasTokenDim())
      json.fail("a quantized tensor can't have the token dim");
  }
  return type;
}

TensorType parseStaticType(const JsonValue &json) {
  json.allowOnlyKeys({"type", "shape", "block", "nested"});
  TensorType type = parseType(json);
  if (type.hasTokenDim())
    json.fail("a parameter can't have the token dim");
  return type;
}

Split parseSplit(const JsonValue &json, const TensorType &whole) {
  json.allowOnlyKeys({"dim", "intervals"});
  Split split{json.at("dim").asInteger(0, whole.rank() - 1), {}};
  const int64_t extent = whole.shape[split.dim];
  for (const JsonValue &interval : json.at("intervals").items()) {
    const std::vector<JsonValue> ends = interval.items();
    if (ends.size() != 2)
      interval.fail("expected a start and an end");
    const int64_t begin = ends[0].asInteger(0, extent - 1);
    split.intervals.push_back({begin, ends[1].asInteger(begin + 1, extent)});
  }
  return split;
}

float parseConstantValue(const JsonValue &json) {
  using Limits = std::numeric_limits<float>;
  if (json.isString())
    return json.asChoice<float>(
        {{"inf", Limits::infinity()}, {"-inf", -Limits::infinity()}, {"nan", Limits::quiet_NaN()}});
  // The shortest decimal form of the largest float is a little above it, and rounds back to it.
  const double value = json.asNumber(-kMaxFloat * (1 + 0x1p-25), kMaxFloat * (1 + 0x1p-25));
  return static_cast<float>(std::clamp(value, -kMaxFloat, kMaxFloat));
}

/// Buffers that hold their values at the same time.
class DisjointBuffers {
public:
  explicit DisjointBuffers(const Program &program) : program(program) {}

  void add(BufferId id, const JsonValue &reference) {
    const auto [position, isNew] = idsByStart.emplace(startOf(id), id);
    const auto checkApart = [&](BufferId first, BufferId second) {
      if (endOf(first) > startOf(second))
        reference.fail("buffer ", id, " overlaps buffer ", first == id ? second : first,
                       ", which is in use at the same time");
    };
    if (!isNew)
      checkApart(position->second, id);
    if (position != idsByStart.begin())
      checkApart(std::prev(position)->second, id);
    if (std::next(position) != idsByStart.end())
      checkApart(id, std::next(position)->second);
  }

private:
  using Address = std::pair<Arena, int64_t>;

  Address startOf(BufferId id) const {
    return {program.buffers[id].arena, program.buffers[id].offsetBytes};
  }

  Address endOf(BufferId id) const {
    const auto [arena, offsetBytes] = startOf(id);
    return {arena, offsetBytes + program.bytesOf(id)};
  }

  const Program &program;
  std::map<Address, BufferId> idsByStart;
};

void forEachBuffer(const std::vector<Instruction> &instructions,
                   const std::function<void(BufferId)> &visit) {
  for (const Instruction &instruction : instructions) {
    std::ranges::for_each(instruction.outputs, visit);
    for (const std::optional<BufferId> &input : instruction.inputs)
      if (input)
        visit(*input);
    if (!instruction.body)
      continue;
    std::ranges::for_each(instruction.body->arguments, visit);
    std::ranges::for_each(instruction.body->results, visit);
    forEachBuffer(instruction.body->instructions, visit);
  }
}

class ProgramParser {
public:
  ProgramParser(const Mesh &mesh, const MeshPosition &position, const Objective &objective) {
    program.objective = objective;
    program.mesh = mesh;
    program.position = position;
  }

  Program parse(const JsonValue &json) && {
    parseHeader(json);
    for (const JsonValue &buffer : json.at("buffers").items())
      program.buffers.push_back(parseBuffer(buffer));
    for (const JsonValue &parameter : optionalItems(json, "parameters"))
      program.parameters.push_back(parseParameter(parameter));
    for (const JsonValue &constant : optionalItems(json, "constants"))
      program.constants.push_back(parseConstant(constant));
    parseFunctions(json.at("functions"));
    return std::move(program);
  }

private:
  void parseHeader(const JsonValue &json) {
    json.allowOnlyKeys({"format", "version", "token_capacity", "vocabulary", "max_positions",
                        "linear_modules", "objective", "state_bytes", "activation_bytes",
                        "offloaded_weight_bytes", "offloaded_activation_bytes", "buffers",
                        "parameters", "constants", "functions"});

    program.tokenCapacity =
        json.at("token_capacity").asInteger(1, kMaxTokenCapacity / program.mesh[Axis::Context]);
    if (program.tokenCapacity % program.mesh[Axis::Tensor] != 0)
      json.fail("token_capacity ", program.tokenCapacity, " is not a multiple of tp");
    if (const auto vocabulary = json.find("vocabulary"))
      program.vocabulary = vocabulary->asInteger(1, kMaxInt32);
    if (const auto maxPositions = json.find("max_positions"))
      program.maxPositions = maxPositions->asInteger(1);
    program.stateBytes = json.at("state_bytes").asInteger(0, kMaxArenaBytes);
    program.activationBytes = json.at("activation_bytes").asInteger(0, kMaxArenaBytes);
    if (const auto bytes = json.find("offloaded_weight_bytes"))
      program.offloadedWeightBytes = bytes->asInteger(0, kMaxArenaBytes);
    if (const auto bytes = json.find("offloaded_activation_bytes"))
      program.offloadedActivationBytes = bytes->asInteger(0, kMaxArenaBytes);
  }

  int64_t sizeOf(Arena arena) const {
    switch (arena) {
    case Arena::State:
      return program.stateBytes;
    case Arena::Activations:
      return program.activationBytes;
    case Arena::OffloadedWeights:
      return program.offloadedWeightBytes;
    case Arena::OffloadedActivations:
      return program.offloadedActivationBytes;
    }
    return 0;
  }

  Buffer parseBuffer(const JsonValue &json) const {
    json.allowOnlyKeys({"arena", "offset", "extent", "type", "shape", "block", "nested"});
    Buffer buffer;
    buffer.arena =
        json.at("arena").asChoice<Arena>({{"state", Arena::State},
                                          {"activations", Arena::Activations},
                                          {"offloaded_weights", Arena::OffloadedWeights},
                                          {"offloaded_activations", Arena::OffloadedActivations}});
    buffer.offsetBytes = json.at("offset").asInteger(0, kMaxArenaBytes);
    buffer.type = parseType(json);
    if (const auto extent = json.find("extent")) {
      buffer.type.extent = parseExtent(*extent, program.mesh);
      if (!buffer.type.hasTokenDim())
        extent->fail("only a token dim has an extent");
      if (buffer.type.extent.capacity(program.tokenCapacity) > kMaxTokenCapacity)
        extent->fail("it has room for more than ", kMaxTokenCapacity, " rows");
    }

    if (buffer.offsetBytes % kBufferAlignment != 0)
      json.fail("offset ", buffer.offsetBytes, " is not a multiple of ", kBufferAlignment);
    const int64_t end = buffer.offsetBytes + program.bytesOf(buffer);
    const int64_t limit = sizeOf(buffer.arena);
    if (end > limit)
      json.fail("it ends at byte ", end, ", but its arena has ", limit);
    return buffer;
  }

  /// `tile` is the extent of the loop in whose body the buffer is used, if any.
  BufferId parseBufferId(const JsonValue &json, const std::optional<Extent> &tile = {}) const {
    const BufferId id = json.asInteger(0, std::ssize(program.buffers) - 1);
    const TensorType &type = program.typeOf(id);
    if (tile && type.hasTokenDim() && type.extent != *tile)
      json.fail("buffer ", id, " is not a tile of its loop");
    if (!tile && type.extent.tile != 0)
      json.fail("buffer ", id, " is a tile, but is used outside a loop");
    return id;
  }

  /// A buffer that one parameter, state or constant has to itself for the whole run.
  BufferId parseSlot(const JsonValue &json, bool mayBeOffloaded = false) {
    const BufferId id = parseBufferId(json);
    const Arena arena = program.buffers[id].arena;
    const bool isKept =
        arena == Arena::State || (mayBeOffloaded && arena == Arena::OffloadedWeights);
    if (!isKept || program.typeOf(id).hasTokenDim())
      json.fail("buffer ", id, " must be in the state arena and have no token dim");
    slots.add(id, json);
    return id;
  }

  void parseLayouts(const JsonValue &json, Parameter &parameter) const {
    for (FileLayout &layout : parseFileLayouts(json, program.wholeType(parameter).shape)) {
      parameter.transposed = layout.transposed;
      parameter.stacking = layout.stacking;
      if (!layout.pieces.empty())
        parameter.pieces.push_back(std::move(layout.pieces));
    }
  }

  void parseTokenRows(const JsonValue &json, Parameter &parameter) const {
    const TensorType &type = program.wholeType(parameter);
    parameter.resized = optionalFlag(json, "resized");
    const bool hasRows = type.rank() > 0 && !parameter.transposed &&
                         parameter.stacking == Stacking::None && parameter.pieces.empty();
    if (parameter.resized && !hasRows)
      json.fail(parameter.name, " is resized, but files hold no rows of it");

    const bool isPlainMatrix = parameter.initBound && parameter.initKeys.empty() &&
                               type.rank() == 2 && isFloat(type.element) && !parameter.transposed;
    if (const auto table = json.find("rows_of")) {
      parameter.rowsOf = table->asString();
      for (const JsonValue &row : json.at("rows").items())
        parameter.rows.push_back(row.asInteger(0));
      if (!isPlainMatrix || std::ssize(parameter.rows) != type.shape[0])
        json.fail(parameter.name, " must be an adapter's matrix, with a row for each of its rows");
    }
    if (const auto rows = json.find("one_hot")) {
      for (const JsonValue &row : rows->items())
        parameter.oneHot.push_back(row.asInteger(0));
      if (!isPlainMatrix || std::ssize(parameter.oneHot) != type.shape[1])
        json.fail(parameter.name, " must be an adapter's matrix, with a column for each index");
    }
  }

  Parameter parseParameter(const JsonValue &json) {
    json.allowOnlyKeys({"name",          "keys",       "buffer",      "trainable",
                        "transposed",    "init_bound", "init_normal", "init_keys",
                        "rounding_seed", "state",      "whole",       "split",
                        "gathered",      "rows_of",    "rows",        "one_hot",
                        "resized",       "stacking",   "pieces",      "experts_split"});
    Parameter parameter;
    parameter.name = json.at("name").asString();
    for (const JsonValue &key : optionalItems(json, "keys"))
      parameter.keys.push_back(key.asString());
    if (parameter.keys.empty())
      parameter.keys.push_back(parameter.name);
    parameter.trainable = optionalFlag(json, "trainable");
    parameter.buffer = parseSlot(json.at("buffer"), /*mayBeOffloaded=*/!parameter.trainable);
    if (const auto bound = json.find("init_bound"))
      parameter.initBound = static_cast<float>(bound->asNumber(0, kMaxFloat));
    parameter.initNormal = optionalFlag(json, "init_normal");
    for (const JsonValue &key : optionalItems(json, "init_keys"))
      parameter.initKeys.push_back(key.asString());
    if (!parameter.initBound && (parameter.initNormal || !parameter.initKeys.empty()))
      json.fail(parameter.name, " says how it starts, so it needs an init_bound");
    if (const auto seed = json.find("rounding_seed"))
      parameter.roundingSeed = seed->asInteger(0);
    parsePart(json, parameter);
    parseLayouts(json, parameter);
    parseTokenRows(json, parameter);

    const TensorType &type = program.wholeType(parameter);
    if (type.element == ElementType::I32 || type.element == ElementType::U8 ||
        (parameter.trainable && !isFloat(type.element)))
      json.fail(parameter.name, " can't have the type ", type.str());
    if (!parameterNames.insert(parameter.name).second)
      json.fail("a second parameter is named ", parameter.name);
    if (parameter.trainable && !savedKeys.insert(parameter.keys.front()).second)
      json.fail("a second parameter would be saved as ", parameter.keys.front());

    if (const auto state = json.find("state"))
      for (const auto &[role, reference] : state->members()) {
        const BufferId id = parameter.state[role] = parseSlot(reference);
        if (role == "gradient" && program.typeOf(id) != program.typeOf(parameter.buffer))
          reference.fail("a gradient must have its parameter's type");
        const TensorType held = parameter.gathered.value_or(program.typeOf(parameter.buffer));
        if (role == kWeightNorm &&
            (program.typeOf(id) != held || held.rank() != 1 || !isFloat(held.element)))
          reference.fail("a weight_norm must be a float vector of its gathered parameter's type");
      }
    return parameter;
  }

  /// Checks the way from the whole parameter to this rank's buffer: the splits, then ZeRO's rows.
  void parsePart(const JsonValue &json, Parameter &parameter) const {
    const TensorType &buffer = program.typeOf(parameter.buffer);
    parameter.expertsSplit = optionalFlag(json, "experts_split");
    if (const auto gathered = json.find("gathered")) {
      parameter.gathered = parseStaticType(*gathered);
      const int64_t shards = program.mesh[parameter.getShardAxis()];
      if (!areRowsOf(buffer, *parameter.gathered, shards))
        gathered->fail(shards, " buffers of ", buffer.str(), " do not make ",
                       parameter.gathered->str());
    }
    if (!json.find("whole") && !json.find("split") && !parameter.expertsSplit)
      return;

    const TensorType whole = parseStaticType(json.at("whole"));
    TensorType expected = whole;
    const TensorType &part = parameter.gathered ? *parameter.gathered : buffer;
    if (const auto split = json.find("split")) {
      parameter.split = parseSplit(*split, whole);
      int64_t &extent = expected.shape[parameter.split->dim] = 0;
      for (const Interval &interval : parameter.split->intervals)
        extent += interval.size();
    }
    if (parameter.expertsSplit) {
      if (whole.rank() < 2 || (parameter.split && parameter.split->dim == 0))
        json.fail("dim 0 of ", parameter.name, " must be its experts, and not be split twice");
      expected.shape.front() = ceilDiv(whole.shape.front(), program.mesh[Axis::Expert]);
    }
    const bool isCut = parameter.split || parameter.expertsSplit;
    if (isCut) {
      expected.block = part.block;
      expected.nested = 0;
    }
    if (part != expected)
      json.fail("this part of ", parameter.name, " should be ", expected.str(),
                whole.nested != 0 && isCut ? " without nesting" : "", ", but is ", part.str());
    parameter.whole = whole;
  }

  static bool areRowsOf(const TensorType &buffer, const TensorType &gathered, int64_t shards) {
    const int64_t rows = buffer.shape.empty() ? 0 : buffer.shape.front() * shards;
    if (isQuantized(gathered.element))
      return buffer.element == ElementType::U8 && buffer.rank() == 1 && rows >= gathered.bytes(0);
    if (gathered.shape.empty())
      return buffer.element == gathered.element && buffer.rank() <= 1 &&
             buffer.staticElements() == 1;
    return buffer.element == gathered.element && rows >= gathered.shape.front() &&
           std::ranges::equal(buffer.shape | std::views::drop(1),
                              gathered.shape | std::views::drop(1));
  }

  Constant parseConstant(const JsonValue &json) {
    json.allowOnlyKeys({"buffer", "values"});
    Constant constant{parseSlot(json.at("buffer")), {}};
    for (const JsonValue &value : json.at("values").items())
      constant.values.push_back(parseConstantValue(value));
    const TensorType &type = program.typeOf(constant.buffer);
    if (type.element != ElementType::F32 || type.staticElements() != std::ssize(constant.values))
      json.fail(constant.values.size(), " f32 values do not fill a buffer of ", type.str());
    return constant;
  }

  void parseFunctions(const JsonValue &json) {
    using enum FunctionKind;
    const std::vector<FunctionSignature> signatures = functionSignatures(program);
    json.allowOnlyKeys(namesOf(signatures));
    for (const FunctionSignature &signature : signatures)
      if (const auto function = json.find(signature.name))
        program.functions[signature.id] = parseFunction(*function, signature);

    for (const FunctionSignature &signature : signatures) {
      const auto [kind, chunk] = signature.id;
      const bool isPresent = program.functions.contains(signature.id);
      if (kind == Evaluate && !isPresent)
        json.fail("'", signature.name, "' is missing");
      if ((kind == Forward || kind == Backward) && isPresent != program.canTrain())
        json.fail("'forward', 'backward' and 'update' must come together");
      if (kind == Backward && isPresent &&
          program.functions.at(signature.id).activationBytes !=
              program.functions.at({Forward, chunk}).activationBytes)
        json.fail("'", signature.name, "' must have the activation_bytes of its 'forward'");
    }
  }

  Function parseFunction(const JsonValue &json, const FunctionSignature &signature) const {
    json.allowOnlyKeys({"arguments", "results", "instructions", "activation_bytes"});
    Function function;
    function.name = signature.name;
    parsePorts(json.at("arguments"), signature.arguments, function);
    parsePorts(json.at("results"), signature.results, function);
    for (const JsonValue &instruction : json.at("instructions").items())
      function.instructions.push_back(parseInstruction(instruction));
    function.activationBytes = program.activationBytes;
    if (const auto bytes = json.find("activation_bytes")) {
      function.activationBytes = bytes->asInteger(0, kMaxArenaBytes);
      checkArea(function, *bytes);
    }
    return function;
  }

  void checkArea(const Function &function, const JsonValue &size) const {
    const auto check = [&](BufferId id) {
      const int64_t end = program.buffers[id].offsetBytes + program.bytesOf(id);
      if (program.buffers[id].arena == Arena::Activations && end > function.activationBytes)
        size.fail("the function uses buffer ", id, ", which ends at byte ", end);
    };
    for (const auto &[column, id] : function.columns)
      check(id);
    for (const auto &[port, id] : function.ports)
      check(id);
    forEachBuffer(function.instructions, check);
  }

  void parsePorts(const JsonValue &json, const std::vector<PortSignature> &signatures,
                  Function &function) const {
    json.allowOnlyKeys(namesOf(signatures));
    DisjointBuffers buffers(program);
    for (const PortSignature &signature : signatures) {
      if (!signature.required && !json.find(signature.name))
        continue;
      const JsonValue reference = json.at(signature.name);
      const BufferId id = parseBufferId(reference);
      if (signature.type && program.typeOf(id) != *signature.type)
        reference.fail("expected ", signature.type->str(), ", found ", program.typeOf(id).str());
      if (!signature.type && program.buffers[id].arena != Arena::Activations)
        reference.fail("a port between virtual stages must be in the activations");
      if (program.buffers[id].isOffloaded())
        reference.fail("a port can't be offloaded");
      buffers.add(id, reference);
      if (const Column *column = std::get_if<Column>(&signature.port))
        function.columns[*column] = id;
      else
        function.ports[std::get<Port>(signature.port)] = id;
    }
  }

  Instruction parseInstruction(const JsonValue &json,
                               const std::optional<Extent> &tile = {}) const {
    json.allowOnlyKeys({"op", "location", "inputs", "outputs", "attributes", "cost", "starts",
                        "ends", "exchanges", "metric", "body"});
    Instruction instruction;
    instruction.op = json.at("op").asString();
    if (const auto location = json.find("location"))
      instruction.location = location->asString();
    for (const JsonValue &input : json.at("inputs").items())
      instruction.inputs.push_back(input.isNull() ? std::nullopt
                                                  : std::optional(parseBufferId(input, tile)));
    for (const JsonValue &output : json.at("outputs").items())
      instruction.outputs.push_back(parseBufferId(output, tile));
    const std::optional<JsonValue> attributes = json.find("attributes");
    instruction.attributes = attributes ? attributes->copyObject() : noAttributes;
    parseDeclarations(json, program, instruction);
    if (const std::optional<JsonValue> body = json.find("body")) {
      if (tile)
        body->fail("a loop can't hold another");
      instruction.body = std::make_shared<TileBody>(parseBody(*body, instruction.extent));
    }
    return instruction;
  }

  TileBody parseBody(const JsonValue &json, const Extent &whole) const {
    json.allowOnlyKeys({"arguments", "results", "instructions"});
    const std::vector<JsonValue> arguments = json.at("arguments").items();
    TileBody body;
    if (!arguments.empty())
      body.extent =
          program.typeOf(arguments.front().asInteger(0, std::ssize(program.buffers) - 1)).extent;
    if (body.extent.tile == 0 || body.extent.withoutTile() != whole)
      json.fail("its arguments must be tiles of ", whole.str());
    for (const JsonValue &argument : arguments)
      body.arguments.push_back(parseBufferId(argument, body.extent));
    for (const JsonValue &result : json.at("results").items())
      body.results.push_back(parseBufferId(result, body.extent));
    for (const JsonValue &instruction : json.at("instructions").items())
      body.instructions.push_back(parseInstruction(instruction, body.extent));
    return body;
  }

  Program program;
  DisjointBuffers slots{program};
  std::set<std::string> parameterNames;
  std::set<std::string> savedKeys;
  std::shared_ptr<const nlohmann::json> noAttributes = JsonValue::parse("{}", "").copyObject();
};

void checkFormat(const JsonValue &json) {
  if (const auto format = json.find("format"); !format || format->asString() != "graft-program")
    json.fail("not a Graft program: its format is not \"graft-program\"");
  if (const int64_t version = json.at("version").asInteger(1); version != kProgramVersion)
    json.fail("the program has version ", version, ", but this runtime reads version ",
              kProgramVersion,
              "; make it again with `graft compile`, or with graft-opt and graft-translate");
}

std::vector<JsonValue> findRankPrograms(const JsonValue &json, const Mesh &mesh) {
  if (!json.find("mesh"))
    return {json};
  json.allowOnlyKeys({"format", "version", "mesh", "objective", "linear_modules", "ranks"});
  std::vector<JsonValue> programs = json.at("ranks").items();
  if (std::ssize(programs) != mesh.countPrograms())
    json.at("ranks").fail("expected ", mesh.countPrograms(), " programs, found ", programs.size());
  return programs;
}

Mesh readMesh(const JsonValue &json) {
  checkFormat(json);
  const std::optional<JsonValue> mesh = json.find("mesh");
  return mesh ? parseMesh(*mesh) : Mesh();
}

/// Every rank checks them all, so that all find the same fault.
std::vector<Program> parseRankPrograms(const JsonValue &json, const std::string &path,
                                       const Mesh &mesh, const MeshPosition &position) {
  const Objective objective = parseObjective(json.at("objective"));
  std::vector<Program> programs;
  for (const JsonValue &rankJson : findRankPrograms(json, mesh)) {
    const int64_t index = std::ssize(programs);
    const MeshPosition place = mesh.positionAlong(kProgramAxes, index, position);
    programs.push_back(ProgramParser(mesh, place, objective).parse(rankJson));
    programs.back().path = path;
  }
  linkRankPrograms(programs, mesh.indexAlong(kProgramAxes, position), json);
  return programs;
}

} // namespace

Program loadProgram(const std::string &path, int64_t rank, int64_t ranks) {
  const JsonValue json = JsonValue::parseFile(path);
  const Mesh mesh = readMesh(json);
  if (mesh.ranks() != ranks)
    json.fail("the program is for ", mesh.ranks(), mesh.ranks() == 1 ? " rank" : " ranks", " (tp ",
              mesh[Axis::Tensor],
              mesh[Axis::Context] > 1 ? ", cp " + std::to_string(mesh[Axis::Context]) : "", ", pp ",
              mesh[Axis::Pipeline], ", dp ", mesh[Axis::Data], "), but ", ranks,
              ranks == 1 ? " was" : " were", " started; use mpirun -n ", mesh.ranks());
  const MeshPosition position = mesh.positionOf(rank);
  return std::move(
      parseRankPrograms(json, path, mesh, position)[mesh.indexAlong(kProgramAxes, position)]);
}

std::vector<Program> loadRankPrograms(const std::string &path) {
  const JsonValue json = JsonValue::parseFile(path);
  return parseRankPrograms(json, path, readMesh(json), MeshPosition());
}

std::vector<Program> readRankPrograms(std::string_view text, const std::string &name) {
  const JsonValue json = JsonValue::parse(text, name);
  return parseRankPrograms(json, name, readMesh(json), MeshPosition());
}

} // namespace graft::runtime
