// Trained tokens as ordinary ops, in the form of a low-rank adapter.

#include "Adapters.h"
#include "Raising/Raise.h"
#include "Utils/Remarks.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace graft {
#define GEN_PASS_DEF_TRAINTOKENSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

using Ids = SmallVector<int64_t>;

namespace {

/// The parameters T, T₀ and S of one table's trained rows.
class TokenRows {
public:
  TokenRows(Operation *owner, const Ids &ids, SymbolTable &symbols);

  /// `target` is an embedding or a linear of that table.
  void applyTo(Operation *target) const;

private:
  Value buildUpdate(ImplicitLocOpBuilder &builder, EmbeddingOp embedding, Value changes) const;

  Ids ids;
  ParameterOp trained;
  ParameterOp original;
  ParameterOp selector;
};

class TrainTokensPass : public graft::impl::TrainTokensPassBase<TrainTokensPass> {
public:
  using Base::Base;

private:
  LogicalResult run(ModuleOp module) override;
};

} // namespace

TokenRows::TokenRows(Operation *owner, const Ids &ids, SymbolTable &symbols) : ids(ids) {
  ParameterOp table = getReadParameter(getMatrix(owner), symbols);
  ArrayRef<int64_t> shape = table.getTensorType().getShape();
  const int64_t count = std::ssize(ids);
  auto firstFunction = *cast<ModuleOp>(symbols.getOp()).getOps<FuncOp>().begin();
  auto add = [&](StringRef leaf, ArrayRef<int64_t> shape) {
    std::string name = (getModulePath(owner) + ".token_adapter.trainable_tokens_" + leaf).str();
    ParameterOp parameter = createAdapterParameter(owner->getLoc(), name, shape);
    symbols.insert(parameter, firstFunction->getIterator());
    return parameter;
  };
  // PEFT calls the rows a delta, but stores their whole values.
  trained = add("delta", {count, shape[1]});
  original = add("original", {count, shape[1]});
  selector = add("selector", {shape[0], count});
  for (ParameterOp rows : {trained, original}) {
    rows.setRowsOf(table.getSymName());
    rows.setRows(ids);
  }
  selector.setOneHot(ids);
  for (ParameterOp derived : {original, selector}) {
    derived.setTrainable(false);
    derived.removeKeysAttr();
  }
}

Value TokenRows::buildUpdate(ImplicitLocOpBuilder &builder, EmbeddingOp embedding,
                             Value changes) const {
  const int64_t count = std::ssize(ids);
  RankedTensorType type = embedding.getType();
  Value chosen = EmbeddingOp::create(builder, getMatmulType(embedding, count),
                                     buildRead(builder, selector), embedding.getIndices(),
                                     /*padding_index=*/nullptr, /*module=*/nullptr,
                                     /*first_index=*/nullptr, /*entries=*/nullptr);
  auto buildGemm = [&](Value weights) -> Value {
    return MatmulOp::create(builder, type, weights, changes, /*addend=*/nullptr,
                            /*module=*/nullptr);
  };
  IntegerAttr padding = embedding.getPaddingIndexAttr();
  const auto *padded = padding ? llvm::find(ids, padding.getInt()) : ids.end();
  if (padded == ids.end())
    return buildGemm(chosen);

  // The padding token's row gets no gradient from the embedding, so it takes a lookup of its own.
  const int64_t place = padded - ids.begin();
  SmallVector<float> others(count, 1);
  others[place] = 0;
  auto maskType = RankedTensorType::get({count}, builder.getF32Type());
  Value mask = ConstantOp::create(builder, DenseElementsAttr::get(maskType, ArrayRef(others)));
  Value product = buildGemm(MulOp::create(builder, chosen.getType(), chosen, mask));
  Value row = SliceOp::create(builder, tensorTypeOf(changes).clone({1, type.getDimSize(1)}),
                              changes, /*dim=*/0, place);
  Value lookup = EmbeddingOp::create(
      builder, type, row, embedding.getIndices(), padding, /*module=*/nullptr,
      /*first_index=*/padding, builder.getI64IntegerAttr(shapeOf(embedding.getTable())[0]));
  return AddOp::create(builder, type, product, lookup);
}

void TokenRows::applyTo(Operation *target) const {
  ImplicitLocOpBuilder builder(target->getLoc(), target);
  Value base = builder.clone(*target)->getResult(0);
  Value rows = buildRead(builder, trained);
  Value changes = SubOp::create(builder, rows.getType(), rows, buildRead(builder, original));
  Value update;
  if (auto head = dyn_cast<LinearOp>(target)) {
    Value reduced = buildLinear(builder, head.getInput(), changes);
    update = buildLinear(builder, reduced, buildRead(builder, selector));
  } else {
    update = buildUpdate(builder, cast<EmbeddingOp>(target), changes);
  }
  target->getResult(0).replaceAllUsesWith(AddOp::create(builder, base.getType(), base, update));
  target->erase();
}

/// The embeddings and linears that a name stands for. No name is the embedding of the tokens.
static SmallVector<Operation *> findModules(FuncOp forward, StringRef name) {
  if (name.empty())
    return llvm::to_vector_of<Operation *>(findTokenEmbeddings(forward));
  SmallVector<Operation *> ops;
  for (Operation &op : forward.front())
    if (isa<EmbeddingOp, LinearOp>(op) &&
        StringRef(("." + getModulePath(&op)).str()).ends_with(("." + name).str()))
      ops.push_back(&op);
  return ops;
}

