#include "Adapters.h"
#include "Raising/Raise.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace graft {
#define GEN_PASS_DEF_LORAPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

static constexpr StringLiteral kAllLinear = "all-linear";
/// Above any rank that fits, and exact as an integer.
static constexpr double kMaxPatternRank = 1e15;

static std::string listLeafNames(FuncOp forward) {
  SetVector<StringRef> leaves;
  for (LinearOp linear : forward.getOps<LinearOp>())
    if (std::optional<StringRef> path = linear.getModule())
      leaves.insert(path->substr(path->rfind('.') + 1));
  return leaves.empty() ? "none" : llvm::join(leaves, ", ");
}

static std::string listExpertWeights(FuncOp forward) {
  SetVector<StringRef> tails;
  for (GroupedMatmulOp experts : forward.getOps<GroupedMatmulOp>()) {
    const StringRef name = getLayerPath(experts);
    tails.insert(name.substr(name.rsplit('.').first.rfind('.') + 1));
  }
  return tails.empty() ? "none" : llvm::join(tails, ", ");
}

static int64_t findUnusedSite(ModuleOp module) {
  int64_t site = 0;
  module.walk([&](RandomOpInterface op) { site = std::max(site, op.getSite() + 1); });
  return site;
}

static std::optional<TrainedBiases> parseBiases(StringRef name) {
  return llvm::StringSwitch<std::optional<TrainedBiases>>(name)
      .Case("none", TrainedBiases::None)
      .Case("lora_only", TrainedBiases::OfTargets)
      .Case("all", TrainedBiases::All)
      .Default(std::nullopt);
}

static double findValue(ArrayRef<ModulePattern> patterns, StringRef path, double fallback) {
  const auto *first = llvm::find_if(
      patterns, [&](const ModulePattern &pattern) { return pattern.matcher.matches(path); });
  return first == patterns.end() ? fallback : first->value;
}

/// The paths that one entry of the targets names.
static SmallVector<StringRef> findMatches(const TargetMatcher &matcher, FuncOp forward) {
  SetVector<Operation *> heads = findHeads(forward);
  SmallVector<StringRef> paths;
  for (Operation &op : forward.front()) {
    StringRef path = getModulePath(&op);
    if (path.empty())
      continue;
    if (matcher.spelling == kAllLinear ? isa<WeightMatmulOpInterface>(op) && !heads.contains(&op)
                                       : matcher.matches(path))
      paths.push_back(path);
  }
  return paths;
}

namespace {

class LoraPass : public graft::impl::LoraPassBase<LoraPass> {
public:
  using Base::Base;

private:
  LogicalResult run(ModuleOp module) override;
  LogicalResult verifyOptions(ModuleOp module);
  LogicalResult selectSavedModules(ModuleOp module);
  LogicalResult dropExcluded(ModuleOp module, FuncOp forward);
  LogicalResult selectTargets(ModuleOp module, FuncOp forward);
  LogicalResult selectParameters(ModuleOp module, FuncOp forward);
  bool isSaved(StringRef name) const;
  LogicalResult readPatterns(ModuleOp module, const Option<std::string> &option,
                             SmallVector<ModulePattern, 0> &patterns);
  LogicalResult readPatterns(ModuleOp module);
  AdapterSettings getSettings(StringRef path) const;
  LogicalResult collectTargets(ModuleOp module, FuncOp function,
                               SmallVectorImpl<AdapterTarget> &ops);
  LogicalResult addAdapters(ModuleOp module);

  // What the options mean for the module at hand.
  SmallVector<TargetMatcher, 0> saved;
  SmallVector<TargetMatcher, 0> parameterMatchers;
  DenseSet<StringRef> selected, selectedParameters;
  SmallVector<ModulePattern, 0> ranks;
  SmallVector<ModulePattern, 0> alphas;
};

} // namespace

LogicalResult LoraPass::verifyOptions(ModuleOp module) {
  if (rank < 1)
    return emitModuleError(module) << "the rank must be at least 1, not " << rank.getValue();
  if (!std::isfinite(static_cast<float>(alpha)))
    return emitModuleError(module) << "alpha must be finite in fp32";
  if (std::isnan(dropout) || dropout < 0 || dropout >= 1)
    return emitModuleError(module) << "dropout must be in [0, 1), not " << dropout.getValue();
  if (!parseBiases(bias))
    return emitModuleError(module) << "bias is none, lora_only or all, not '" << bias << "'";
  return success();
}

