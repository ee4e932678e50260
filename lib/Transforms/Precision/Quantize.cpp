#include "Adapters/Adapters.h"
#include "Raising/Raise.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"

#include "graft/Support/Formats.h"

#include "llvm/ADT/StringExtras.h"

namespace graft {
#define GEN_PASS_DEF_QUANTIZEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

/// The size that Transformers has bitsandbytes use.
static constexpr int64_t kNestedBlock = 256;
// The limits of bitsandbytes.
static constexpr int64_t kSmallestBlock = 32;
static constexpr int64_t kLargestBlock = 4096;

namespace {

/// What the modules that share a weight use it for.
struct WeightUses {
  SmallVector<StringRef> modules;
  bool isEmbedding = false;
  bool isHead = false;
  bool isRouter = false;
  /// Whether an op would not take it quantized.
  bool hasOtherUse = false;
};

struct FormatRule {
  TargetMatcher matcher;
  /// Null for `none`.
  Type element;
};

class QuantizePass : public graft::impl::QuantizePassBase<QuantizePass> {
public:
  using Base::Base;

private:
  LogicalResult run(ModuleOp module) override;
  FailureOr<Type> parseElement(ModuleOp module, StringRef name);
  LogicalResult parseRules(ModuleOp module, StringRef entries, StringRef option,
                           SmallVector<FormatRule, 0> &parsed);
  LogicalResult readRules(ModuleOp module);
  Type findStoredElement(ParameterOp parameter, const WeightUses &uses) const;
  const FormatRule *findRule(const WeightUses &uses) const;
  Type chooseElement(const WeightUses &uses) const;
  void remark(const WeightUses &uses, Type element);
  void count(RankedTensorType weight, QuantizedType element);

