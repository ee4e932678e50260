// The rules of the ops in MeshOps.td, as one rank sees them.

#include "graft/Dialect/Ranks.h"
#include "graft/Dialect/Sharding.h"
#include "graft/Support/Layout.h"

using namespace mlir;
using namespace graft;

OpFoldResult ReshardOp::fold(FoldAdaptor) {
  if (auto inner = getInput().getDefiningOp<ReshardOp>())
    if (inner.getInput().getType() == getType() && !isPartial(shardingOf(getType())))
      return inner.getInput();
  return getInput().getType() == getType() ? getInput() : Value();
}

LogicalResult ShardTokensOp::verify() {
  if (shardingOf(getInput()) || !splitsTokens(shardingOf(getType())))
    return emitOpError() << "must take all tokens, and give a share of them";
  return success();
}

WaitOp StartOp::getWait() { return cast<WaitOp>(*getTransfer().user_begin()); }
StartOp WaitOp::getStart() { return getTransfer().getDefiningOp<StartOp>(); }

Axis StartOp::getCommunicationAxis() { return getAxis(); }

/// In an all-to-all, the side that has a share of the token dim for each rank.
static ValueRange getShares(StartOp start) {
  return start.getInputs().size() > 1 ? ValueRange(start.getInputs())
                                      : ValueRange(start.getWait().getOutputs());
}

bool StartOp::matchesPeer(Operation *peer) {
  auto other = cast<StartOp>(peer);
  if (getProperties() != other.getProperties() || getNumOperands() != other.getNumOperands())
    return false;
  if (getKind() == Collective::AllToAll)
    return llvm::equal(getShares(*this).getTypes(), getShares(other).getTypes());
  return llvm::equal(getInputs().getTypes(), other.getInputs().getTypes()) &&
         llvm::equal(getWait().getResultTypes(), other.getWait().getResultTypes());
}

int64_t StartOp::countRanks() {
  Mesh mesh = getMesh(*this);
  DenseI64ArrayAttr stages = getStagesAttr();
  return stages ? stages.size() * mesh[getAxis() - Axis::Pipeline] : mesh[getAxis()];
}

int64_t StartOp::getStagingBytes(int64_t tokenCapacity) {
  if (getKind() == Collective::AllToAll)
    return 0;
  int64_t ranks = countRanks();
  int64_t bytes = 0;
  for (auto [input, output] : llvm::zip(getInputs(), getWait().getOutputs())) {
    RankedTensorType part = tensorTypeOf(getKind() == Collective::ReduceScatter ? output : input);
    bool isPerToken = hasTokenDim(part);
    if (getKind() == Collective::AllReduce) {
      int64_t tokens =
          isPerToken ? roundUp(extentOf(part).capacity(tokenCapacity), kTokenAlignment) : 1;
      part = RankedTensorType::get({ceilDiv(countStaticElements(part.getShape()) * tokens, ranks)},
                                   part.getElementType());
    }
    int64_t partBytes = getBufferBytes(part, tokenCapacity);
    bool packs = !isPerToken && isPacked(std::ssize(getInputs()), ranks, partBytes);
    bytes += graft::getStagingBytes(getKind() != Collective::AllGather, packs, ranks, partBytes);
  }
  return bytes;
}

int64_t WaitOp::getOutputBytes(unsigned index, int64_t tokenCapacity) {
  StartOp start = getStart();
  RankedTensorType type = tensorTypeOf(getResult(index));
  if (start.getKind() == Collective::AllGather && !hasTokenDim(type)) {
    RankedTensorType part = tensorTypeOf(start.getInputs()[index]);
    type = part.clone({start.countRanks(), part.getNumElements()});
  }
  return getBufferBytes(type, tokenCapacity);
}

LogicalResult StartOp::verify() {
  if (getInputs().empty())
    return emitOpError() << "needs at least one input";
  if (!getTransfer().hasOneUse() || !isa<WaitOp>(*getTransfer().user_begin()) ||
      getWait()->getBlock() != (*this)->getBlock())
    return emitOpError() << "needs exactly one wait, in its block";
  if (getStages() && !includes(getAxis(), Axis::Pipeline))
    return emitOpError() << "can have stages only if its axis includes pp";
  int64_t previous = -1;
  for (int64_t stage : getStages().value_or(ArrayRef<int64_t>()))
    if (stage <= std::exchange(previous, stage) || stage >= getMesh(*this)[Axis::Pipeline])
      return emitOpError() << "needs ascending stages below " << getMesh(*this)[Axis::Pipeline];
  if (countRanks() < 2)
    return emitOpError() << "needs at least two ranks along " << stringifyAxis(getAxis());
  return success();
}

