#include "Groups.h"

#include "Json.h"

#include <nlohmann/json.hpp>

namespace graft::runtime {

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

std::set<std::vector<int64_t>> listGroups(const Program &program) {
  std::set<std::vector<int64_t>> groups;
  if (program.mesh.tp > 1)
    groups.insert(ranksAlong(Axis::Tensor, program.mesh, program.position));
  for (const auto &[id, function] : program.functions)
    for (const Instruction &instruction : function.instructions)
      if (instruction.op == "start")
        groups.insert(findGroup(instruction, program).ranks);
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
