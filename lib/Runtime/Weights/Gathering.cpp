#include "Gathering.h"

#include "graft/Runtime/Assembly.h"
#include "graft/Runtime/Error.h"

namespace graft::runtime {
namespace {

/// What rank 0 asks another for. It asks for no bytes when it is done.
struct GatherRequest {
  BufferId buffer = 0;
  Interval bytes;
};

std::vector<std::byte> fetchOwn(const Executor &executor, const GatherRequest &request) {
  std::vector<std::byte> bytes(request.bytes.size());
  executor.fetchBytes(request.buffer, request.bytes.begin, bytes);
  return bytes;
}

std::vector<std::byte> fetchFrom(const Executor &executor, int64_t rank,
                                 const GatherRequest &request) {
  if (rank == 0)
    return fetchOwn(executor, request);
  std::vector<std::byte> bytes(request.bytes.size());
  executor.getWorld().sendValue(rank, request);
  executor.getWorld().receive(rank, bytes);
  return bytes;
}

/// All of a buffer of `type`, or one index of its dim 0.
Interval findBytes(const TensorType &type, std::optional<int64_t> row) {
  if (!row)
    return {0, type.bytes(0)};
  const int64_t rowBytes = type.bytes(0) / type.shape.front();
  return {*row * rowBytes, (*row + 1) * rowBytes};
}

BufferId bufferOf(const Parameter &parameter, Held held) {
  return held == Held::Value ? parameter.buffer : parameter.state.at("gradient");
}

std::vector<std::byte> gather(const Executor &executor, const WholeParameter &whole, Held held,
                              std::optional<int64_t> expert) {
  const Mesh &mesh = executor.getProgram().mesh;
  if (mesh.ranks() == 1)
    return fetchOwn(executor, {bufferOf(whole.common(), held), findBytes(whole.type, expert)});

  TensorType type = whole.type;
  if (expert)
    type.shape.front() = 1;
  TensorAssembler assembler(type);
  for (const ParameterPart &part : whole.parts)
    for (const MeshPosition &position : part.listHolders(mesh)) {
      std::vector<Box> boxes = findBoxes(part, part.parameter.findPlace(mesh, position));
      if (expert)
        boxes = keepRows(std::move(boxes), {*expert, *expert + 1});
      if (boxes.empty())
        continue;
      std::optional<int64_t> row;
      if (expert) {
        row = boxes.front().bufferOffsets.front();
        std::erase_if(boxes, [&](const Box &box) { return box.bufferOffsets.front() != row; });
        for (Box &box : boxes)
          box.bufferOffsets.front() = 0;
      }
      const int64_t rank = mesh.rankOf(position);
      const std::vector<std::byte> bytes = fetchFrom(
          executor, rank, {bufferOf(part.parameter, held), findBytes(part.bufferType, row)});
      if (!assembler.add(boxes, part.bufferType.shape, bytes))
        throw Error("the ranks' copies of ", held == Held::Gradient ? "the gradient of " : "",
                    whole.common().name, " differ, first on rank ", rank);
    }
  return std::move(assembler).take();
}

} // namespace

void gatherOnFirstRank(const Executor &executor, const std::function<void(const Gather &)> &lead) {
  // A rank that is blocked on the host would not notice that its device has failed its peers.
  executor.getBackend().synchronize();
  World &world = executor.getWorld();
  if (world.rank() != 0) {
    for (auto request = world.receiveValue<GatherRequest>(0); request.bytes.size() > 0;
         request = world.receiveValue<GatherRequest>(0))
      world.send(0, fetchOwn(executor, request));
    return;
  }
  lead(std::bind_front(gather, std::cref(executor)));
  for (int64_t rank = 1; rank < world.size(); ++rank)
    world.sendValue(rank, GatherRequest());
}

} // namespace graft::runtime
