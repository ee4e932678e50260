#include "ZeroLevels.h"

#include "Utils/StepModule.h"
#include "Utils/TargetMatcher.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace graft;

static constexpr int64_t kMaxLevel = 3;

/// A tied parameter also goes by its other modules' names.
static bool coversAnyName(const TargetMatcher &matcher, ParameterOp parameter) {
  auto isCovered = [&](StringRef key) { return covers(matcher, key); };
  ArrayAttr keys = parameter.getKeysAttr();
  return isCovered(parameter.getSymName()) ||
         (keys && !parameter.getInitBound() &&
          llvm::any_of(keys.getAsValueRange<StringAttr>(), isCovered));
}

/// `entry` is `PATTERN=LEVEL`.
static LogicalResult applyPattern(ModuleOp module, StringRef entry,
                                  llvm::StringMap<int64_t> &levels) {
  auto [pattern, digits] = entry.rsplit('=');
  int64_t level = 0;
  if (digits.trim().getAsInteger(10, level) || level < 0 || level > kMaxLevel)
    return emitModuleError(module)
           << "the ZeRO pattern '" << entry << "' must end in =0, =1, =2 or =3";
  auto matchers = parseTargets(pattern.trim());
  if (!matchers)
    return emitModuleError(module) << "in the ZeRO pattern, " << toString(matchers.takeError());

  for (const TargetMatcher &matcher : *matchers) {
    bool isMatched = false;
    module.walk([&](ParameterOp parameter) {
      if (coversAnyName(matcher, parameter)) {
        levels[parameter.getSymName()] = level;
        isMatched = true;
      }
    });
    if (!isMatched)
      return emitModuleError(module)
             << "no module matches the ZeRO pattern '" << matcher.spelling << "'";
  }
  return success();
}

std::optional<llvm::StringMap<int64_t>> graft::findZeroLevels(ModuleOp module, int64_t level,
                                                              StringRef patterns) {
  if (level < 0 || level > kMaxLevel) {
    emitModuleError(module) << "the ZeRO level is 0, 1, 2 or 3, not " << level;
    return std::nullopt;
  }
  llvm::StringMap<int64_t> levels;
  module.walk([&](ParameterOp parameter) { levels[parameter.getSymName()] = level; });
  for (StringRef entry : llvm::split(patterns, ';'))
    if (!entry.trim().empty() && failed(applyPattern(module, entry, levels)))
      return std::nullopt;
  return levels;
}
