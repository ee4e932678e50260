#include "Utils/StepModule.h"

#include "llvm/ADT/StringSwitch.h"

namespace graft {
#define GEN_PASS_DEF_PRECISIONPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

static Type parseDtype(StringRef name, Builder builder) {
  return llvm::StringSwitch<Type>(name)
      .Case("float32", builder.getF32Type())
      .Case("float16", builder.getF16Type())
      .Case("bfloat16", builder.getBF16Type())
      .Default(nullptr);
}

static bool isActivation(Value value) {
  return hasTokenDim(value.getType()) && isFloatTensor(value.getType());
}

static void setElementType(Value value, Type element) {
  value.setType(tensorTypeOf(value).clone(element));
}

/// Casts the operands that a matmul would otherwise round on every call.
static void castOperands(Operation *op, Type compute) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    // A lookup rounds only the rows that it takes.
    const size_t weightRank = isa<GroupedMatmulOp>(op) ? 3 : 2;
    bool isMatrix = isFloatTensor(value.getType()) && shapeOf(value).size() == weightRank &&
                    !isa<EmbeddingOp>(op);
    // It grows with the position, and only its differences matter.
    if (auto attention = dyn_cast<AttentionOp>(op); attention && value == attention.getBias())
      operand.set(buildCast(builder, value, builder.getF32Type()));
    else if (isActivation(value) || isMatrix)
      operand.set(buildCast(builder, value, compute));
  }
}

/// Such a table holds what follows from the positions, as rotary angles do.
static bool looksUpConstant(Operation *op) {
  auto lookup = dyn_cast<EmbeddingOp>(op);
  return lookup && lookup.getTable().getDefiningOp<ConstantOp>();
}

/// The narrow type spreads from the matmuls, and stops at ops that need full precision.
static void narrowActivations(Operation *op, Type compute) {
  bool isComputeTyped = op->hasTrait<ComputeTyped>() && !looksUpConstant(op);
  if (isComputeTyped)
    castOperands(op, compute);
  auto isNarrow = [&](Value value) {
    return isActivation(value) && elementTypeOf(value) == compute;
  };
  if (!op->hasTrait<FullPrecision>() && op->getNumResults() > 0 && isActivation(op->getResult(0)) &&
      (isComputeTyped || llvm::any_of(op->getOperands(), isNarrow)))
    setElementType(op->getResult(0), compute);
}

static void retypeFunction(FuncOp function, Type compute) {
  const SetVector<Operation *> routers = findRouters(function);
  for (Operation &op : function.front().without_terminator()) {
    if (auto view = dyn_cast<ReshapeOp>(op))
      setElementType(view, elementTypeOf(view.getInput()));
    // Rounded logits would often tie, and a tie changes which experts a token gets.
    else if (routers.contains(&op) && !compute.isF32())
      castOperands(&op, elementTypeOf(op.getResult(0)));
    else if (!compute.isF32())
      narrowActivations(&op, compute);
  }
  Operation *terminator = function.front().getTerminator();
  ImplicitLocOpBuilder builder(terminator->getLoc(), terminator);
  for (auto [operand, type] : llvm::zip(terminator->getOpOperands(), function.getResultTypes()))
    if (operand.get().getType() != type)
      operand.set(buildCast(builder, operand.get(), cast<ShapedType>(type).getElementType()));
}

namespace {

struct PrecisionPass : graft::impl::PrecisionPassBase<PrecisionPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    Type compute = parseDtype(dtype, Builder(module));
    Type stored = parseDtype(storedDtype, Builder(module));
    if (!compute || compute.isF16())
      return emitModuleError(module) << "dtype is float32 or bfloat16, not '" << dtype << "'";
    if (!stored)
      return emitModuleError(module)
             << "stored-dtype is float32, float16 or bfloat16, not '" << storedDtype << "'";
    for (FuncOp function : module.getOps<FuncOp>())
      if (failed(verifyStraightLine(function)))
        return failure();

    DenseSet<Operation *> routerReads;
    for (FuncOp function : module.getOps<FuncOp>())
      for (Operation *router : findRouters(function))
        routerReads.insert(cast<LinearOp>(router).getWeight().getDefiningOp());

    for (auto &[parameter, reads] : collectParameterReads(module)) {
      RankedTensorType type = parameter.getTensorType();
      // Checkpoints may hold a router in a wider type than the rest.
      if (llvm::any_of(reads, [&](ReadOp read) { return routerReads.contains(read); }))
        continue;
      if (parameter.getTrainable() || !type.getElementType().isF32() || type.getRank() < 2)
        continue;
      // An adapter does not come from the checkpoint, so it may hold more than that type does.
      bool keepsStoredType = compute.isF32() && !parameter.getInitBound();
      setParameterType(parameter, reads, type.clone(keepsStoredType ? stored : compute));
    }
    for (FuncOp function : module.getOps<FuncOp>())
      retypeFunction(function, compute);
    return success();
  }
};

} // namespace