static std::optional<Ids> parseIds(StringRef text) {
  SetVector<int64_t> ids;
  for (StringRef digits : llvm::split(text, ',')) {
    int64_t id = 0;
    if (digits.trim().getAsInteger(10, id) || id < 0 || id > INT32_MAX || !ids.insert(id))
      return std::nullopt;
  }
  return Ids(ids.getArrayRef());
}

/// PEFT wraps a module only once.
static LogicalResult requireUnwrapped(Location loc, StringRef path, const SymbolTable &symbols) {
  for (StringRef leaf : {"lora_A.weight", "lora_embedding_A", "modules_to_save.weight",
                         "token_adapter.trainable_tokens_delta"})
    if (symbols.lookup((path + "." + leaf).str()))
      return emitError(loc) << "'" << path << "' has an adapter or is trained in full, so it "
                            << "cannot have trainable tokens too";
  return success();
}

static LogicalResult verifyTarget(Operation *op, const Ids &ids, const SymbolTable &symbols) {
  StringRef path = getModulePath(op);
  if (failed(requireUnwrapped(op->getLoc(), path, symbols)))
    return failure();
  ParameterOp table = getReadParameter(getMatrix(op), symbols);
  if (path.empty() || !table || table.getTrainable() || table.getTransposed())
    return emitError(op->getLoc()) << "trainable tokens need a module with a frozen table";
  const int64_t rows = table.getTensorType().getDimSize(0);
  if (int64_t largest = *llvm::max_element(ids); largest >= rows)
    return emitError(op->getLoc()) << "cannot train the token " << largest << ": '" << path
                                   << "' has only " << rows << " rows";
  if (!isa<EmbeddingOp>(op) || !table.getKeysAttr())
    return success();
  // PEFT would wrap the tied modules too.
  for (StringRef key : table.getKeysAttr().getAsValueRange<StringAttr>())
    if (failed(requireUnwrapped(op->getLoc(), key.rsplit('.').first, symbols)))
      return failure();
  return success();
}

/// A bias that the adapter trains is inside PEFT's wrapper, and so has another key.
static void rekeyTrainedBias(Operation *op, const SymbolTable &symbols) {
  auto head = dyn_cast<LinearOp>(op);
  ParameterOp bias = head && head.getBias() ? getReadParameter(head.getBias(), symbols) : nullptr;
  if (bias && bias.getInitBound())
    bias.setKeysAttr(Builder(op).getStrArrayAttr(
        {(kPeftPrefix + getModulePath(op) + ".token_adapter.base_layer.bias").str()}));
}

/// Maps each op to the one whose rows it uses: the first call of its module, or a tied embedding.
static llvm::MapVector<Operation *, Operation *>
findOwners(FuncOp forward, const llvm::MapVector<Operation *, Ids> &named,
           const SymbolTable &symbols) {
  llvm::MapVector<Operation *, Operation *> owners;
  for (const auto &[owner, ids] : named) {
    for (Operation &op : forward.front()) {
      if (!isa<EmbeddingOp, LinearOp>(op) || getModulePath(&op).empty())
        continue;
      const auto *own = named.find(&op);
      const bool isTied =
          isa<EmbeddingOp>(owner) && (own == named.end() || own->second == ids) &&
          getReadParameter(getMatrix(&op), symbols) == getReadParameter(getMatrix(owner), symbols);
      if (isTied || getModulePath(&op) == getModulePath(owner))
        owners.try_emplace(&op, owner);
    }
  }
  return owners;
}

LogicalResult TrainTokensPass::run(ModuleOp module) {
  FuncOp forward = getForward(module, getArgument());
  if (!forward)
    return failure();
  raiseLinears(module);
  SymbolTable symbols(module);

  DenseMap<Operation *, Ids> idsOfOp;
  for (StringRef entry : llvm::split(tokens, ';')) {
    auto [name, list] = entry.contains('=') ? entry.rsplit('=') : std::pair(StringRef(), entry);
    std::optional<Ids> ids = parseIds(list);
    if (!ids)
      return emitModuleError(module) << "'" << list << "' is not a list of different token ids";
    SmallVector<Operation *> ops = findModules(forward, name.trim());
    if (ops.empty())
      return emitModuleError(module)
             << "no embedding or linear matches '" << name << "' of trainable-token-indices";
    for (Operation *op : ops) {
      if (failed(verifyTarget(op, *ids, symbols)))
        return failure();
      idsOfOp.try_emplace(op, *ids);
    }
  }
  // In the graph's order, so that an embedding comes before the head that follows it.
  llvm::MapVector<Operation *, Ids> named;
  for (Operation &op : forward.front())
    if (auto found = idsOfOp.find(&op); found != idsOfOp.end())
      named.insert(*found);

  const auto owners = findOwners(forward, named, symbols);
  DenseMap<Operation *, TokenRows> rowsOfOwner;
  for (auto [op, owner] : owners)
    rowsOfOwner.try_emplace(owner, owner, named[owner], symbols);
  for (auto [op, owner] : owners) {
    remarkRewritten(getArgument(), op->getLoc(),
                    "it has " + Twine(named[owner].size()) + " trainable tokens");
    rekeyTrainedBias(op, symbols);
    rowsOfOwner.at(owner).applyTo(op);
  }
  return success();
}
