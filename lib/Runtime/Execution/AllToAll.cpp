#include "AllToAll.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Extents.h"

namespace graft::runtime {
namespace {

/// One side has this rank's share of the token dim, for each rank. The other has the whole dim.
struct Sides {
  std::vector<Tensor> shares;
  Tensor whole;
  bool sendsShares;
};

class AllToAll final : public Collective {
public:
  AllToAll(Sides operands, const std::vector<int64_t> &ranks, int64_t own, const Program &program,
           Backend &backend, Communicator &communicator)
      : sides(std::move(operands)), own(own), backend(backend), communicator(communicator) {
    const auto link = [&](int64_t member, const Tensor &tensor, bool sends) {
      return communicator.createTransfer(
          {sends, ranks[member], tensor.data, tensor.type.bytes(program.tokenCapacity), ranks});
    };
    for (int64_t member = 0; member < std::ssize(ranks); ++member)
      if (member != own)
        peers.push_back({member, link(member, sides.shares[member], sides.sendsShares),
                         link(member, sides.whole, !sides.sendsShares)});
  }

  void start(int64_t length) override {
    const auto shareOf = [&](int64_t member) {
      return findShare(length, member, std::ssize(sides.shares));
    };
    const int64_t tokenBytes = countBytes(sides.whole.type, 1);
    communicator.beginGroup();
    for (const Peer &peer : peers) {
      const Interval range = shareOf(peer.member);
      peer.ofShare->start(countBytes(sides.shares[peer.member].type, shareOf(own).size()));
      peer.ofWhole->startAt(range.begin * tokenBytes, range.size() * tokenBytes);
    }
    communicator.endGroup();

    std::byte *share = sides.shares[own].data;
    std::byte *inWhole = sides.whole.data + shareOf(own).begin * tokenBytes;
    backend.copyOnDevice(sides.sendsShares ? inWhole : share, sides.sendsShares ? share : inWhole,
                         shareOf(own).size() * tokenBytes);
  }

  void wait() override {
    for (const Peer &peer : peers) {
      peer.ofShare->wait();
      peer.ofWhole->wait();
    }
  }

private:
  struct Peer {
    int64_t member;
    std::unique_ptr<Transfer> ofShare, ofWhole;
  };

  Sides sides;
  int64_t own;
  Backend &backend;
  Communicator &communicator;
  std::vector<Peer> peers;
};

/// Whether `share` is one rank's part of the token dim of `whole`, along `axis`.
bool isShareAlong(Axis axis, const TensorType &share, const TensorType &whole) {
  if (axis != Axis::Context)
    return axis == Axis::Tensor && isShareOf(share, whole);
  TensorType expected = whole;
  expected.extent = {};
  return whole.extent.kind == ExtentKind::Context && share == expected;
}

} // namespace

std::unique_ptr<Collective> createAllToAll(const CollectiveStart &start,
                                           const KernelRequest &request, const Program &program,
                                           Backend &backend, Communicator &communicator) {
  std::vector<Tensor> inputs;
  for (const std::optional<Tensor> &input : request.inputs)
    if (input)
      inputs.push_back(*input);
  const bool sendsShares = inputs.size() > 1;
  const std::vector<Tensor> &shares = sendsShares ? inputs : request.outputs;
  const std::vector<Tensor> &wholes = sendsShares ? request.outputs : inputs;
  const int64_t own = program.mesh.indexAlong(start.axis, program.position);
  const auto isLikeOwn = [&](const Tensor &it) {
    return it.type.hasTokenDim() && it.type.extent == shares[own].type.extent;
  };
  if (shares.size() != start.ranks.size() || wholes.size() != 1 ||
      !isShareAlong(start.axis, shares[own].type, wholes.front().type) ||
      !std::ranges::all_of(shares, isLikeOwn))
    throw InputError("an all_to_all goes along tp or cp, between one tensor and a share of the "
                     "token dim for each rank");
  return std::make_unique<AllToAll>(Sides{shares, wholes.front(), sendsShares}, start.ranks, own,
                                    program, backend, communicator);
}

} // namespace graft::runtime
