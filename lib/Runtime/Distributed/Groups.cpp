#include "Groups.h"

#include "IO/ErrorPlace.h"
#include "IO/Json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace graft::runtime {
namespace {

/// The operands have not been checked yet.
int64_t measureWholes(const Instruction &start, const Program &program) {
  constexpr int64_t kMaxBytes = int64_t{1} << 60;
  int64_t bytes = 0;
  for (size_t index = 0; index < std::min(start.inputs.size(), start.outputs.size()); ++index) {
    const BufferId output = start.outputs[index];
    const BufferId input = start.inputs[index].value_or(output);
    bytes = std::min(bytes + std::max(program.bytesOf(input), program.bytesOf(output)), kMaxBytes);
  }
  return bytes;
}

/// Adds it to the ordered `groups` if it is new.
RankGroup &findOrAdd(std::vector<RankGroup> &groups, const std::vector<int64_t> &ranks) {
  const auto place = std::ranges::lower_bound(groups, ranks, {}, &RankGroup::ranks);
  return place != groups.end() && place->ranks == ranks ? *place : *groups.insert(place, {ranks});
}

void addCollectives(std::vector<RankGroup> &groups, const Function &function,
                    const Program &program) {
  for (size_t index = 0; index < function.instructions.size(); ++index) {
    const Instruction &instruction = function.instructions[index];
    if (instruction.op != "start")
      continue;
    try {
      RankGroup &group = findOrAdd(groups, findGroup(instruction, program).ranks);
      group.largestBytes = std::max(group.largestBytes, measureWholes(instruction, program));
    } catch (...) {
      rethrowAt(program.path, ": ", function.describeInstruction(index));
    }
  }
}

} // namespace

std::vector<int64_t> ranksAlong(Axis axis, const Mesh &mesh, const MeshPosition &position) {
  std::vector<int64_t> ranks;
  for (int64_t rank = 0; rank < mesh.ranks(); ++rank)
    if (mesh.differOnlyAlong(axis, position, mesh.positionOf(rank)))
      ranks.push_back(rank);
  return ranks;
}

Group findGroup(const Instruction &start, const Program &program) {
  const JsonValue attributes = JsonValue::parse(start.attributes->dump(), "attributes");
  const JsonValue name = attributes.at("axis");
  const std::optional<Axis> axis = symbolizeAxis(name.asString());
  if (!axis)
    name.fail("'", name.asString(), "' is not an axis of the mesh");
  const Mesh &mesh = program.mesh;
  Group group{*axis, ranksAlong(*axis, mesh, program.position)};

  const std::optional<JsonValue> list = attributes.find("stages");
  if (!list)
    return group;
  std::set<int64_t> stages;
  for (const JsonValue &stage : list->items())
    if (!stages.insert(stage.asInteger(0, mesh.pp - 1)).second)
      stage.fail("it is listed twice");
  if (!stages.contains(program.position.pp))
    list->fail("this rank's stage is not among them");
  std::erase_if(group.ranks,
                [&](int64_t rank) { return !stages.contains(mesh.positionOf(rank).pp); });
  return group;
}

std::vector<RankGroup> listGroups(const Program &program) {
  std::vector<RankGroup> groups;
  if (program.mesh.tp > 1)
    findOrAdd(groups, ranksAlong(Axis::Tensor, program.mesh, program.position));
  std::set<int64_t> peers;
  for (const auto &[id, function] : program.functions) {
    addCollectives(groups, function, program);
    for (const auto &[port, buffer] : function.ports)
      if (const std::optional<int64_t> peer = findPeer(port, program))
        peers.insert(*peer);
  }
  if (!peers.empty())
    findOrAdd(groups, ranksAlong(Axis::Pipeline, program.mesh, program.position))
        .peers.assign(peers.begin(), peers.end());
  return groups;
}

std::optional<int64_t> findPeer(Port port, const Program &program) {
  const bool facesNext = port == Port::Output || port == Port::OutputGradient;
  if (!facesNext && port != Port::Input && port != Port::InputGradient)
    return std::nullopt;
  MeshPosition peer = program.position;
  peer.pp = (peer.pp + (facesNext ? 1 : program.mesh.pp - 1)) % program.mesh.pp;
  return program.mesh.rankOf(peer);
}

} // namespace graft::runtime
