// A collective is one NCCL group. It has a call for each large tensor, straight from its input to
// its output, and a call for each element type among the rest, in place in the staging buffer.

#include "Collective.h"

#include "Staging.h"

#include <map>

namespace graft::runtime::cuda::nccl {
namespace {

using enum CollectiveKind;

/// Tensors of one element type that share a call. None has a token dim.
struct Pack {
  std::vector<StagedTensor> tensors;
  Stretches stretches;
};

class NcclCollective final : public Collective {
public:
  NcclCollective(const CollectiveRequest &request, Network &network)
      : request(request), network(network), team(network.teamOf(request.ranks)) {
    std::map<ElementType, std::vector<CollectiveOperand>> staged;
    for (const CollectiveOperand &operand : request.operands) {
      if (request.isPacked(operand) || needsZeros(operand))
        staged[operand.element].push_back(operand);
      else
        direct.push_back(operand);
    }
    std::byte *next = request.staging;
    for (const auto &[element, operands] : staged) {
      // Packing a lone tensor would save no call.
      if (operands.size() == 1 && !needsZeros(operands.front())) {
        direct.push_back(operands.front());
        continue;
      }
      const Pack &pack = packs[element] = layOut(operands, next);
      next = pack.stretches.of(pack.stretches.members);
    }
  }

  void start(int64_t tokens) override {
    network.followKernels();
    moveAll(request.kind == ReduceScatter ? Move::PackAll : Move::PackOwn);

    network.beginGroup();
    for (const CollectiveOperand &operand : direct)
      network.addCollective(team, request.kind, operand.element, operand.input, operand.output,
                            callBytes(operand, tokens));
    for (const auto &[element, pack] : packs) {
      std::byte *all = pack.stretches.first;
      std::byte *own = pack.stretches.of(pack.stretches.ownMember);
      network.addCollective(team, request.kind, element, request.kind == AllGather ? own : all,
                            request.kind == ReduceScatter ? own : all, pack.stretches.bytes);
    }
    network.endGroup(team);

    moveAll(request.kind == AllGather ? Move::UnpackAll : Move::UnpackOwn);
    network.record(done);
  }

  void wait() override { network.holdKernelsFor(done); }

private:
  /// NCCL reads equal parts, and this input ends before the last of them does.
  bool needsZeros(const CollectiveOperand &operand) const {
    return request.kind == ReduceScatter && !operand.perToken &&
           operand.partElements * team.size != operand.elements;
  }

  /// As `Network::addCollective` takes them.
  int64_t callBytes(const CollectiveOperand &operand, int64_t tokens) const {
    return request.kind == AllReduce ? operand.wholeBytes(tokens)
                                     : request.partBytes(operand, tokens);
  }

  Pack layOut(const std::vector<CollectiveOperand> &operands, std::byte *first) const {
    // An all-reduce does not cut its tensors, so they lie end to end in one stretch.
    const bool cuts = request.kind != AllReduce;
    Pack pack{{}, {first, 0, cuts ? team.size : 1, cuts ? team.ownMember : 0}};
    for (const CollectiveOperand &operand : operands) {
      const int64_t partBytes = callBytes(operand, /*tokens=*/0);
      pack.tensors.push_back({.input = operand.input,
                              .output = operand.output,
                              .wholeBytes = operand.wholeBytes(/*tokens=*/0),
                              .partBytes = partBytes,
                              .stretchOffsetBytes = pack.stretches.bytes});
      pack.stretches.bytes += roundUp(partBytes, kVectorBytes);
    }
    return pack;
  }

  void moveAll(Move move) const {
    for (const auto &[element, pack] : packs)
      moveParts(move, pack.tensors, pack.stretches, network.getStream());
  }

  const CollectiveRequest request;
  Network &network;
  const Team &team;
  Event done = createEvent();
  std::vector<CollectiveOperand> direct;
  std::map<ElementType, Pack> packs;
};

} // namespace

std::unique_ptr<Collective> createCollective(const CollectiveRequest &request, Network &network) {
  return std::make_unique<NcclCollective>(request, network);
}

} // namespace graft::runtime::cuda::nccl
