// Adapters that are chosen by a weight's name, since their layer is no linear module.

#include "Adapters.h"

#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace graft;

/// Empty unless `op` multiplies by a weight of the model that files hold as `[out, in]`, or by
/// experts.
static StringRef getWeightName(Operation *op, const SymbolTable &symbols) {
  if (auto experts = dyn_cast<GroupedMatmulOp>(op))
    return experts.getTransposed() ? getLayerPath(op) : "";
  ParameterOp weight = isa<LinearOp>(op) ? getReadParameter(getMatrix(op), symbols) : nullptr;
  return weight && !weight.getTransposed() && !weight.getInitBound() ? weight.getSymName() : "";
}

SmallVector<AdapterTarget, 0> graft::findTargetParameters(func::FuncOp function,
                                                          ArrayRef<TargetMatcher> matchers) {
  const SymbolTable symbols(function->getParentOp());
  SmallVector<AdapterTarget, 0> targets;
  llvm::StringMap<SetVector<StringRef>> namesByModule;
  for (Operation &op : function.front()) {
    const StringRef name = getWeightName(&op, symbols);
    if (name.empty() ||
        llvm::none_of(matchers, [&](const TargetMatcher &it) { return it.matches(name); }))
      continue;
    targets.push_back({.op = &op, .name = name, .path = name.rsplit('.').first.str()});
    namesByModule[targets.back().path].insert(name);
  }
  // PEFT wraps a module once for each of its parameters, so the first ends up innermost.
  for (AdapterTarget &target : targets) {
    const SetVector<StringRef> &names = namesByModule[target.path];
    for (auto wrappers = names.end() - llvm::find(names, target.name); wrappers > 1; --wrappers)
      target.path += ".base_layer";
  }
  return targets;
}
