#include "Gathering.h"

#include "graft/Runtime/Assembly.h"
#include "graft/Runtime/Error.h"

namespace graft::runtime {
namespace {

/// Rank 0 asks for a buffer by its id, and for this when it is done.
constexpr BufferId kNoMore = ~BufferId{0};

std::vector<std::byte> fetchFrom(const Executor &executor, int64_t rank, BufferId buffer,
                                 const TensorType &type) {
  if (rank == 0)
    return executor.fetch(buffer);
  std::vector<std::byte> bytes(type.bytes(0));
  executor.getWorld().sendValue(rank, buffer);
  executor.getWorld().receive(rank, bytes);
  return bytes;
}

BufferId bufferOf(const Parameter &parameter, Held held) {
  return held == Held::Value ? parameter.buffer : parameter.state.at("gradient");
}

std::vector<std::byte> gather(const Executor &executor, const WholeParameter &whole, Held held) {
  const Mesh &mesh = executor.getProgram().mesh;
  if (mesh.ranks() == 1)
    return executor.fetch(bufferOf(whole.common(), held));

  TensorAssembler assembler(whole.type);
  for (const ParameterPart &part : whole.parts)
    for (int64_t dataIndex = 0; dataIndex < mesh.dp; ++dataIndex) {
      const int64_t rank = mesh.rankOf({.tp = part.tensorIndex, .pp = part.stage, .dp = dataIndex});
      const std::vector<std::byte> bytes =
          fetchFrom(executor, rank, bufferOf(part.parameter, held), part.bufferType);
      if (!assembler.add(findBoxes(part, mesh.shardOf(dataIndex)), part.bufferType.shape, bytes))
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
    for (auto buffer = world.receiveValue<BufferId>(0); buffer != kNoMore;
         buffer = world.receiveValue<BufferId>(0))
      world.send(0, executor.fetch(buffer));
    return;
  }
  lead([&](const WholeParameter &whole, Held held) { return gather(executor, whole, held); });
  for (int64_t rank = 1; rank < world.size(); ++rank)
    world.sendValue(rank, kNoMore);
}

} // namespace graft::runtime
