#include "Plan.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Safetensors.h"
#include "graft/Support/Layout.h"

#include <nlohmann/json.hpp>

#include <iomanip>
#include <set>

namespace graft::runtime::checkpoint {
namespace {

/// Replicas divide a tensor by rows only if each gets this much. Smaller ones go whole, in turn.
constexpr int64_t kMinShareElements = int64_t{1} << 18;

/// Where one rank has some of a parameter.
struct Holding {
  MeshPosition position;
  const ParameterPart *part;
  Rectangle held;
  Rectangle array;
};

std::vector<Holding> findHoldings(const WholeParameter &whole, const Mesh &mesh) {
  std::vector<Holding> holdings;
  for (const ParameterPart &part : whole.parts)
    for (const MeshPosition &position : part.listHolders(mesh))
      for (const Box &box : findBoxes(part, part.parameter.findPlace(mesh, position)))
        holdings.push_back({position,
                            &part,
                            {box.wholeOffsets, box.sizes},
                            extendToBuffer(box, part.bufferType.shape)});
  return holdings;
}

/// Cuts a tensor at every edge of a holding, so that a rank has each cell whole or not at all.
std::vector<Rectangle> findCells(const Shape &shape, const std::vector<Holding> &holdings) {
  std::vector<Rectangle> cells = {Rectangle::allOf(shape)};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    std::set<int64_t> ends;
    for (const Holding &holding : holdings)
      ends.insert({holding.held.offsets[dim], holding.held.offsets[dim] + holding.held.sizes[dim]});
    ends.erase(0);
    std::vector<Rectangle> finer;
    for (Rectangle cell : cells) {
      for (const int64_t end : ends) {
        cell.sizes[dim] = end - cell.offsets[dim];
        finer.push_back(cell);
        cell.offsets[dim] = end;
      }
    }
    cells = std::move(finer);
  }
  return cells;
}

std::string getShardName(int64_t rank, size_t index, size_t count) {
  std::ostringstream name;
  name << std::setfill('0') << "shard-" << std::setw(5) << rank + 1 << "-model-" << std::setw(5)
       << index + 1 << "-of-" << std::setw(5) << count << ".safetensors";
  return name.str();
}

void layOut(PlannedShard &shard) {
  std::vector<TensorToWrite> tensors;
  nlohmann::json offsets = nlohmann::json::object();
  for (const StoredPiece &piece : shard.stored.pieces) {
    tensors.push_back({piece.tensor, "F32", piece.rectangle.sizes, nullptr});
    offsets[piece.tensor]["saved_offsets"] = piece.rectangle.offsets;
  }
  shard.header = encodeSafetensorsHeader(
      tensors, {{"format", "pt"}, {"DCP_VERSION", "1.0"}, {"DCP_SHARDING_INFO", offsets.dump()}});
  shard.stored.bytes = std::ssize(shard.header);
  for (StoredPiece &piece : shard.stored.pieces) {
    piece.startByte = shard.stored.bytes;
    shard.stored.bytes += piece.rectangle.elements() * kFloatBytes;
  }
}

/// Saving and resuming copy fp32 values in the parameter's shape, whatever a buffer holds.
void checkBuffers(const Program &program, const Parameter &parameter) {
  const TensorType expected{ElementType::F32, program.typeOf(parameter.buffer).shape};
  for (const std::string_view role : kRoles)
    if (const TensorType &type = program.typeOf(getBuffer(parameter, role)); type != expected)
      throw InputError("cannot checkpoint ", getTensorName(parameter.name, role), ": it must be ",
                       expected.str(), ", but is ", type.str());
}

class Planner {
public:
  Planner(const Mesh &mesh, bool isParallel)
      : mesh(mesh), isParallel(isParallel), loads(mesh.ranks()), shardsOfRank(mesh.ranks()) {}

  void add(const WholeParameter &whole);
  Plan finish() &&;

private:
  int64_t getWriter(const Holding &holding) const {
    return mesh.rankOf(isParallel ? holding.position : holding.part->position);
  }
  void addCell(const std::string &tensor, std::string_view role, const Rectangle &cell,
               std::vector<const Holding *> holders);
  void addPiece(const std::string &tensor, std::string_view role, const Rectangle &rectangle,
                const Holding &holding);

