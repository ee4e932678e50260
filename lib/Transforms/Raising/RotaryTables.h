// Recognises the cosines and sines of a rotary embedding, an element at a time.

#ifndef GRAFT_LIB_TRANSFORMS_RAISING_ROTARYTABLES_H
#define GRAFT_LIB_TRANSFORMS_RAISING_ROTARYTABLES_H

#include "Origins.h"

#include "mlir/IR/PatternMatch.h"

namespace graft {

/// `scale * function(position * frequency)`, or `scale` times an element of a constant's row.
struct TableEntry {
  float scale = 1;
  /// None for a row.
  std::optional<Function> function;
  /// The product that is the angle, or the lookup of the row.
  mlir::Operation *source = nullptr;
  /// The positions, or the row.
  mlir::Value tokens;
  /// A constant frequency. Otherwise `index` counts along the frozen `parameter`, or the row.
  float frequency = 0;
  mlir::FlatSymbolRefAttr parameter;
  int64_t index = 0;

  /// Whether the two are equal for every token, but for their scales and functions.
  bool hasAngleOf(const TableEntry &other) const {
    return tokens == other.tokens && frequency == other.frequency && parameter == other.parameter &&
           index == other.index;
  }
};

std::optional<TableEntry> matchTableEntry(Spot spot);

struct RotaryTables {
  mlir::Value cosines, sines;
  /// Whether the entries had the negated sines.
  bool isInverse = false;
};

/// The operands of a `rope` whose pairs have these entries. It builds nothing if there are none.
std::optional<RotaryTables> buildRotaryTables(llvm::ArrayRef<TableEntry> cosines,
                                              llvm::ArrayRef<TableEntry> sines,
                                              mlir::PatternRewriter &rewriter);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_RAISING_ROTARYTABLES_H
