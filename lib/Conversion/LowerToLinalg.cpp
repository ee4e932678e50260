// Checks that a module can be lowered, and makes its functions pure. `Rules/` lowers the ops.

#include "Rules.h"
#include "Weights.h"

#include "graft/Conversion/Passes.h"
#include "graft/Dialect/Objective.h"
#include "graft/Dialect/Ranks.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace graft {
#define GEN_PASS_DEF_LOWERTOLINALGPASS
#define GEN_PASS_REGISTRATION
#include "graft/Conversion/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using namespace graft::lowering;

static constexpr StringLiteral kAdvice =
    "; lower what --graft-train-pipeline=stop-after-autodiff gives";

/// Null for a type that nothing upstream stands for.
static Type lowerType(Type type) {
  if (isa<RowsType>(type))
    return RankedTensorType::get({ShapedType::kDynamic}, IntegerType::get(type.getContext(), 32));
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (isa<TransferType>(type) ||
      (tensor && isa_and_present<ShardingAttr, ExtentAttr>(tensor.getEncoding())))
    return nullptr;
  return tensor && isa<QuantizedType>(tensor.getElementType()) ? getPackedType(tensor) : type;
}

static bool isGraftOp(Operation *op) { return isa_and_present<GraftDialect>(op->getDialect()); }

static bool isSlotAccess(Operation *op) { return isa<ReadOp, WriteOp, AccumulateOp, ClearOp>(op); }

static LogicalResult checkOp(Operation *op, const Rules &rules, bool hasTokens) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  if (!isGraftOp(op) && !isa<func::ReturnOp>(op)) {
    if (isa<func::CallOp>(op) || llvm::any_of(types, [](Type t) { return lowerType(t) != t; }))
      return op->emitOpError() << "cannot stay, since signatures and Graft's types will change";
    return success();
  }

  if (isGraftOp(op) && !isSlotAccess(op) && !rules.find(op))
    return op->emitOpError() << "has no lowering to linalg" << kAdvice;
  if (!isa<func::FuncOp>(op->getParentOp()))
    return op->emitOpError() << "cannot be lowered inside another op";
  if (auto probability = op->getAttrOfType<FloatAttr>("probability");
      probability && !probability.getValue().isZero())
    return op->emitOpError() << "has dropout, which has no lowering to linalg; turn it off with "
                                "--graft-disable-dropout, or the pipeline's disable-dropout";
  for (StringRef name : {"entries", "group"})
    if (op->getInherentAttr(name).value_or(nullptr))
      return op->emitOpError() << "works on a rank's part, which has no lowering" << kAdvice;
  for (Type type : types) {
    if (!lowerType(type))
      return op->emitOpError() << "uses " << type << ", which has no lowering to linalg";
    if (hasTokenDim(type) && !hasTokens)
      return op->emitOpError() << "has tokens, but no argument of its function says how many";
  }
  return success();
}

static LogicalResult checkFunction(func::FuncOp function, const Rules &rules) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "must have a body of one block to be lowered";
  bool hasTokens = false;
  for (Type type : function.getArgumentTypes()) {
    if (!lowerType(type))
      return function.emitOpError() << "takes " << type << ", which has no lowering to linalg";
    hasTokens |= hasTokenDim(lowerType(type));
  }
  return failure(function.getBody()
                     .walk([&](Operation *op) { return WalkResult(checkOp(op, rules, hasTokens)); })
                     .wasInterrupted());
}

/// Only Graft's runtime reports them. What is computed for them alone goes too.
static void eraseMetrics(ModuleOp module) {
  SetVector<Operation *> unused;
  module.walk([&](MetricOp metric) { unused.insert(metric); });
  while (!unused.empty()) {
    Operation *op = unused.pop_back_val();
    SmallVector<Value> operands(op->getOperands());
    op->erase();
    for (Value operand : operands)
      if (Operation *producer = operand.getDefiningOp(); producer && isOpTriviallyDead(producer))
        unused.insert(producer);
  }
}

static LogicalResult checkModule(ModuleOp module, const Rules &rules) {
  if (getMesh(module).ranks() != 1 || !module.getOps<ModuleOp>().empty())
    return emitError(UnknownLoc::get(module.getContext()))
           << "only a single device's graph can be lowered to linalg" << kAdvice;
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(checkFunction(function, rules)))
      return failure();
  return success();
}

namespace {

class FunctionLowering {
public:
  FunctionLowering(func::FuncOp function, const SymbolTable &symbols)
      : function(function), symbols(symbols), builder(function.getLoc(), function.getBody()),
        loops(builder, retypeArguments()) {
    function.getAllArgAttrs(argumentAttrs);
    function.getAllResultAttrs(resultAttrs);
  }

  void run(const Rules &rules) {
    for (Operation &op : llvm::make_early_inc_range(function.front())) {
      if (!isGraftOp(&op))
        continue;
      builder.setLoc(op.getLoc());
      builder.setInsertionPoint(&op);
      op.replaceAllUsesWith(isSlotAccess(&op) ? lowerAccess(&op) : rules.find(&op)(loops, &op));
      op.erase();
    }
    finishSignature();
    for (Operation *cast : casts)
      cast->erase();
  }

private:
  /// Until the ops that use `lowered` are gone, they need it to have the type that they know.
  UnrealizedConversionCastOp disguise(Value lowered, Type original) {
    return casts.emplace_back(UnrealizedConversionCastOp::create(builder, original, lowered));
  }

