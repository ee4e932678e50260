// A compiled program, as docs/internals/program.md specifies it.

#ifndef GRAFT_RUNTIME_PROGRAM_H
#define GRAFT_RUNTIME_PROGRAM_H

#include "graft/Runtime/CollectiveKind.h"
#include "graft/Runtime/Tensor.h"
#include "graft/Support/Cost.h"
#include "graft/Support/Mesh.h"
#include "graft/Support/Objective.h"
#include "graft/Support/PipelineSchedule.h"

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <memory>
#include <optional>

namespace graft::runtime {

/// An index into `Program::buffers`.
using BufferId = size_t;

enum class Arena : uint8_t { State, Activations, OffloadedWeights, OffloadedActivations };

struct Buffer {
  Arena arena = Arena::State;
  int64_t offsetBytes = 0;
  TensorType type;

  bool isOffloaded() const {
    return arena == Arena::OffloadedWeights || arena == Arena::OffloadedActivations;
  }
};

/// From `begin`, up to but without `end`.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const Interval &) const = default;
};

/// The ranges of one dim of a whole tensor that a rank holds, end to end.
struct Split {
  int64_t dim = 0;
  std::vector<Interval> intervals;

  bool operator==(const Split &) const = default;
};

/// The role of the state that DoRA divides a parameter by, and that the parameter starts as.
inline constexpr const char *kWeightNorm = "weight_norm";

/// How PEFT's files make one matrix of the experts' factors, which are [E, rows, columns].
enum class Stacking : uint8_t {
  None,
  /// As [E * rows, columns].
  Rows,
  /// As [rows, columns * E], with the expert fastest.
  Elements
};

/// Which of the parts that a rank program stands for is one rank's.
struct DataPlace {
  /// Among ZeRO's shards.
  int64_t shard = 0;
  /// Among the runs of experts.
  int64_t expertRun = 0;
};

struct Parameter {
  std::string name;
  /// What files may call it. Never empty; it is saved under the first.
  std::vector<std::string> keys;
  BufferId buffer = 0;
  bool trainable = false;
  /// Whether files hold the transpose of this matrix, or of each expert's.
  bool transposed = false;
  Stacking stacking = Stacking::None;
  /// The ways in which the model's files may hold each expert apart. Each has the keys of tensors
  /// that make an expert one after the other, with `{}` for its index.
  std::vector<std::vector<std::string>> pieces;
  /// Present for an adapter's parameters: a bound of their initial values, or with `initNormal`
  /// their standard deviation.
  std::optional<float> initBound;
  bool initNormal = false;
  /// If the adapter's parameter starts as a tensor of the model, what files may call that.
  std::vector<std::string> initKeys;
  /// Unless empty, the parameter whose `rows` this one starts as.
  std::string rowsOf;
  std::vector<int64_t> rows;
  /// Unless empty, the row in which each column is 1. All else is 0.
  std::vector<int64_t> oneHot;
  /// Whether the model's files may hold another number of rows.
  bool resized = false;
  /// If present, a weight is quantized with stochastic rounding.
  std::optional<int64_t> roundingSeed;
  /// By role, such as `gradient`.
  std::map<std::string, BufferId> state;
  /// Present with `split` or `expertsSplit`. `Program::wholeType` also answers without it.
  std::optional<TensorType> whole;
  std::optional<Split> split;
  /// Whether the expert-parallel ranks hold equal runs of dim 0, with zeros past the last expert.
  bool expertsSplit = false;
  /// Under ZeRO, the type that the ranks' buffers make together.
  std::optional<TensorType> gathered;

  /// The ranks that share out `gathered`.
  Axis getShardAxis() const;
  DataPlace findPlace(const Mesh &mesh, const MeshPosition &position) const;
};

/// What one rank program holds of a parameter.
struct ParameterPart {
  /// That of the program's first rank.
  MeshPosition position;
  /// Its buffer ids are that program's.
  Parameter parameter;
  TensorType bufferType;

  /// All ranks that run that program, in ascending order.
  std::vector<MeshPosition> listHolders(const Mesh &mesh) const;
};

/// A parameter as a single device would hold it, and where its parts are on the mesh.
struct WholeParameter {
  TensorType type;
  /// Never empty, and in the order of the rank programs.
  std::vector<ParameterPart> parts;

  /// For what all parts agree on: the name, `trainable`, `initBound` and how files hold it.
  const Parameter &common() const { return parts.front().parameter; }
  /// The shape that files hold it in.
  std::vector<int64_t> storedShape() const;
};

struct Constant {
  BufferId buffer = 0;
  std::vector<float> values;
};

struct TileBody;

/// What an instruction says of the collective that it starts.
struct CollectiveStart {
  /// Another instruction of the function ends it by this number.
  int64_t id = 0;
  CollectiveKind kind = CollectiveKind::AllReduce;
  Axis axis = Axis::All;
  /// The processes that take part, this one among them, in ascending order.
  std::vector<int64_t> ranks;
};

struct Instruction {
  std::string op;
  std::string location;
  std::vector<std::optional<BufferId>> inputs;
  std::vector<BufferId> outputs;
  /// An object, never null.
  std::shared_ptr<const nlohmann::json> attributes;
  /// What it runs over: the extent of its operands, or the smallest that has all of theirs.
  Extent extent = {};
  Cost cost = {};