  Type defaultElement;
  SmallVector<FormatRule, 0> rules, storedRules;
};

} // namespace

static WeightUses findUses(ArrayRef<ReadOp> reads, const SetVector<Operation *> &heads,
                           const SetVector<Operation *> &routers) {
  WeightUses uses;
  for (ReadOp read : reads) {
    for (OpOperand &use : read->getUses()) {
      Operation *user = use.getOwner();
      if (isa<SquaredNormsOp>(user) && use.getOperandNumber() == 0)
        continue;
      if (auto loss = dyn_cast<LinearCrossEntropyOp>(user);
          loss && &use == &loss.getWeightMutable() && !getModulePath(loss).empty()) {
        uses.modules.push_back(getModulePath(loss));
        uses.isHead = true;
        continue;
      }
      // The formats' blocks run along the rows of an `[out, in]` matrix, as in bitsandbytes.
      auto matmul = dyn_cast<WeightMatmulOpInterface>(user);
      bool takesRows = matmul ? matmul.transposesWeights() : isa<EmbeddingOp>(user);
      if (!takesRows || getLayerPath(user).empty() || getMatrix(user) != use.get()) {
        uses.hasOtherUse = true;
        continue;
      }
      uses.modules.push_back(getLayerPath(user));
      uses.isEmbedding |= isa<EmbeddingOp>(user);
      uses.isHead |= heads.contains(user);
      uses.isRouter |= routers.contains(user);
    }
  }
  return uses;
}

FailureOr<Type> QuantizePass::parseElement(ModuleOp module, StringRef name) {
  if (name == "none")
    return Type();
  std::optional<QuantizedFormat> known = symbolizeQuantizedFormat(name);
  if (!known) {
    InFlightDiagnostic error = emitModuleError(module);
    error << "unknown quantization format '" << name << "'; the formats are: none";
    for (const Format &other : kFormats)
      error << ", " << other.name;
    return failure();
  }
  const Format &described = *findFormat(name);
  const bool hasUsualBlock = groupSize == 0 || described.granularity.isFixed;
  return Type(QuantizedType::get(&getContext(), *known,
                                 hasUsualBlock ? described.granularity.usualBlock : groupSize,
                                 described.isOfBitsandbytes && doubleQuant ? kNestedBlock : 0));
}

LogicalResult QuantizePass::parseRules(ModuleOp module, StringRef entries, StringRef option,
                                       SmallVector<FormatRule, 0> &parsed) {
  parsed.clear();
  for (StringRef entry : llvm::split(entries, ';')) {
    if (entry.trim().empty())
      continue;
    auto [regex, name] = entry.rsplit('=');
    if (name.empty())
      return emitModuleError(module) << "the entry '" << entry << "' must end in = and a format";
    FailureOr<Type> element = parseElement(module, name.trim());
    if (failed(element))
      return failure();
    auto matcher = parseTail(regex);
    if (!matcher)
      return emitModuleError(module) << "in " << option << ", " << toString(matcher.takeError());
    parsed.push_back({std::move(*matcher), *element});
  }
  return success();
}

LogicalResult QuantizePass::readRules(ModuleOp module) {
  SetVector<StringRef> paths;
  module.walk([&](Operation *op) {
    if (!getLayerPath(op).empty())
      paths.insert(getLayerPath(op));
  });

  if (failed(parseRules(module, pattern, "quant-pattern", rules)) ||
      failed(parseRules(module, stored, "quant-stored", storedRules)))
    return failure();
  for (const FormatRule &rule : rules)
    if (!allowUnmatched &&
        llvm::none_of(paths, [&](StringRef path) { return covers(rule.matcher, path); }))
      return emitModuleError(module)
             << "no linear or embedding matches '" << rule.matcher.spelling << "' of quant-pattern";
  return success();
}

/// The names that files may hold a parameter under, or else its first expert.
static SmallVector<std::string> listFileKeys(ParameterOp parameter) {
  SmallVector<std::string> keys;
  if (!parameter.getKeys())
    keys.push_back(parameter.getSymName().str());
  for (ArrayAttr names : {parameter.getKeysAttr(), parameter.getPiecesAttr()}) {
    if (!names)
      continue;
    for (StringRef name : names.getAsValueRange<StringAttr>()) {
      auto [before, after] = name.split("{}");
      keys.push_back(name.contains("{}") ? (before + "0" + after).str() : name.str());
    }
  }
  return keys;
}

/// Null unless files hold the weight quantized, and its uses can take it so.
Type QuantizePass::findStoredElement(ParameterOp parameter, const WeightUses &uses) const {
  if (storedRules.empty() || uses.hasOtherUse || uses.modules.empty() || uses.isEmbedding ||
      uses.isRouter)
    return nullptr;
  const SmallVector<std::string> keys = listFileKeys(parameter);
  const auto *rule = llvm::find_if(
      storedRules, [&](const FormatRule &it) { return llvm::any_of(keys, it.matcher.matches); });
  if (rule == storedRules.end() || !rule->element)
    return nullptr;
  const QuantizedFormat kind = cast<QuantizedType>(rule->element).getFormat();
  const int64_t block =
      findFormat(stringifyQuantizedFormat(kind))
          ->blockInTiles(tileColumns, parameter.getTensorType().getShape().back());
  return QuantizedType::get(parameter.getContext(), kind, block, /*nested=*/0);
}

const FormatRule *QuantizePass::findRule(const WeightUses &uses) const {
  for (const FormatRule &rule : rules)
    if (llvm::any_of(uses.modules, [&](StringRef path) { return covers(rule.matcher, path); }))
      return &rule;
  return nullptr;
}

/// Null to leave the weight as it is.
Type QuantizePass::chooseElement(const WeightUses &uses) const {
  if (uses.hasOtherUse || uses.modules.empty())
    return nullptr;
  if (const FormatRule *rule = findRule(uses))
    return rule->element;
  if (uses.isRouter)
    return nullptr;
  if (uses.isEmbedding)
    return embeddings ? defaultElement : nullptr;
  return !uses.isHead || head ? defaultElement : nullptr;
}

void QuantizePass::remark(const WeightUses &uses, Type element) {
  if (uses.modules.empty())
    return;
  const Location location = NameLoc::get(StringAttr::get(&getContext(), uses.modules.front()));
  if (element) {
    remarkRewritten(getArgument(), location,
                    "its weight is stored as " +
                        stringifyQuantizedFormat(cast<QuantizedType>(element).getFormat()));
    return;
  }
  StringRef why = "its format is none";
  if (uses.hasOtherUse)
    why = "its weight has a use that needs it unpacked";
  else if (uses.isRouter)
    why = "it is a router, whose rounding would change the choice of experts";
  else if (uses.isEmbedding && !embeddings)
    why = "it is an embedding, and those were not asked for";
  else if (uses.isHead && !uses.isEmbedding && !head)
    why = "it is the head, which was not asked for";
  remarkLeftAlone(getArgument(), location, why);
}

void QuantizePass::count(RankedTensorType weight, QuantizedType element) {
  const int64_t elements = weight.getNumElements();
  addToStatistic(getArgument(), statistics::kWeightsQuantized);
  addToStatistic(getArgument(), statistics::kBytesQuantized,
                 elements * weight.getElementTypeBitWidth() / 8);
  addToStatistic(getArgument(), statistics::kBytesPacked, element.countBytes(elements));
}

LogicalResult QuantizePass::run(ModuleOp module) {
  if (groupSize != 0 &&
      (groupSize < kSmallestBlock || groupSize > kLargestBlock || !llvm::isPowerOf2_64(groupSize)))
    return emitModuleError(module)
           << "the group size must be a power of two from " << kSmallestBlock << " to "
           << kLargestBlock << ", not " << groupSize.getValue();
  if (tileColumns < 0)
    return emitModuleError(module) << "a tile cannot have " << tileColumns.getValue() << " columns";
  FailureOr<Type> parsed = parseElement(module, format);
  if (failed(parsed) || !getForward(module, getArgument()) || failed(readRules(module)))
    return failure();
  defaultElement = *parsed;
  raiseLinears(module);

  SetVector<Operation *> heads, routers;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    heads.set_union(findHeads(function));
    routers.set_union(findRouters(function));
  }

  bool changed = false;
  for (auto &[parameter, reads] : collectParameterReads(module)) {
    if (parameter.getInitBound() || !isFloatTensor(parameter.getType()))
      continue;
    const WeightUses uses = findUses(reads, heads, routers);
    const Type storedElement = findStoredElement(parameter, uses);
    const Type element = storedElement ? storedElement : chooseElement(uses);
    remark(uses, element);
    const bool isTiedHead = uses.isHead && uses.isEmbedding && !uses.hasOtherUse;
    if (isTiedHead && head && !embeddings && defaultElement && !findRule(uses))
      emitWarning(UnknownLoc::get(&getContext()))
          << "the head is not quantized, since it shares its weight with the embedding; "
             "quant-embeddings quantizes both";
    if (!element)
      continue;
    parameter.setTrainable(false);
    if (seed >= 0 && !storedElement)
      parameter.setRoundingSeed(seed.getValue());
    count(parameter.getTensorType(), cast<QuantizedType>(element));
    setParameterType(parameter, reads, parameter.getTensorType().clone(element));
    changed |= !storedElement;
  }
  if (!changed && (storedRules.empty() || defaultElement || !rules.empty()))
    emitWarning(UnknownLoc::get(&getContext()))
        << "nothing was quantized: no float weight is used only by linears other than the head";
  return success();
}
