#include "Groups.h"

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
  for (const Instruction &instruction : function.instructions) {
    const std::optional<CollectiveStart> &start = instruction.starts;
    if (!start)
      continue;
    RankGroup &group = findOrAdd(groups, start->ranks);
    group.largestBytes = std::max(group.largestBytes, measureWholes(instruction, program));
    if (start->kind == CollectiveKind::AllToAll) {
      group.peers = start->ranks;
      std::erase(group.peers, program.mesh.rankOf(program.position));
    }
  }
}

} // namespace

std::vector<int64_t> ranksAlong(Axis axis, const Mesh &mesh, const MeshPosition &position) {
  std::vector<int64_t> ranks(mesh[axis]);
  for (int64_t index = 0; index < std::ssize(ranks); ++index)
    ranks[index] = mesh.rankOf(mesh.positionAlong(axis, index, position));
  return ranks;
}

std::vector<RankGroup> listGroups(const Program &program) {
  std::vector<RankGroup> groups;
  if (program.mesh[Axis::Tensor] > 1)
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
  peer[Axis::Pipeline] =
      (peer[Axis::Pipeline] + (facesNext ? 1 : program.mesh[Axis::Pipeline] - 1)) %
      program.mesh[Axis::Pipeline];
  return program.mesh.rankOf(peer);
}

} // namespace graft::runtime
