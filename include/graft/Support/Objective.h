// What a step declares about its objective, beyond the ops that compute it.

#ifndef GRAFT_SUPPORT_OBJECTIVE_H
#define GRAFT_SUPPORT_OBJECTIVE_H

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graft {

/// An i32 for each token, which the runtime reads from the data.
enum class Column : uint8_t { Tokens, Positions, Labels };

inline constexpr std::array<std::pair<std::string_view, Column>, 3> kColumns = {
    {{"tokens", Column::Tokens}, {"positions", Column::Positions}, {"labels", Column::Labels}}};

/// What a sum over a step's micro-batches is divided by. It is counted over the whole step, so that
/// neither the packing nor the mesh changes a result.
enum class Normalizer : uint8_t { SupervisedTokens, Tokens, Sequences };

inline constexpr std::array<std::pair<std::string_view, Normalizer>, 3> kNormalizers = {
    {{"supervised_tokens", Normalizer::SupervisedTokens},
     {"tokens", Normalizer::Tokens},
     {"sequences", Normalizer::Sequences}}};

constexpr std::string_view nameOf(Column column) {
  return kColumns[static_cast<size_t>(column)].first;
}
constexpr std::string_view nameOf(Normalizer normalizer) {
  return kNormalizers[static_cast<size_t>(normalizer)].first;
}

/// A figure that each step reports beside its loss.
struct Metric {
  std::string name;
  Normalizer normalizer = Normalizer::SupervisedTokens;

  bool operator==(const Metric &) const = default;
};

inline constexpr size_t kMaxMetrics = 32;

/// A metric shares its line of the log with these, and with the held-out `eval_` figures.
inline bool isReservedMetricName(std::string_view name) {
  constexpr std::array<std::string_view, 13> kReserved = {"",
                                                          "event",
                                                          "grad_norm",
                                                          "learning_rate",
                                                          "loss",
                                                          "max_expert_load",
                                                          "peak_memory_bytes",
                                                          "skipped",
                                                          "step",
                                                          "step_seconds",
                                                          "supervised_tokens",
                                                          "tokens",
                                                          "unused_expert_share"};
  return name.starts_with("eval_") || std::ranges::count(kReserved, name) != 0;
}

/// The defaults are those of an exported graph.
struct Objective {
  /// The leading arguments of `@forward` and `@evaluate`.
  std::vector<Column> columns = {Column::Tokens, Column::Positions, Column::Labels};
  /// That of the loss, and so of its gradient.
  Normalizer normalizer = Normalizer::SupervisedTokens;
  std::vector<Metric> metrics = {};
};

} // namespace graft

#endif // GRAFT_SUPPORT_OBJECTIVE_H
