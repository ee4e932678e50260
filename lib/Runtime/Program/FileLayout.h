#ifndef GRAFT_LIB_RUNTIME_PROGRAM_FILELAYOUT_H
#define GRAFT_LIB_RUNTIME_PROGRAM_FILELAYOUT_H

#include "IO/Json.h"

#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// How files hold a parameter. The members are as `Parameter` has them, with one way of `pieces`.
struct FileLayout {
  bool transposed = false;
  Stacking stacking = Stacking::None;
  std::vector<std::string> pieces = {};

  /// The one that it is saved in.
  static FileLayout of(const Parameter &parameter);

  /// Whether the elements have another order than in memory.
  bool reorders() const { return transposed || stacking == Stacking::Elements; }
  /// The shape of a parameter of `shape` as one tensor.
  std::vector<int64_t> arrange(std::vector<int64_t> shape) const;
  /// The key of a piece. Those of the first expert come first.
  std::string keyOfPiece(int64_t index) const;
};

/// The shape of each of `count` equal pieces of the experts, which have `shape`.
std::vector<int64_t> getPieceShape(const std::vector<int64_t> &shape, int64_t count);

std::string_view nameOf(Stacking stacking);

/// Reads `transposed`, `stacking` and `pieces` of a parameter of `shape`. Keys of pieces that begin
/// alike, up to the index, belong to one layout. There is always at least one.
std::vector<FileLayout> parseFileLayouts(const JsonValue &json, const std::vector<int64_t> &shape);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_PROGRAM_FILELAYOUT_H
