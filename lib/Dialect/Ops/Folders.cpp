// Folds. Each keeps every value exactly, but for the sign of a zero.

#include "graft/Dialect/Ops.h"

using namespace mlir;
using namespace graft;

std::optional<float> graft::getScalarConstant(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || constant.getValue().getNumElements() != 1)
    return std::nullopt;
  return constant.getValue().getSplatValue<float>();
}

/// `source`, unless `op` also converts or broadcasts it.
static OpFoldResult forward(Operation *op, Value source) {
  return source.getType() == op->getResult(0).getType() ? source : nullptr;
}

/// Commutative ops have had their constant moved to the right.
template <typename Op> static OpFoldResult foldIdentity(Op op, float identity) {
  return getScalarConstant(op.getRhs()) == identity ? forward(op, op.getLhs()) : nullptr;
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult AddOp::fold(FoldAdaptor) { return foldIdentity(*this, 0); }
OpFoldResult SubOp::fold(FoldAdaptor) { return foldIdentity(*this, 0); }
OpFoldResult MulOp::fold(FoldAdaptor) { return foldIdentity(*this, 1); }
OpFoldResult DivOp::fold(FoldAdaptor) { return foldIdentity(*this, 1); }

OpFoldResult PowOp::fold(FoldAdaptor) {
  return getExponent() == 1 ? forward(*this, getInput()) : nullptr;
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  // A detour through fp32 loses nothing; one through a 16-bit type rounds.
  auto widening = getInput().getDefiningOp<CastOp>();
  if (widening && elementTypeOf(getInput()).isF32() && widening.getInput().getType() == getType())
    return widening.getInput();
  return forward(*this, getInput());
}

OpFoldResult UnaryOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<UnaryOp>();
  if (getFunction() != Function::Neg || !inner || inner.getFunction() != Function::Neg ||
      inner.getType() != getType())
    return nullptr;
  return forward(*this, inner.getInput());
}

OpFoldResult DropoutOp::fold(FoldAdaptor) {
  return getProbability() == 0 ? forward(*this, getInput()) : nullptr;
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (auto constant = dyn_cast_or_null<DenseFPElementsAttr>(adaptor.getInput()))
    if (constant.getElementType().isF32())
      return constant.reshape(getType());
  if (auto inner = getInput().getDefiningOp<ReshapeOp>()) {
    getInputMutable().assign(inner.getInput());
    return getInput().getType() == getType() ? getInput() : getResult();
  }
  return forward(*this, getInput());
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  return llvm::is_sorted(getPermutation()) ? forward(*this, getInput()) : nullptr;
}

OpFoldResult ConcatOp::fold(FoldAdaptor) { return forward(*this, getInputs().front()); }
OpFoldResult SliceOp::fold(FoldAdaptor) { return forward(*this, getInput()); }
OpFoldResult PadOp::fold(FoldAdaptor) { return forward(*this, getInput()); }
OpFoldResult BroadcastOp::fold(FoldAdaptor) { return forward(*this, getInput()); }
OpFoldResult SumOp::fold(FoldAdaptor) { return forward(*this, getInput()); }
OpFoldResult MeanOp::fold(FoldAdaptor) { return forward(*this, getInput()); }
