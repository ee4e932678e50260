// Upstream's collectives take equal parts, so shorter ones are padded with zeros on the way.

#include "Exchange.h"
#include "Grid.h"
#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

static Value lowerShardTokens(Frame &frame, ShardTokensOp op) {
  return frame.takeShare(op.getInput());
}

/// `tensor`, whose token dim is that of `own`, with zeros up to `rows` rows.
static Value padTokens(Frame &frame, Loops &own, Value tensor, const Scalar &rows) {
  return own.place(tensor, Loops(frame.getBuilder(), rows).fill(tensorTypeOf(tensor), 0));
}

static Value lowerAllGather(Frame &frame, StartOp start, Value part, ArrayRef<int64_t> whole) {
  if (hasTokenDim(part.getType()))
    part = padTokens(frame, frame.getLoopsOfShare(), part, frame.getShareCapacity());
  Value parts = buildOnGrid(frame, Collective::AllGather, start.getAxis(), part);
  return frame.getLoopsOfAll().crop(parts, whole);
}

static Value lowerReduceScatter(Frame &frame, StartOp start, Value term, ArrayRef<int64_t> part) {
  Loops &loops = frame.getLoopsOfAll();
  if (hasTokenDim(term.getType())) {
    term = padTokens(frame, loops, term, frame.getShareCapacity() * start.countRanks());
  } else if (part.front() * start.countRanks() != shapeOf(term).front()) {
    Shape padded(part);
    padded.front() *= start.countRanks();
    term = loops.place(term, loops.fill(tensorTypeOf(term).clone(padded), 0));
  }
  Value sum = buildOnGrid(frame, Collective::ReduceScatter, start.getAxis(), term);
  return frame.getLoopsOfShare().crop(sum, part);
}

/// A grid's axes cannot say that only some stages take part.
static ProcessGroups findGroupsOfStages(const Mesh &mesh, StartOp start) {
  ProcessGroups groups = {.numbers = {}, .size = start.countRanks()};
  for (int64_t process = 0; process < mesh.ranks(); ++process) {
    const MeshPosition position = mesh.positionOf(process);
    const int64_t number = llvm::is_contained(*start.getStages(), position[Axis::Pipeline])
                               ? mesh.indexAlong(Axis::All - start.getAxis(), position)
                               : -1;
    groups.numbers.push_back(static_cast<int32_t>(number));
  }
  return groups;
}

static Value lowerAllReduce(Frame &frame, StartOp start, Value term) {
  if (start.countRanks() == frame.getMesh()[start.getAxis()])
    return buildOnGrid(frame, Collective::AllReduce, start.getAxis(), term);
  return buildByExchange(frame.getBuilder(), Collective::AllReduce,
                         findGroupsOfStages(frame.getMesh(), start), term, tensorTypeOf(term));
}

/// Every share travels in the shape of the widest, so that one tensor holds them all.
static Results lowerAllToAll(Frame &frame, StartOp start, WaitOp wait) {
  const bool sendsShares = start.getInputs().size() > 1;
  const ValueRange shares = sendsShares ? ValueRange(start.getInputs()) : wait.getOutputs();
  Shape widest(shapeOf(shares.front()));
  for (Value share : shares)
    for (auto [extent, own] : llvm::zip(widest, shapeOf(share)))
      extent = std::max(extent, own);

  Loops &ofAll = frame.getLoopsOfAll(), &ofShare = frame.getLoopsOfShare();
  const Scalar capacity = frame.getShareCapacity();
  Value sent = Loops(frame.getBuilder(), capacity * start.countRanks())
                   .fill(tensorTypeOf(shares.front()).clone(widest), 0);
  for (auto [peer, input] : llvm::enumerate(start.getInputs()))
    sent = (sendsShares ? ofShare : ofAll).place(input, sent, capacity * peer);
  Value received = buildOnGrid(frame, Collective::AllToAll, start.getAxis(), sent);
  Results results;
  for (auto [peer, output] : llvm::enumerate(wait.getOutputs()))
    results.push_back(
        (sendsShares ? ofAll : ofShare).crop(received, shapeOf(output), capacity * peer));
  return results;
}

/// It stands for its `start` too, so each collective blocks.
static Results lowerWait(Frame &frame, WaitOp wait) {
  StartOp start = wait.getStart();
  if (start.getKind() == Collective::AllToAll)
    return lowerAllToAll(frame, start, wait);
  Results results;
  for (auto [operand, output] : llvm::zip(start.getInputs(), wait.getOutputs())) {
    Value input = loweredFormOf(operand);
    ArrayRef<int64_t> shape = cast<RankedTensorType>(lowerType(output.getType())).getShape();
    if (start.getKind() == Collective::AllGather)
      results.push_back(lowerAllGather(frame, start, input, shape));
    else if (start.getKind() == Collective::ReduceScatter)
      results.push_back(lowerReduceScatter(frame, start, input, shape));
    else
      results.push_back(lowerAllReduce(frame, start, input));
  }
  return results;
}

void addMeshRules(Rules &rules) {
  rules.add(lowerShardTokens);
  rules.add(lowerWait);
}

} // namespace graft::lowering