  /// Returns one that has the token dim, if any has.
  Value retypeArguments() {
    Value withTokens;
    for (BlockArgument argument : function.getArguments()) {
      if (Type original = argument.getType(); lowerType(original) != original) {
        argument.setType(lowerType(original));
        auto cast = disguise(argument, original);
        argument.replaceAllUsesExcept(cast.getResult(0), cast);
      }
      if (!withTokens && hasTokenDim(argument.getType()))
        withTokens = argument;
    }
    return withTokens;
  }

  RankedTensorType typeOf(StringAttr slot) const {
    return cast<RankedTensorType>(symbols.lookup<SlotOpInterface>(slot).getType());
  }

  /// Also says where a checkpoint has the tensor, and what a packed one's bytes stand for.
  DictionaryAttr describe(StringAttr slot) {
    NamedAttrList attributes;
    attributes.set("graft.slot", slot);
    if (auto packed = dyn_cast<QuantizedType>(typeOf(slot).getElementType())) {
      attributes.set("graft.shape", builder.getDenseI64ArrayAttr(typeOf(slot).getShape()));
      attributes.set("graft.format",
                     builder.getStringAttr(stringifyQuantizedFormat(packed.getFormat())));
      attributes.set("graft.block", builder.getI64IntegerAttr(packed.getBlock()));
      attributes.set("graft.nested", builder.getI64IntegerAttr(packed.getNested()));
    }
    if (auto parameter = symbols.lookup<ParameterOp>(slot)) {
      if (parameter.getKeysAttr())
        attributes.set("graft.keys", parameter.getKeysAttr());
      if (parameter.getTransposed())
        attributes.set("graft.transposed", builder.getUnitAttr());
    }
    return attributes.getDictionary(builder.getContext());
  }

  Value read(StringAttr slot) {
    if (Value changed = changedSlots.lookup(slot))
      return changed;
    Value &incoming = incomingSlots[slot];
    if (!incoming) {
      Type type = lowerType(typeOf(slot));
      incoming = function.front().addArgument(type, symbols.lookup(slot)->getLoc());
      argumentAttrs.push_back(describe(slot));
      if (type != typeOf(slot))
        incoming = disguise(incoming, typeOf(slot)).getResult(0);
    }
    return incoming;
  }

  Results lowerAccess(Operation *op) {
    StringAttr slot = op->getAttrOfType<FlatSymbolRefAttr>("slot").getAttr();
    if (isa<ReadOp>(op))
      return {read(slot)};
    Value value;
    if (isa<ClearOp>(op))
      value = loops.fill(typeOf(slot), 0);
    else if (isa<WriteOp>(op))
      value = loops.convert(op->getOperand(0), typeOf(slot).getElementType());
    else
      value = loops.elementwise(typeOf(slot), {read(slot), op->getOperand(0)},
                                [](const Point &at) { return at[0] + at[1]; });
    changedSlots[slot] = value;
    return {};
  }

  void finishSignature() {
    Operation *end = function.front().getTerminator();
    SmallVector<Value> results;
    for (Value result : end->getOperands())
      results.push_back(lowerType(result.getType()) == result.getType() ? result
                                                                        : loweredFormOf(result));
    for (auto [slot, value] : changedSlots) {
      results.push_back(value);
      resultAttrs.push_back(describe(slot));
    }
    end->setOperands(results);
    function.setFunctionType(
        builder.getFunctionType(function.front().getArgumentTypes(), end->getOperandTypes()));
    function.setAllArgAttrs(argumentAttrs);
    function.setAllResultAttrs(resultAttrs);
  }

  func::FuncOp function;
  const SymbolTable &symbols;
  ImplicitLocOpBuilder builder;
  SmallVector<UnrealizedConversionCastOp> casts;
  Loops loops;
  SmallVector<DictionaryAttr> argumentAttrs, resultAttrs;
  DenseMap<StringAttr, Value> incomingSlots;
  llvm::MapVector<StringAttr, Value> changedSlots;
};

struct LowerToLinalgPass : graft::impl::LowerToLinalgPassBase<LowerToLinalgPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registerLoweredDialects(registry);
  }

  void runOnOperation() override {
    Rules rules;
    for (auto add : {addAttentionRules, addElementwiseRules, addLossRules, addNormRules,
                     addMatmulRules, addShapeRules})
      add(rules);

    ModuleOp module = getOperation();
    eraseMetrics(module);
    if (failed(checkModule(module, rules)))
      return signalPassFailure();
    const SymbolTable symbols(module);
    for (auto function : module.getOps<func::FuncOp>())
      FunctionLowering(function, symbols).run(rules);
    for (auto slot : llvm::make_early_inc_range(module.getOps<SlotOpInterface>()))
      slot.erase();
    module->removeAttr(kMeshAttr);
    module->removeAttr(kObjectiveAttr);
  }
};

} // namespace

void graft::registerConversionPasses() { registerGraftConversionPasses(); }