  // What the executor has to know. An instruction has at most one of these.

  std::optional<CollectiveStart> starts = std::nullopt;
  /// The id of a collective.
  std::optional<int64_t> ends = std::nullopt;
  /// Whether its kernel trades numbers with the other tensor-parallel ranks.
  bool exchanges = false;
  /// The index among the objective's metrics of the one that it adds its input to.
  std::optional<size_t> metric = std::nullopt;
  /// Null unless it is a `for_tiles`.
  std::shared_ptr<const TileBody> body = nullptr;
};

/// What a `for_tiles` runs on each tile of the tokens.
struct TileBody {
  /// That of all its buffers with a token dim.
  Extent extent;
  /// One for each input and for each output of the loop.
  std::vector<BufferId> arguments, results;
  std::vector<Instruction> instructions;
};

enum class FunctionKind : uint8_t { Prepare, Evaluate, Forward, Backward, Reduce, Update };

struct FunctionId {
  FunctionKind kind;
  /// Which of a pipeline stage's pieces it belongs to.
  int64_t chunk;

  // NOLINTNEXTLINE(google-explicit-constructor): a kind alone names the function of chunk 0.
  FunctionId(FunctionKind kind, int64_t chunk = 0) : kind(kind), chunk(chunk) {}
  auto operator<=>(const FunctionId &) const = default;
};

/// What the host and a function, or two pieces of a pipeline, pass to each other.
enum class Port : uint8_t {
  LossScale,
  LearningRate,
  Step,
  Loss,
  GradNorm,
  Input,
  Output,
  InputGradient,
  OutputGradient
};

struct Function {
  std::string name;
  /// The arguments that come from the data.
  std::map<Column, BufferId> columns;
  /// Its other arguments, and its results.
  std::map<Port, BufferId> ports;
  std::vector<Instruction> instructions;
  /// The size of the area that its activations' offsets count from.
  int64_t activationBytes = 0;

  /// Such as `linear at h.0.mlp.c_fc (forward, instruction 7)`.
  std::string describeInstruction(size_t index) const;
};

/// What one rank runs. A single device is a mesh of one rank.
struct Program {
  /// Where it was loaded from, for messages.
  std::string path;
  Mesh mesh;
  MeshPosition position;
  Objective objective;
  /// Of this rank's part of a micro-batch, which is all of it without context parallelism.
  int64_t tokenCapacity = 0;
  std::optional<int64_t> vocabulary;
  std::optional<int64_t> maxPositions;
  int64_t stateBytes = 0;
  int64_t activationBytes = 0;
  int64_t offloadedWeightBytes = 0;
  /// For each micro-batch in flight.
  int64_t offloadedActivationBytes = 0;
  std::vector<Buffer> buffers;
  std::vector<Parameter> parameters;
  std::vector<Constant> constants;
  std::map<FunctionId, Function> functions;
  /// Those of all ranks, each once.
  std::vector<WholeParameter> wholeParameters;
  /// The pipeline's pieces after this one send a gradient back.
  int64_t firstVirtualStageWithGradient = 0;

  const TensorType &typeOf(BufferId buffer) const { return buffers[buffer].type; }
  DataPlace placeOf(const Parameter &parameter) const {
    return parameter.findPlace(mesh, position);
  }
  /// Which of a step's sequences this rank gets.
  int64_t dataIndex() const { return mesh.indexAlong(Axis::Data, position); }
  int64_t microBatchCapacity() const { return tokenCapacity * mesh[Axis::Context]; }
  int64_t bytesOf(const Buffer &buffer) const { return buffer.type.bytes(tokenCapacity); }
  int64_t bytesOf(BufferId buffer) const { return bytesOf(buffers[buffer]); }
  PipelineSchedule getSchedule(bool training) const {
    return {{mesh[Axis::Pipeline], mesh.chunks, training, firstVirtualStageWithGradient},
            position[Axis::Pipeline]};
  }
  /// The micro-batches that are in flight in one piece, each in an area of its own.
  int64_t countAreas(const PipelineSchedule &schedule, int64_t chunk) const {
    return schedule.slotsOf(chunk) * mesh.microBatchesAtOnce();
  }
  bool canTrain() const { return functions.contains(FunctionKind::Update); }
  /// Whether a step calls the function. A program that can train is taken to do so.
  bool isInStep(FunctionKind kind) const { return (kind == FunctionKind::Evaluate) != canTrain(); }
  /// The type of `parameter` on a single device.
  const TensorType &wholeType(const Parameter &parameter) const;
  /// The shape that files hold the whole of `parameter` in.
  std::vector<int64_t> storedShape(const Parameter &parameter) const;
  /// The elements of all trainable, or all frozen, whole parameters.
  int64_t countElements(bool trainable) const;
};

/// The program of process `rank` among `ranks`. Checks all but the instructions' operands and
/// attributes, which their kernels check. Throws `InputError`, also if the mesh has another size.
Program loadProgram(const std::string &path, int64_t rank = 0, int64_t ranks = 1);

/// Every rank program, as the first data-parallel rank has it. Only the first has
/// `wholeParameters`.
std::vector<Program> loadRankPrograms(const std::string &path);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_PROGRAM_H
