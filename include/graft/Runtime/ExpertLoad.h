#ifndef GRAFT_RUNTIME_EXPERTLOAD_H
#define GRAFT_RUNTIME_EXPERTLOAD_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Program.h"
#include "graft/Runtime/World.h"

namespace graft::runtime {

/// How a step's tokens spread over the experts of some layers. It follows from whole counts, so
/// neither the packing nor the mesh changes it.
struct ExpertLoad {
  /// The busiest expert's rows over the mean of its layer.
  double largest = 0;
  /// Those that got no row, out of `experts`.
  int64_t unused = 0;
  int64_t experts = 0;

  /// That of both, which must be of different layers.
  ExpertLoad join(const ExpertLoad &other) const;
};

/// Counts each expert's rows in the forward passes of training. The routers' offsets wait in the
/// back end's memory, so that one copy reads them all.
class ExpertLoadLog {
public:
  /// With more between two reads, it has to wait for the device to make room.
  static constexpr int64_t kMaxMicroBatches = 64;

  /// The arguments must outlive this.
  ExpertLoadLog(const Program &program, Backend &backend);

  /// Whether it is a routing that this rank counts.
  bool counts(const Instruction &instruction) const { return layerOf.contains(&instruction); }
  /// What runs `kernel`, that of such an instruction, and then logs the offsets that it left.
  std::unique_ptr<Kernel> watch(const Instruction &instruction, std::unique_ptr<Kernel> kernel,
                                const std::byte *offsets);

  /// All ranks must call it. One rank of each stage gets the load of that stage's layers since the
  /// last call, and the others get none.
  ExpertLoad read(World &world);

private:
  class WatchedKernel;

  /// Its experts' part of `rows`.
  struct Layer {
    int64_t first, experts;
  };

  void add(const Layer &layer, const std::byte *offsets);
  void drain();

  Backend &backend;
  /// The ranks that route other tokens through the same layers, this one included.
  std::vector<int64_t> peers;
  std::map<const Instruction *, Layer> layerOf;
  /// For each expert of each layer.
  std::vector<int64_t> rows, rowsOfPeer;
  /// The layers whose offsets are in `log`, end to end.
  std::vector<Layer> logged;
  int64_t loggedOffsets = 0;
  std::vector<int32_t> hostLog;
  Backend::Memory log;
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_EXPERTLOAD_H
