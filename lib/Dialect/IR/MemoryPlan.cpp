// How a memory plan is recorded in the IR.

#include "graft/Dialect/MemoryPlan.h"

#include "graft/Support/Layout.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

static constexpr StringLiteral kOffset = GraftDialect::OffsetAttrHelper::getNameStr();
static constexpr StringLiteral kOffsets = GraftDialect::OffsetsAttrHelper::getNameStr();
static constexpr StringLiteral kTokenCapacity = GraftDialect::TokenCapacityAttrHelper::getNameStr();
static constexpr StringLiteral kStateBytes = GraftDialect::StateBytesAttrHelper::getNameStr();
static constexpr StringLiteral kActivationBytes =
    GraftDialect::ActivationBytesAttrHelper::getNameStr();
static constexpr StringLiteral kOffloadedWeightBytes =
    GraftDialect::OffloadedWeightBytesAttrHelper::getNameStr();
static constexpr StringLiteral kOffloadedActivationBytes =
    GraftDialect::OffloadedActivationBytesAttrHelper::getNameStr();

static std::optional<int64_t> asInteger(Attribute attribute) {
  auto integer = dyn_cast_or_null<IntegerAttr>(attribute);
  if (!integer || !integer.getType().isSignlessInteger(64))
    return std::nullopt;
  return integer.getInt();
}

bool graft::isOffloadedWeight(Operation *op) {
  auto parameter = dyn_cast_if_present<ParameterOp>(op);
  return parameter && parameter.getOffloaded();
}

std::optional<int64_t> graft::getStateOffset(Operation *op) {
  return asInteger(op->getDiscardableAttr(kOffset));
}

void graft::setStateOffset(Operation *op, int64_t offsetBytes) {
  op->setDiscardableAttr(kOffset, Builder(op).getI64IntegerAttr(offsetBytes));
}

std::optional<int64_t> graft::getActivationOffset(Value owner) {
  if (auto argument = dyn_cast<BlockArgument>(owner)) {
    if (auto loop = dyn_cast<ForTilesOp>(argument.getOwner()->getParentOp())) {
      std::optional<ArrayRef<int64_t>> offsets = loop.getTileOffsets();
      return offsets ? std::optional((*offsets)[argument.getArgNumber()]) : std::nullopt;
    }
    auto function = cast<FuncOp>(argument.getOwner()->getParentOp());
    return asInteger(function.getArgAttr(argument.getArgNumber(), kOffset));
  }
  auto offsets =
      dyn_cast_or_null<DenseI64ArrayAttr>(owner.getDefiningOp()->getDiscardableAttr(kOffsets));
  if (!offsets)
    return std::nullopt;
  return offsets[cast<OpResult>(owner).getResultNumber()];
}

void graft::setActivationOffset(Value owner, int64_t offsetBytes) {
  Builder builder(owner.getContext());
  auto replace = [&](Attribute old, size_t count, size_t index) {
    auto known = dyn_cast_or_null<DenseI64ArrayAttr>(old);
    SmallVector<int64_t> offsets(known ? known.asArrayRef() : ArrayRef<int64_t>());
    offsets.resize(count);
    offsets[index] = offsetBytes;
    return builder.getDenseI64ArrayAttr(offsets);
  };
  if (auto result = dyn_cast<OpResult>(owner)) {
    Operation *op = result.getOwner();
    op->setDiscardableAttr(kOffsets, replace(op->getDiscardableAttr(kOffsets), op->getNumResults(),
                                             result.getResultNumber()));
    return;
  }
  Block *block = owner.getParentBlock();
  const unsigned index = cast<BlockArgument>(owner).getArgNumber();
  if (auto loop = dyn_cast<ForTilesOp>(block->getParentOp()))
    loop.setTileOffsetsAttr(replace(loop.getTileOffsetsAttr(), block->getNumArguments(), index));
  else
    cast<FuncOp>(block->getParentOp())
        .setArgAttr(index, kOffset, builder.getI64IntegerAttr(offsetBytes));
}

std::optional<PlanSizes> graft::getPlanSizes(ModuleOp module) {
  std::optional<int64_t> tokens = asInteger(module->getDiscardableAttr(kTokenCapacity));
  std::optional<int64_t> state = asInteger(module->getDiscardableAttr(kStateBytes));
  std::optional<int64_t> activations = asInteger(module->getDiscardableAttr(kActivationBytes));
  if (!tokens || *tokens < 1 || *tokens > kMaxTokenCapacity || !state || !activations)
    return std::nullopt;
  auto optionalSize = [&](StringRef name) {
    return asInteger(module->getDiscardableAttr(name)).value_or(0);
  };
  return PlanSizes{.tokenCapacity = *tokens,
                   .stateBytes = *state,
                   .activationBytes = *activations,
                   .offloadedWeightBytes = optionalSize(kOffloadedWeightBytes),
                   .offloadedActivationBytes = optionalSize(kOffloadedActivationBytes)};
}

void graft::setPlanSizes(ModuleOp module, const PlanSizes &sizes) {
  Builder builder(module);
  module->setDiscardableAttr(kTokenCapacity, builder.getI64IntegerAttr(sizes.tokenCapacity));
  module->setDiscardableAttr(kStateBytes, builder.getI64IntegerAttr(sizes.stateBytes));
  module->setDiscardableAttr(kActivationBytes, builder.getI64IntegerAttr(sizes.activationBytes));
  for (auto [name, bytes] : {std::pair(kOffloadedWeightBytes, sizes.offloadedWeightBytes),
                             std::pair(kOffloadedActivationBytes, sizes.offloadedActivationBytes)})
    if (bytes != 0)
      module->setDiscardableAttr(name, builder.getI64IntegerAttr(bytes));
}

SmallVector<FlatSymbolRefAttr, 4> graft::getChangedSlots(Operation *op) {
  if (auto writer = dyn_cast<SlotWriterOpInterface>(op))
    return writer.getChangedSlots();
  return {};
}
