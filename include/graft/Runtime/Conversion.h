// What graft-convert does: it writes a model's weights again, merged with an adapter or quantized.

#ifndef GRAFT_RUNTIME_CONVERSION_H
#define GRAFT_RUNTIME_CONVERSION_H

#include "graft/Runtime/Backend.h"

#include <iosfwd>
#include <set>

namespace graft::runtime {

/// A matrix W, or each expert's, becomes W + scale * left · right. The names are those of a
/// program's parameters.
struct AdapterUpdate {
  std::string left, right;
  double scale = 1;
  /// DoRA's: what the norms along `normDim` of that sum then become.
  std::optional<std::string> magnitude;
  int64_t normDim = 1;
};

struct ConvertedTensor {
  /// Its key in the output. Experts that the model's files hold apart keep their keys instead.
  std::string name;
  /// The parameter whose values it starts as, quantized if the program says so.
  std::string parameter;
  std::optional<AdapterUpdate> update;
  /// The parameter of trained tokens, which replaces the rows that it started as.
  std::optional<std::string> tokenRows = std::nullopt;
};

/// What the adapter makes of a tensor that the program has no parameter for. The other names are
/// keys of the adapter's file. A kernel's dims after the first count as one.
struct UnusedTensor {
  /// Its key in the model's files, and in the output.
  std::string name;
  std::optional<std::string> replacement;
  std::optional<AdapterUpdate> update;
  /// Whether the file holds the factors' transposes, as it does for an embedding.
  bool hasTransposedFactors = false;
};

struct Conversion {
  /// One for a single device.
  std::string program;
  std::string model;
  std::optional<std::string> adapter;
  /// An existing folder.
  std::string output;
  /// Those of the model that the program has no parameter for are written too.
  std::vector<ConvertedTensor> tensors;
  /// The keys of the adapter's tensors that the program is not meant to use, and what they change.
  std::set<std::string> passedOn;
  std::vector<UnusedTensor> unused;
  /// Whether quantized parameters are written as codes and scales, and not as their values.
  bool keepsPacked = false;
  /// Without one, each tensor keeps the model's. What was trained is rounded stochastically.
  std::optional<ElementType> dtype;
  /// A shard is larger only if one weight is.
  int64_t shardBytes = 0;
};

/// Throws `InputError`.
Conversion loadConversion(const std::string &path);

/// Writes safetensors shards and their index, a bounded piece at a time, but a matrix that files
/// hold transposed at once. `events` takes a JSON object a line, for each weight.
void runConversion(const Conversion &conversion, Backend &backend, std::ostream &events);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_CONVERSION_H
