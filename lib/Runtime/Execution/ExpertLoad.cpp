#include "graft/Runtime/ExpertLoad.h"

#include "Distributed/Groups.h"

#include <numeric>

namespace graft::runtime {

static constexpr int64_t kBytesOfOffset = sizeof(int32_t);

ExpertLoad ExpertLoad::join(const ExpertLoad &other) const {
  return {std::max(largest, other.largest), unused + other.unused, experts + other.experts};
}

class ExpertLoadLog::WatchedKernel final : public Kernel {
public:
  WatchedKernel(ExpertLoadLog &owner, const Layer &layer, std::unique_ptr<Kernel> kernel,
                const std::byte *offsets)
      : owner(owner), layer(layer), kernel(std::move(kernel)), offsets(offsets) {}

  int64_t workspaceBytes() const override { return kernel->workspaceBytes(); }

  void run(const Rows &batch, std::byte *workspace) override {
    kernel->run(batch, workspace);
    owner.add(layer, offsets);
  }

private:
  ExpertLoadLog &owner;
  Layer layer;
  std::unique_ptr<Kernel> kernel;
  const std::byte *offsets;
};

/// 0 unless it is a routing. Its kernel refuses one that is malformed.
static int64_t countRoutedExperts(const Program &program, const Instruction &instruction) {
  if (instruction.op != "sort_choices" || instruction.outputs.empty())
    return 0;
  return std::max<int64_t>(program.typeOf(instruction.outputs.back()).staticElements() - 1, 0);
}

ExpertLoadLog::ExpertLoadLog(const Program &program, Backend &backend) : backend(backend) {
  // Tensor-parallel ranks all route the same tokens.
  if (program.position[Axis::Tensor] != 0)
    return;
  int64_t experts = 0;
  for (const auto &[id, function] : program.functions)
    for (const Instruction &instruction : function.instructions)
      if (const int64_t count = countRoutedExperts(program, instruction);
          count != 0 && id.kind == FunctionKind::Forward) {
        layerOf[&instruction] = {experts, count};
        experts += count;
      }
  if (experts == 0)
    return;
  peers = ranksAlong(Axis::Batch, program.mesh, program.position);
  rows.resize(experts);
  rowsOfPeer.resize(experts);
  logged.reserve(kMaxMicroBatches * layerOf.size());
  hostLog.resize(kMaxMicroBatches * (experts + layerOf.size()));
  log = backend.allocate(std::ssize(hostLog) * kBytesOfOffset);
}

std::unique_ptr<Kernel> ExpertLoadLog::watch(const Instruction &instruction,
                                             std::unique_ptr<Kernel> kernel,
                                             const std::byte *offsets) {
  return std::make_unique<WatchedKernel>(*this, layerOf.at(&instruction), std::move(kernel),
                                         offsets);
}

void ExpertLoadLog::add(const Layer &layer, const std::byte *offsets) {
  const int64_t count = layer.experts + 1;
  if (loggedOffsets + count > std::ssize(hostLog) || logged.size() == logged.capacity())
    drain();
  backend.copyOnDevice(log.get() + loggedOffsets * kBytesOfOffset, offsets, count * kBytesOfOffset);
  loggedOffsets += count;
  logged.push_back(layer);
}

void ExpertLoadLog::drain() {
  backend.copyToHost(std::as_writable_bytes(std::span(hostLog).first(loggedOffsets)), log.get());
  const int32_t *offsets = hostLog.data();
  for (const Layer &layer : logged) {
    for (int64_t expert = 0; expert < layer.experts; ++expert)
      rows[layer.first + expert] += offsets[expert + 1] - offsets[expert];
    offsets += layer.experts + 1;
  }
  logged.clear();
  loggedOffsets = 0;
}

static ExpertLoad measureLayer(std::span<const int64_t> rows) {
  const int64_t total = std::reduce(rows.begin(), rows.end());
  if (total == 0)
    return {};
  const int64_t experts = std::ssize(rows);
  return {static_cast<double>(std::ranges::max(rows) * experts) / static_cast<double>(total),
          std::ranges::count(rows, 0), experts};
}

ExpertLoad ExpertLoadLog::read(World &world) {
  if (layerOf.empty())
    return {};
  drain();
  ExpertLoad load;
  if (world.rank() == peers.front()) {
    for (const int64_t peer : std::span(peers).subspan(1)) {
      world.receive(peer, std::as_writable_bytes(std::span(rowsOfPeer)));
      std::ranges::transform(rows, rowsOfPeer, rows.begin(), std::plus());
    }
    for (const auto &[instruction, layer] : layerOf)
      load = load.join(measureLayer(std::span(rows).subspan(layer.first, layer.experts)));
  } else {
    world.send(peers.front(), std::as_bytes(std::span(rows)));
  }
  std::ranges::fill(rows, 0);
  return load;
}

} // namespace graft::runtime