LogicalResult LoraPass::selectSavedModules(ModuleOp module) {
  saved.clear();
  if (modulesToSave.empty())
    return success();
  auto matchers = parseTargets(modulesToSave);
  if (!matchers)
    return emitModuleError(module) << "in modules-to-save, " << toString(matchers.takeError());
  SmallVector<std::string> names = listParameterNames(module);
  SetVector<StringRef> owners;
  for (StringRef name : names)
    if (name.contains('.'))
      owners.insert(name.rsplit('.').first);

  for (const TargetMatcher &matcher : *matchers) {
    saved.push_back(matcher);
    if (allowUnmatchedTargets ||
        llvm::any_of(owners, [&](StringRef path) { return covers(matcher, path); }))
      continue;
    SetVector<StringRef> leaves;
    for (StringRef path : owners)
      leaves.insert(path.substr(path.rfind('.') + 1));
    return emitModuleError(module)
           << "no module matches '" << matcher.spelling
           << "' of modules-to-save; those with parameters are: " << llvm::join(leaves, ", ");
  }
  return success();
}

LogicalResult LoraPass::dropExcluded(ModuleOp module, FuncOp forward) {
  if (exclude.empty())
    return success();
  auto matchers = parseTargets(exclude);
  if (!matchers)
    return emitModuleError(module) << toString(matchers.takeError());
  for (const TargetMatcher &matcher : *matchers) {
    const SmallVector<StringRef> paths = findMatches(matcher, forward);
    if (paths.empty() && !allowUnmatchedTargets)
      return emitModuleError(module) << "no module matches the excluded '" << matcher.spelling
                                     << "'; the model's linears are: " << listLeafNames(forward);
    for (StringRef path : paths)
      selected.erase(path);
  }
  if (selected.empty() && selectedParameters.empty())
    return emitModuleError(module) << "every target is excluded, so none gets an adapter";
  return success();
}

/// As in PEFT, a module that is trained in full gets no adapter.
bool LoraPass::isSaved(StringRef name) const {
  return llvm::any_of(saved, [&](const TargetMatcher &matcher) { return covers(matcher, name); });
}

LogicalResult LoraPass::selectParameters(ModuleOp module, FuncOp forward) {
  parameterMatchers.clear();
  selectedParameters.clear();
  if (targetParameters.empty())
    return success();
  auto matchers = parseTargets(targetParameters);
  if (!matchers)
    return emitModuleError(module) << "in target-parameters, " << toString(matchers.takeError());
  for (const TargetMatcher &matcher : *matchers) {
    parameterMatchers.push_back(matcher);
    const auto matches = findTargetParameters(forward, matcher);
    if (matches.empty() && !allowUnmatchedTargets)
      return emitModuleError(module)
             << "no weight of experts or of a linear matches the target parameter '"
             << matcher.spelling << "'; the experts' weights are: " << listExpertWeights(forward);
    for (const AdapterTarget &match : matches)
      if (!isSaved(match.name))
        selectedParameters.insert(match.name);
  }
  if (!selectedParameters.empty() && (dropout != 0 || useDora))
    return emitModuleError(module) << "target parameters take no " << (useDora ? "DoRA" : "dropout")
                                   << ", since PEFT could not load such an adapter";
  return success();
}

LogicalResult LoraPass::selectTargets(ModuleOp module, FuncOp forward) {
  selected.clear();
  if (targets.empty() && !selectedParameters.empty())
    return success();
  auto matchers = parseTargets(targets);
  if (!matchers)
    return emitModuleError(module) << toString(matchers.takeError());
  SmallVector<std::string> unmatched;
  for (const TargetMatcher &matcher : *matchers) {
    SmallVector<StringRef> paths = findMatches(matcher, forward);
    if (paths.empty() && targets.getValue() == kAllLinear)
      return emitModuleError(module) << "the model has no linear to adapt, apart from any head";
    if (paths.empty())
      unmatched.push_back("'" + matcher.spelling + "'");
    selected.insert_range(paths);
  }
  if ((selected.empty() && selectedParameters.empty()) ||
      (!unmatched.empty() && !allowUnmatchedTargets))
    return emitModuleError(module)
           << "no module matches the target " << llvm::join(unmatched, " or ")
           << "; the model's linears are: " << listLeafNames(forward);

  if (failed(dropExcluded(module, forward)))
    return failure();
  for (StringRef path : llvm::to_vector(selected))
    if (isSaved(path))
      selected.erase(path);
  if (selected.empty() && selectedParameters.empty())
    return emitModuleError(module) << "every target is in modules-to-save, so none gets an adapter";
  return success();
}

LogicalResult LoraPass::readPatterns(ModuleOp module, const Option<std::string> &option,
                                     SmallVector<ModulePattern, 0> &patterns) {
  auto parsed = parsePatterns(option);
  if (!parsed)
    return emitModuleError(module)
           << "in " << option.ArgStr << ", " << toString(parsed.takeError());
  patterns = std::move(*parsed);
  for (const ModulePattern &pattern : patterns)
    if (!allowUnmatchedTargets && llvm::none_of(selected, pattern.matcher.matches) &&
        llvm::none_of(selectedParameters, pattern.matcher.matches))
      return emitModuleError(module) << "no adapted module matches '" << pattern.matcher.spelling
                                     << "' of " << option.ArgStr;
  return success();
}

