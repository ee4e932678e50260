// What the importer knows of a tensor's elements, or of a scalar in a nest of loops.
//
// An element says which dims (or loops) it varies along, by their numbers, its *labels*. So
// transposes and broadcasts only change labels, and no op is built until one needs a layout.

#ifndef GRAFT_LIB_CONVERSION_IMPORT_ELEMENT_H
#define GRAFT_LIB_CONVERSION_IMPORT_ELEMENT_H

#include "graft/Dialect/Shapes.h"
#include "graft/Support/Layout.h"

#include "llvm/ADT/Sequence.h"

#include <array>
#include <variant>

namespace graft::importing {

/// Ends the import. `op` is the innermost one that was being imported.
struct Refusal {
  std::string reason;
  mlir::Operation *op = nullptr;
};

[[noreturn]] inline void refuse(const llvm::Twine &reason) { throw Refusal{reason.str()}; }
[[noreturn]] inline void refuseMixing() {
  refuse("moves data between tokens, which only causal attention may");
}

using Label = int;
using Labels = llvm::SmallVector<Label, 4>;
/// Labels a dim of size 1, or says that there is no dim.
inline constexpr Label kNone = -1;
/// Labels the few lengths of a sequence at which a dynamic size is evaluated.
inline constexpr Label kLength = -2;
/// What comes out the same for these is taken not to depend on the length.
inline constexpr std::array<int64_t, 3> kSampledLengths = {2, 3, kMaxTokenCapacity};

inline auto labelsBelow(size_t rank) { return llvm::seq(static_cast<Label>(rank)); }

/// The dims that run along a sequence. Only attention's scores and masks have the second.
struct Roles {
  Label query = kNone;
  Label key = kNone;

  bool has(Label label) const { return label != kNone && (label == query || label == key); }
  bool isEmpty() const { return query == kNone && key == kNone; }
};

/// A tensor's dims, or an op's loops.
struct Space {
  Shape sizes;
  Roles roles;

  /// In the imported graph.
  int64_t sizeOf(Label label) const;
};

/// Numbers that are the same in every step, in row-major order. It has a label for each dim.
struct Known {
  Shape shape;
  std::vector<mlir::Attribute> values;
};

/// A sum of multiples of the query's position, the key's position and the query's token id. Its
/// labels are the query's and the key's.
struct Counter {
  int64_t query = 0, key = 0, id = 0, offset = 0;
};

/// A step function of the distance, as `graft.by_distance` is, with the same two labels.
struct Steps {
  llvm::SmallVector<int64_t> starts;
  llvm::SmallVector<mlir::Attribute> values;
};

/// An fp32 value of the imported graph, with a label for each dim. A truth value is 0 or 1.
struct Computed {
  mlir::Value value;
  /// Whether its last dim stands for the keys.
  bool hasKeys = false;
  /// Whether it is `scores == -inf`.
  bool testsMask = false;
};

// NOLINTNEXTLINE(bugprone-exception-escape): moving its vectors throws nothing.
struct Element {
  std::variant<Known, Counter, Steps, Computed> content;
  Labels labels;

  static Element of(mlir::Attribute scalar) { return {Known{{}, {scalar}}, {}}; }
  /// These three keep only the labels that the content varies along.
  static Element of(Known known, Labels labels);
  static Element of(Counter counter, Roles roles);
  static Element of(const Steps &steps, Roles roles);

  template <typename Content> const Content *as() const { return std::get_if<Content>(&content); }
  /// Null unless it is one known number.
  mlir::Attribute getScalar() const;
  std::optional<double> getNumber() const;
  Roles getRoles() const;
  bool variesAlong(Label label) const {
    return label != kNone && llvm::is_contained(labels, label);
  }
  /// Label i becomes `to[i]`.
  Element relabel(llvm::ArrayRef<Label> to) const;
};

/// Of an integer, a truth value or a float.
double numberOf(mlir::Attribute scalar);

/// `start + step * i`.
struct Progression {
  int64_t start = 0, step = 1;
};
/// Nothing unless `known` is such a vector of whole numbers.
std::optional<Progression> findProgression(const Known &known);

} // namespace graft::importing

#endif // GRAFT_LIB_CONVERSION_IMPORT_ELEMENT_H
