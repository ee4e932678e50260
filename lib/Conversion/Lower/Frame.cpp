#include "Frame.h"

#include "SlotAttributes.h"
#include "Types.h"

#include "graft/Dialect/Ranks.h"

using namespace mlir;

namespace graft::lowering {

Frame::Frame(func::FuncOp function, const SymbolTable &symbols)
    : function(function), symbols(symbols), mesh(graft::getMesh(function)),
      tensorIndex(getPosition(cast<ModuleOp>(symbols.getOp()))[Axis::Tensor]),
      builder(function.getLoc(), function.getBody()),
      ofAll(builder, [this] { return countAllTokens(); }), ofShare(builder, [this] {
        const Scalar start = findShareStart(tensorIndex);
        return findShareStart(tensorIndex + 1) - start;
      }) {
  for (Operation &op : function.front())
    for (Type type : getAllTypes(&op)) {
      if (isTokenShare(type))
        opsOnShares.insert(&op);
      if (isRouted(type))
        choicesOfOps[&op] = extentOf(type).factor;
    }

  for (BlockArgument argument : function.getArguments()) {
    const Type original = argument.getType();
    argument.setType(lowerType(original));
    if (changesElements(original)) {
      Value disguised = disguise(argument, original);
      argument.replaceAllUsesExcept(disguised, disguised.getDefiningOp());
    }
    if (!withAllTokens && hasTokenDim(argument.getType()) && !isTokenShare(original) &&
        !isRouted(original))
      withAllTokens = argument;
    function.removeArgAttr(argument.getArgNumber(), GraftDialect::OffsetAttrHelper::getNameStr());
  }
  function.getAllArgAttrs(argumentAttrs);
  function.getAllResultAttrs(resultAttrs);
}

/// Until the ops that use `lowered` are gone, they need it to have the type that they know.
Value Frame::disguise(Value lowered, Type original) {
  return casts.emplace_back(UnrealizedConversionCastOp::create(builder, original, lowered))
      ->getResult(0);
}

void Frame::moveTo(Operation *op) {
  builder.setLoc(op->getLoc());
  builder.setInsertionPoint(op);
  isOnShare = opsOnShares.erase(op);
  choices = choicesOfOps.lookup(op);
  choicesOfOps.erase(op);
}

void Frame::replace(Operation *op, ValueRange lowered) {
  for (auto [result, value] : llvm::zip_equal(op->getResults(), lowered)) {
    if (result.use_empty())
      continue;
    const bool needsDisguise =
        changesElements(result.getType()) && value.getType() != result.getType();
    result.replaceAllUsesWith(needsDisguise ? disguise(value, result.getType()) : value);
  }
  op->erase();
}

//===----------------------------------------------------------------------===//
// Tokens
//===----------------------------------------------------------------------===//

Loops &Frame::getLoops() {
  if (choices == 0)
    return isOnShare ? ofShare : ofAll;
  auto countRows = [this, factor = choices] { return ofAll.countTokens() * factor; };
  return ofRoutedRows.try_emplace(choices, builder, countRows).first->second;
}

Scalar Frame::countAllTokens() {
  if (!withAllTokens)
    withAllTokens = getInput("rows", ShapedType::kDynamic, 32);
  return lengthOf(builder, withAllTokens);
}

Scalar Frame::getShareCapacity() {
  return divideRoundingUp(ofAll.countTokens(), mesh[Axis::Tensor]);
}

Scalar Frame::findShareStart(int64_t rank) {
  const Scalar start = getShareCapacity() * rank, end = ofAll.countTokens();
  return select(start < end, start, end);
}

Value Frame::takeShare(Value tensor) {
  return ofShare.crop(tensor, shapeOf(tensor), findShareStart(tensorIndex));
}

//===----------------------------------------------------------------------===//
// The signature
//===----------------------------------------------------------------------===//

Value Frame::getInput(StringRef name, ArrayRef<int64_t> shape, unsigned bits) {
  // The inputs come after the original arguments, and before the slots.
  const unsigned place = function.getNumArguments() + inputs.size();
  Value &input = inputs[name];
  if (!input) {
    auto type = RankedTensorType::get(shape, builder.getIntegerType(bits));
    input = function.front().insertArgument(place, type, function.getLoc());
    NamedAttribute label = builder.getNamedAttr("graft.input", builder.getStringAttr(name));
    argumentAttrs.insert(argumentAttrs.begin() + place, builder.getDictionaryAttr(label));
  }
  return input;
}

RankedTensorType Frame::typeOf(FlatSymbolRefAttr slot) const {
  Type type = symbols.lookup<SlotOpInterface>(slot.getAttr()).getType();
  return cast<RankedTensorType>(lowerType(type));
}

Value Frame::read(FlatSymbolRefAttr slot) {
  if (Value changed = changedSlots.lookup(slot.getAttr()))
    return changed;
  Value &incoming = incomingSlots[slot.getAttr()];
  if (!incoming) {
    Operation *declaration = symbols.lookup(slot.getAttr());
    incoming = function.front().addArgument(typeOf(slot), declaration->getLoc());
    argumentAttrs.push_back(describeSlot(declaration));
  }
  return incoming;
}

void Frame::write(FlatSymbolRefAttr slot, Value value) {
  changedSlots[slot.getAttr()] = ofAll.convert(value, typeOf(slot).getElementType());
}

/// Upstream's collectives are pure. Their numbers keep CSE from merging two on only one rank.
void Frame::addCollective(Operation *collective) {
  collective->setDiscardableAttr("order", builder.getI64IntegerAttr(std::ssize(collectives)));
  collectives.push_back(collective);
}

/// Those that no result depends on, which dead code elimination would remove.
SmallVector<Value> Frame::findUnusedCollectives() {
  if (collectives.empty())
    return {};
  Block &body = function.front();
  DenseSet<Operation *> live = {body.getTerminator()};
  auto isLive = [&](Operation *op) { return live.contains(body.findAncestorOpInBlock(*op)); };
  for (Operation &op : llvm::reverse(body))
    if (llvm::any_of(op.getUsers(), isLive))
      live.insert(&op);
  SmallVector<Value> unused;
  for (Operation *collective : collectives)
    if (!isLive(collective))
      unused.push_back(collective->getResult(0));
  return unused;
}

void Frame::finish() {
  for (Operation *cast : casts) {
    cast->replaceAllUsesWith(cast->getOperands());
    cast->erase();
  }
  Operation *end = function.front().getTerminator();
  auto addResult = [&](Value value, DictionaryAttr attributes) {
    end->insertOperands(end->getNumOperands(), value);
    resultAttrs.push_back(attributes);
  };
  for (auto [slot, value] : changedSlots)
    addResult(value, describeSlot(symbols.lookup(slot)));
  NamedAttribute label = builder.getNamedAttr("graft.unused", builder.getUnitAttr());
  for (Value unused : findUnusedCollectives())
    addResult(unused, builder.getDictionaryAttr(label));

  function.setFunctionType(
      builder.getFunctionType(function.front().getArgumentTypes(), end->getOperandTypes()));
  function.setAllArgAttrs(argumentAttrs);
  function.setAllResultAttrs(resultAttrs);
}

} // namespace graft::lowering
