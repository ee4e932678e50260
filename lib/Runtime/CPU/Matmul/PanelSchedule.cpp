#include "PanelSchedule.h"

namespace graft::runtime::cpu {
namespace {

constexpr int64_t kMinTaskTokens = 12;
/// It bounds the partial sums that a thread holds.
constexpr int64_t kMaxTaskTokens = 2048;

struct Division {
  int64_t columnTasks, tokenTasks;
};

/// The division that ends soonest. Cutting the tokens repeats the expansion of the weights, and
/// cutting the columns repeats the reading of the inputs.
Division divide(int64_t groups, int64_t tokens, int64_t threads, const PanelGeometry &geometry) {
  constexpr int64_t kReadingInGroups = 1;
  const auto timeOf = [&](Division division) {
    return ceilDiv(division.columnTasks * division.tokenTasks, threads) *
           (ceilDiv(groups, division.columnTasks) + kReadingInGroups) *
           (ceilDiv(tokens, division.tokenTasks) + geometry.expansionInTokens);
  };
  const int64_t tiles = ceilDiv(groups * geometry.columnGroup, geometry.tileColumns);
  const auto fillThreads = [&](int64_t tokenTasks) {
    return Division{std::min(roundUp(tiles * tokenTasks, threads) / tokenTasks, groups),
                    tokenTasks};
  };
  Division best = fillThreads(1);
  for (int64_t tokenTasks = 2; tokenTasks <= threads; ++tokenTasks)
    best = std::ranges::min(best, fillThreads(tokenTasks), {}, timeOf);
  return best;
}

} // namespace

PanelSchedule::PanelSchedule(const std::vector<int64_t> &widths, const PanelGeometry &geometry,
                             int64_t maxTokens, int64_t threads)
    : geometry(geometry), maxTokens(maxTokens) {
  for (int64_t width : widths) {
    sums.push_back({width, groupCount});
    groupCount += ceilDiv(width, geometry.columnGroup);
  }
  const Division division = divide(groupCount, maxTokens, threads, geometry);
  columnTasks = division.columnTasks;
  tokenTasks = division.tokenTasks;
}

int64_t PanelSchedule::countTokenParts(int64_t tokens) const {
  const int64_t strips = ceilDiv(tokens, geometry.stripRows);
  return std::max(std::min({tokenTasks, tokens / kMinTaskTokens, strips}),
                  ceilDiv(tokens, kMaxTaskTokens));
}

int64_t PanelSchedule::blockTokens() const {
  const int64_t tokens = std::max(ceilDiv(maxTokens, tokenTasks), 2 * kMinTaskTokens);
  return roundUp(std::min({tokens, maxTokens, kMaxTaskTokens}), geometry.stripRows);
}

Span PanelSchedule::tokensOfPart(int64_t tokens, int64_t part, int64_t parts) const {
  const Span strips = partOf(ceilDiv(tokens, geometry.stripRows), part, parts);
  const int64_t first = strips.first * geometry.stripRows;
  return {first, std::min(strips.end() * geometry.stripRows, tokens) - first};
}

SumPart PanelSchedule::partOfTask(int64_t task, size_t from) const {
  const Span groups = partOf(groupCount, task % columnTasks, columnTasks);
  for (size_t index = from; index < sums.size(); ++index) {
    const Sum &sum = sums[index];
    const auto columnOf = [&](int64_t group) {
      return std::clamp<int64_t>((group - sum.firstGroup) * geometry.columnGroup, 0, sum.width);
    };
    const int64_t first = columnOf(groups.first);
    if (const SumPart part{index, {first, columnOf(groups.end()) - first}})
      return part;
  }
  return {};
}

} // namespace graft::runtime::cpu