LogicalResult LoraPass::readPatterns(ModuleOp module) {
  if (failed(readPatterns(module, rankPattern, ranks)) ||
      failed(readPatterns(module, alphaPattern, alphas)))
    return failure();
  for (const auto &[matcher, value] : ranks)
    if (value != std::floor(value) || value < 1 || value > kMaxPatternRank)
      return emitModuleError(module)
             << "the rank of '" << matcher.spelling << "' must be a whole number, at least 1";
  for (const auto &[matcher, value] : alphas)
    if (!std::isfinite(static_cast<float>(value)))
      return emitModuleError(module)
             << "the alpha of '" << matcher.spelling << "' must be finite in fp32";
  return success();
}

AdapterSettings LoraPass::getSettings(StringRef path) const {
  auto ownRank = static_cast<int64_t>(findValue(ranks, path, /*fallback=*/0));
  if (ownRank == 0)
    ownRank = rank;
  auto divisor = static_cast<double>(ownRank);
  return {.rank = ownRank,
          .scale = findValue(alphas, path, alpha) / (useRslora ? std::sqrt(divisor) : divisor),
          .isDora = useDora};
}

LogicalResult LoraPass::collectTargets(ModuleOp module, FuncOp function,
                                       SmallVectorImpl<AdapterTarget> &ops) {
  for (const AdapterTarget &target : findTargetParameters(function, parameterMatchers)) {
    if (selected.contains(getModulePath(target.op)))
      return emitModuleError(module) << "'" << target.name << "' is a target parameter, and its "
                                     << "module a target too; choose one of the two";
    if (selectedParameters.contains(target.name))
      ops.push_back(target);
  }
  for (Operation &op : function.front()) {
    if (!selected.contains(getModulePath(&op))) {
      if (isa<LinearOp>(op) && !getModulePath(&op).empty())
        remarkLeftAlone(getArgument(), op.getLoc(), "it is no target, or is trained in full");
      continue;
    }
    if (isa<LinearCrossEntropyOp>(op))
      return emitError(op.getLoc())
             << "'" << getModulePath(&op) << "' is already fused into the "
             << "loss; run these in this order: --graft-lora --graft-fuse-linear-cross-entropy";
    if (!isa<LinearOp, EmbeddingOp>(op))
      return emitError(op.getLoc()) << "'" << getModulePath(&op) << "' is a " << op.getName()
                                    << ", and only linears and embeddings take adapters";
    ops.push_back({.op = &op, .name = getModulePath(&op), .path = getModulePath(&op).str()});
  }
  return success();
}

LogicalResult LoraPass::addAdapters(ModuleOp module) {
  SmallVector<AdapterTarget, 0> ops;
  for (FuncOp function : module.getOps<FuncOp>())
    if (failed(collectTargets(module, function, ops)))
      return failure();

  // A module that is called twice has one adapter.
  SymbolTable symbols(module);
  DenseMap<std::pair<StringRef, ArrayRef<int64_t>>, Adapter> adapters;
  int64_t site = findUnusedSite(module);
  for (const auto &[op, name, path] : ops) {
    auto [entry, isNew] = adapters.try_emplace({name, shapeOf(getMatrix(op))});
    if (isNew) {
      std::optional<Adapter> adapter = Adapter::declare(op, path, getSettings(name), symbols);
      if (!adapter)
        return failure();
      entry->second = *adapter;
      addToStatistic(getArgument(), isa<EmbeddingOp>(op) ? statistics::kEmbeddingsAdapted
                                                         : statistics::kLinearsAdapted);
      remarkRewritten(getArgument(), op->getLoc(),
                      "it has an adapter of rank " + Twine(getSettings(name).rank));
    }
    bool isEvaluation = op->getParentOfType<FuncOp>().getName() == kEvaluate;
    if (failed(entry->second.applyTo(op, isEvaluation ? 0 : dropout.getValue(), site++)))
      return failure();
  }
  return success();
}

LogicalResult LoraPass::run(ModuleOp module) {
  FuncOp forward = getForward(module, getArgument());
  if (!forward || failed(verifyOptions(module)))
    return failure();
  raiseLinears(module);
  TrainedBiases biases = parseBiases(bias).value_or(TrainedBiases::None);
  if (failed(selectSavedModules(module)) || failed(selectParameters(module, forward)) ||
      failed(selectTargets(module, forward)) || failed(readPatterns(module)))
    return failure();
  // PEFT wraps the module of a target parameter too, and so its bias.
  DenseSet<StringRef> wrapped = selected;
  for (StringRef name : selectedParameters)
    wrapped.insert(name.rsplit('.').first);
  if (failed(copyIntoAdapter(module, saved, biases, wrapped)))
    return failure();
  for (ParameterOp parameter : module.getOps<ParameterOp>())
    if (!parameter.getInitBound())
      parameter.setTrainable(false);
  return addAdapters(module);
}