  Mesh mesh;
  bool isParallel;
  Plan plan;
  /// The elements that each rank writes so far.
  std::vector<int64_t> loads;
  std::vector<std::vector<size_t>> shardsOfRank;
};

void Planner::add(const WholeParameter &whole) {
  const Parameter &parameter = whole.common();
  plan.parameters.push_back(
      {parameter.name, parameter.keys.front(), whole.type.shape, FileLayout::of(parameter)});
  const std::vector<Holding> holdings = findHoldings(whole, mesh);
  const std::vector<Rectangle> cells = findCells(whole.type.shape, holdings);
  for (const std::string_view role : kRoles) {
    for (const Rectangle &cell : cells) {
      // One holder for each rank that could write it: that rank itself, if it is one.
      std::map<int64_t, const Holding *> byWriter;
      for (const Holding &holding : holdings)
        if (intersect(cell, holding.held))
          byWriter.emplace(getWriter(holding), &holding);
      std::vector<const Holding *> holders;
      holders.reserve(byWriter.size());
      for (const auto &[writer, holding] : byWriter)
        holders.push_back(holding);
      addCell(getTensorName(parameter.name, role), role, cell, std::move(holders));
    }
  }
}

void Planner::addCell(const std::string &tensor, std::string_view role, const Rectangle &cell,
                      std::vector<const Holding *> holders) {
  std::ranges::sort(holders, {}, [&](const Holding *holding) {
    const int64_t writer = getWriter(*holding);
    return std::pair(loads[writer], writer);
  });
  const int64_t shares =
      std::clamp<int64_t>(cell.elements() / kMinShareElements, 1, std::ssize(holders));
  const int64_t rows = ceilDiv(cell.sizes.front(), shares);
  for (int64_t share = 0; share * rows < cell.sizes.front(); ++share)
    addPiece(tensor, role, cell.rows(share * rows, rows), *holders[share]);
}

void Planner::addPiece(const std::string &tensor, std::string_view role, const Rectangle &rectangle,
                       const Holding &holding) {
  const int64_t writer = getWriter(holding);
  loads[writer] += rectangle.elements();
  // A file can hold one rectangle of each tensor.
  std::vector<size_t> &shards = shardsOfRank[writer];
  auto shard = std::ranges::find_if(shards, [&](size_t index) {
    return plan.shards[index].stored.pieces.back().tensor != tensor;
  });
  if (shard == shards.end()) {
    shard = shards.insert(shard, plan.shards.size());
    plan.shards.push_back({writer, {}, {}});
  }
  plan.shards[*shard].stored.pieces.push_back({tensor, rectangle});
  plan.pieces.push_back({rectangle, mesh.rankOf(holding.position),
                         getBuffer(holding.part->parameter, role), holding.array, *shard});
}

Plan Planner::finish() && {
  for (const std::vector<size_t> &shards : shardsOfRank) {
    for (size_t index = 0; index < shards.size(); ++index) {
      PlannedShard &shard = plan.shards[shards[index]];
      shard.stored.name = getShardName(shard.writer, index, shards.size());
      layOut(shard);
    }
  }
  return std::move(plan);
}

} // namespace

BufferId getBuffer(const Parameter &parameter, std::string_view role) {
  if (role.empty())
    return parameter.buffer;
  const auto state = parameter.state.find(std::string(role));
  if (state == parameter.state.end())
    throw InputError("cannot checkpoint ", parameter.name, ", which has no ", role);
  return state->second;
}

int64_t Plan::countBytesOf(int64_t rank) const {
  int64_t bytes = 0;
  for (const PlannedShard &shard : shards)
    if (shard.writer == rank)
      bytes += shard.stored.bytes - std::ssize(shard.header);
  return bytes;
}

Plan planCheckpoint(const Program &program, bool isParallel) {
  for (const Parameter &parameter : program.parameters)
    if (parameter.trainable)
      checkBuffers(program, parameter);
  Planner planner(program.mesh, isParallel);
  for (const WholeParameter &whole : program.wholeParameters)
    if (whole.common().trainable)
      planner.add(whole);
  return std::move(planner).finish();
}

} // namespace graft::runtime::checkpoint
