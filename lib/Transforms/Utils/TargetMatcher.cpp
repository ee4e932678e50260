#include "TargetMatcher.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <regex>

using namespace llvm;
using namespace graft;

/// `std::regex` recurses on its pattern and its input, so both need a bound.
static constexpr size_t kMaxRegexLength = 4096;
static constexpr size_t kMaxPathLength = 1024;

static bool isList(StringRef targets) {
  return all_of(targets, [](char c) { return isAlnum(c) || StringRef("_.,- ").contains(c); });
}

static TargetMatcher matchSuffix(StringRef name) {
  return {.spelling = name.str(), .matches = [name = name.str()](StringRef path) {
            return path.consume_back(name) && (path.empty() || path.ends_with("."));
          }};
}

/// Replaces each `%XX` by that byte.
static std::string decodePercents(StringRef text) {
  std::string decoded;
  while (!text.empty()) {
    uint8_t byte = text.front();
    const bool isCode =
        byte == '%' && text.size() > 2 && tryGetHexFromNibbles(text[1], text[2], byte);
    decoded += static_cast<char>(byte);
    text = text.drop_front(isCode ? 3 : 1);
  }
  return decoded;
}

/// `LABEL|PATH|PATH`, the outcome of a regex that the caller has matched itself.
static TargetMatcher matchListedPaths(StringRef listing) {
  auto [label, rest] = listing.split('|');
  StringSet<> paths;
  for (StringRef path : split(rest, '|'))
    if (!path.empty())
      paths.insert(decodePercents(path));
  return {.spelling = decodePercents(label),
          .matches = [paths = std::move(paths)](StringRef path) { return paths.contains(path); }};
}

/// With `fromAnyDot`, the regex need only cover the end of a path.
static Expected<TargetMatcher> matchRegex(StringRef pattern, bool fromAnyDot = false) {
  // No regex starts so.
  if (pattern.consume_front("+paths:"))
    return matchListedPaths(pattern);
  if (pattern.size() > kMaxRegexLength)
    return createStringError("the target regex is longer than " + Twine(kMaxRegexLength) +
                             " characters; use a list of names");
  try {
    std::regex regex(pattern.begin(), pattern.end());
    if (fromAnyDot)
      regex = std::regex((R"((?:.*\.)?(?:)" + pattern + ")").str());
    return TargetMatcher{.spelling = pattern.str(), .matches = [regex](StringRef path) {
                           return path.size() <= kMaxPathLength &&
                                  std::regex_match(path.begin(), path.end(), regex);
                         }};
  } catch (const std::regex_error &error) {
    StringRef cause = pattern.starts_with("*") ? "for any text, write .* and not *" : error.what();
    return createStringError("the target '" + pattern + "' is not a valid regex: " + cause);
  }
}

Expected<SmallVector<TargetMatcher>> graft::parseTargets(StringRef targets) {
  SmallVector<TargetMatcher> matchers;
  if (!isList(targets)) {
    Expected<TargetMatcher> matcher = matchRegex(targets);
    if (!matcher)
      return matcher.takeError();
    matchers.push_back(std::move(*matcher));
    return matchers;
  }
  for (StringRef name : split(targets, ','))
    if (!name.trim().empty())
      matchers.push_back(matchSuffix(name.trim()));
  if (matchers.empty())
    return createStringError("the list of targets is empty");
  return matchers;
}

bool graft::covers(const TargetMatcher &matcher, StringRef name) {
  for (StringRef path = name;; path = path.rsplit('.').first) {
    if (matcher.matches(path))
      return true;
    if (!path.contains('.'))
      return false;
  }
}

Expected<TargetMatcher> graft::parseTail(StringRef regex) {
  return matchRegex(regex.trim(), /*fromAnyDot=*/true);
}

Expected<SmallVector<ModulePattern, 0>> graft::parsePatterns(StringRef patterns) {
  SmallVector<ModulePattern, 0> parsed;
  for (StringRef entry : split(patterns, ';')) {
    if (entry.trim().empty())
      continue;
    auto [regex, number] = entry.rsplit('=');
    double value = 0;
    if (number.trim().getAsDouble(value))
      return createStringError("the entry '" + entry + "' must end in = and a number");
    Expected<TargetMatcher> matcher = parseTail(regex);
    if (!matcher)
      return matcher.takeError();
    parsed.push_back({.matcher = std::move(*matcher), .value = value});
  }
  return parsed;
}
