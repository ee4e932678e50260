#ifndef GRAFT_LIB_TRANSFORMS_UTILS_TARGETMATCHER_H
#define GRAFT_LIB_TRANSFORMS_UTILS_TARGETMATCHER_H

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <functional>
#include <string>

namespace graft {

/// One entry of a list of target modules, or a whole regex. They select as in PEFT.
struct TargetMatcher {
  std::string spelling;
  std::function<bool(llvm::StringRef modulePath)> matches;
};

/// `all-linear` is a name like any other here, since it takes more than paths to decide.
llvm::Expected<llvm::SmallVector<TargetMatcher>> parseTargets(llvm::StringRef targets);

/// Whether a parameter or module, or a module above it, matches.
bool covers(const TargetMatcher &matcher, llvm::StringRef name);

/// A regex that covers a path from a dot, or all of it.
llvm::Expected<TargetMatcher> parseTail(llvm::StringRef regex);

/// An entry of PEFT's `rank_pattern` or `alpha_pattern`.
struct ModulePattern {
  TargetMatcher matcher;
  double value;
};

/// Parses `REGEX=NUMBER` entries joined by `;`, with the regexes of `parseTail`.
llvm::Expected<llvm::SmallVector<ModulePattern, 0>> parsePatterns(llvm::StringRef patterns);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_UTILS_TARGETMATCHER_H