/// Whether `ranks` tensors of type `part` make one of type `whole`.
static bool isPartOf(RankedTensorType part, RankedTensorType whole, StartOp start) {
  int64_t ranks = start.countRanks();
  if (hasTokenDim(whole))
    return start.getAxis() == Axis::Tensor && !shardingOf(whole) &&
           part == withSharding(whole, getTokenSharding(start.getContext(), ranks));
  return !shardingOf(whole) && whole.getRank() > 0 && part == getDataParallelShard(whole, ranks);
}

static LogicalResult verifyAllToAllOfExperts(StartOp start, WaitOp wait) {
  if (start.getInputs().size() == 1 && wait.getOutputs().size() == 1) {
    Type routed = start.getInputs().front().getType();
    Type received = wait.getOutputs().front().getType();
    if (extentOf(routed).kind == ExtentKind::Received)
      std::swap(routed, received);
    const Extent extent = extentOf(received);
    if (extent.kind == ExtentKind::Received && extent == extent.whole() &&
        routed == withExtent(received, {.kind = ExtentKind::Routed, .factor = extent.factor}))
      return success();
  }
  return wait.emitOpError() << "needs an all_to_all along ep to take one tensor between the "
                            << "extents routed and received";
}

/// Whether `share` is this rank's part of the token dim of `whole`.
static bool isShareOf(RankedTensorType share, RankedTensorType whole, StartOp start) {
  if (start.getAxis() != Axis::Context)
    return isPartOf(share, whole, start);
  return !share.getEncoding() &&
         whole == withExtent(share, {.kind = ExtentKind::Context, .factor = start.countRanks()});
}

static LogicalResult verifyAllToAll(StartOp start, WaitOp wait) {
  if (start.getAxis() == Axis::Expert)
    return verifyAllToAllOfExperts(start, wait);
  ValueRange shares = getShares(start);
  ValueRange wholes =
      start.getInputs().size() > 1 ? ValueRange(wait.getOutputs()) : ValueRange(start.getInputs());
  int64_t own =
      getMesh(start).indexAlong(start.getAxis(), getPosition(start->getParentOfType<ModuleOp>()));
  if (std::ssize(shares) == start.countRanks() && own < std::ssize(shares) && wholes.size() == 1 &&
      hasTokenDim(wholes.front().getType()) &&
      isShareOf(tensorTypeOf(shares[own]), tensorTypeOf(wholes.front()), start) &&
      llvm::all_of(shares, [&](Value share) { return extentOf(share) == extentOf(shares[own]); }))
    return success();
  return wait.emitOpError() << "needs an all_to_all to go between one tensor, and a share of the "
                            << "token dim for each of " << start.countRanks()
                            << " ranks, of which its own fits that tensor";
}

LogicalResult WaitOp::verify() {
  StartOp start = getStart();
  if (start && start.getKind() == Collective::AllToAll)
    return verifyAllToAll(start, *this);
  if (!start || start.getInputs().size() != getOutputs().size())
    return emitOpError() << "needs a start with an input for each of its outputs";
  for (auto [input, output] : llvm::zip(start.getInputs(), getOutputs())) {
    RankedTensorType from = tensorTypeOf(input);
    RankedTensorType to = tensorTypeOf(output);
    bool isValid = isFloatTensor(from) && from == to && !shardingOf(from);
    if (start.getKind() == Collective::AllGather)
      isValid = isPartOf(from, to, start);
    else if (start.getKind() == Collective::ReduceScatter)
      isValid = isFloatTensor(from) && isPartOf(to, from, start);
    if (!isValid)
      return emitOpError() << "cannot get " << to << " from " << from << " by "
                           << stringifyCollective(start.getKind()) << " among "
                           << start.countRanks() << " ranks";
  }
  return success();
}
