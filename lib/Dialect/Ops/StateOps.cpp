// The rules of the ops in StateOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

/// Null, after an error, unless `name` is a `SlotOp`.
template <typename SlotOp>
static SlotOp resolve(Operation *user, FlatSymbolRefAttr name, SymbolTableCollection &symbolTable,
                      StringRef expected) {
  auto slot = symbolTable.lookupNearestSymbolFrom<SlotOp>(user, name);
  if (!slot)
    user->emitOpError() << "refers to " << name << ", which is not a " << expected;
  return slot;
}

static LogicalResult verifySameShape(Operation *op, Type type, SlotOpInterface slot) {
  if (cast<ShapedType>(type).getShape() == cast<ShapedType>(slot.getType()).getShape())
    return success();
  InFlightDiagnostic error = op->emitOpError()
                             << "needs the shape of " << slot.getType() << ", but has " << type;
  error.attachNote(slot.getLoc()) << "declared here";
  return error;
}

static LogicalResult verifyStore(Operation *op, Value value, FlatSymbolRefAttr name,
                                 SymbolTableCollection &symbolTable) {
  auto state = resolve<StateOp>(op, name, symbolTable, "state");
  return state ? verifySameShape(op, value.getType(), state) : failure();
}

LogicalResult ParameterOp::verify() {
  RankedTensorType type = getTensorType();
  if (getTrainable() && !type.getElementType().isF32())
    return emitOpError() << "is trainable, so it must be f32, not " << type.getElementType();
  if (getTrainable() && getOffloaded())
    return emitOpError() << "is trainable, so it cannot be offloaded";
  const int64_t rank = getWholeType().getRank();
  if (getTransposed() && rank != 2 && rank != 3)
    return emitOpError() << "is transposed, so it must be a matrix, or a stack of them";
  if ((getPieces() || getStacking()) && rank != 3)
    return emitOpError() << "has pieces or a stacking, so it must be a stack of matrices";
  if (getStacking() && *getStacking() != "rows" && *getStacking() != "elements")
    return emitOpError() << "has the stacking '" << *getStacking() << "', not rows or elements";
  if ((getKeys() && getKeys()->empty()) || (getInitKeys() && getInitKeys()->empty()))
    return emitOpError() << "needs at least one key";
  if ((getInitNormal() || getInitKeys() || getRowsOf() || getOneHot()) && !getInitBound())
    return emitOpError() << "says how it starts, so it needs an init_bound";
  if (getRowsOf().has_value() != getRows().has_value())
    return emitOpError() << "needs both rows_of and rows, or neither";
  ArrayRef<int64_t> shape = getWholeType().getShape();
  if (getRows() && (shape.size() != 2 || shape[0] != getRowsAttr().size()))
    return emitOpError() << "must be a matrix with a row for each of its rows";
  if (getOneHot() && (shape.size() != 2 || shape[1] != getOneHotAttr().size()))
    return emitOpError() << "must be a matrix with a column for each index of one_hot";
  if (getRoundingSeed() && !isa<QuantizedType>(getGatheredType().getElementType()))
    return emitOpError() << "has a rounding_seed, so it must be quantized";
  return success();
}

LogicalResult StateOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  auto parameter = resolve<ParameterOp>(*this, getParameterAttr(), symbolTable, "parameter");
  if (!parameter)
    return failure();
  if (!llvm::is_contained({Role::PartialGradient, Role::GatheredCopy, Role::WeightNorm}, getRole()))
    return verifySameShape(*this, getType(), parameter);
  if (cast<ShapedType>(getType()).getShape() != parameter.getGatheredType().getShape())
    return emitOpError() << "needs the shape of " << parameter.getGatheredType() << ", but has "
                         << getType();
  return success();
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  auto slot = resolve<SlotOpInterface>(*this, getSlotAttr(), symbolTable, "parameter or state");
  if (!slot)
    return failure();
  if (slot.getType() == getType())
    return success();
  InFlightDiagnostic error = emitOpError() << "gives " << getType() << ", but " << getSlotAttr()
                                           << " holds " << slot.getType();
  error.attachNote(slot.getLoc()) << "declared here";
  return error;
}

LogicalResult WriteOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return verifyStore(*this, getValue(), getSlotAttr(), symbolTable);
}

LogicalResult AccumulateOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return verifyStore(*this, getValue(), getSlotAttr(), symbolTable);
}

LogicalResult graft::verifyAccumulation(Operation *op, FlatSymbolRefAttr slot,
                                        ArrayRef<int64_t> shape,
                                        SymbolTableCollection &symbolTable) {
  auto state = resolve<StateOp>(op, slot, symbolTable, "state");
  if (!state)
    return failure();
  auto product = RankedTensorType::get(shape, Float32Type::get(op->getContext()));
  if (state.getType() == product)
    return success();
  InFlightDiagnostic error = op->emitOpError() << "adds " << product << ", but " << slot
                                               << " holds " << state.getType();
  error.attachNote(state.getLoc()) << "declared here";
  return error;
}

LogicalResult AccumulateWeightGradOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return verifyAccumulation(*this, getSlotAttr(), {featuresOf(getLhs()), featuresOf(getRhs())},
                            symbolTable);
}

Cost AccumulateWeightGradOp::getCost() { return countWeightGrad(getLhs(), getRhs()); }

LogicalResult ClearOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  return success(resolve<StateOp>(*this, getSlotAttr(), symbolTable, "state") != nullptr);
}

LogicalResult AdamWOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  auto parameter = resolve<ParameterOp>(*this, getParameterAttr(), symbolTable, "parameter");
  if (!parameter)
    return failure();
  if (!parameter.getTrainable())
    return emitOpError() << "updates " << getParameterAttr() << ", which is frozen";

  for (auto [name, role] :
       {std::pair(getGradientAttr(), Role::Gradient), std::pair(getExpAvgAttr(), Role::ExpAvg),
        std::pair(getExpAvgSqAttr(), Role::ExpAvgSq)}) {
    auto state = resolve<StateOp>(*this, name, symbolTable, "state");
    if (!state)
      return failure();
    if (state.getRole() != role || state.getParameterAttr() != getParameterAttr() ||
        state.getType() != parameter.getType())
      return emitOpError() << "needs " << name << " to be the f32 " << stringifyRole(role) << " of "
                           << getParameterAttr();
  }
  return success();
}

std::optional<float> graft::getScalarConstant(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || constant.getValue().getNumElements() != 1)
    return std::nullopt;
  return constant.getValue().getSplatValue<float>();
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }
