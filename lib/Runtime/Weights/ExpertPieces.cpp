#include "ExpertPieces.h"

#include "PackedFiles.h"
#include "Program/FileLayout.h"
#include "RegroupedSource.h"

namespace graft::runtime {
namespace {

/// Empty if there is none.
std::vector<StoredTensor> findPieces(const FileLayout &layout, int64_t experts,
                                     const StoredTensors &tensors, const std::string &folder) {
  const int64_t count = experts * std::ssize(layout.pieces);
  std::vector<StoredTensor> pieces;
  std::optional<int64_t> missing;
  // Files have no more pieces than tensors, however many experts a program claims.
  for (int64_t index = 0; index < std::min(count, std::ssize(tensors) + 1); ++index) {
    if (const auto found = tensors.find(layout.keyOfPiece(index)); found != tensors.end())
      pieces.push_back(found->second);
    else if (!missing)
      missing = index;
  }
  if (missing && !pieces.empty())
    throw InputError(folder, " has no tensor ", layout.keyOfPiece(*missing), ", but the model has ",
                     experts, " experts");
  if (const auto surplus = tensors.find(layout.keyOfPiece(count)); surplus != tensors.end())
    throw InputError(surplus->second.place(), " is one too many: the model has ", experts,
                     " experts");
  return pieces;
}

std::string describeStorage(const StoredTensor &tensor) {
  return tensor.packing ? describeFormat(tensor.packing->type) : tensor.dtype;
}

void checkPieces(const std::vector<StoredTensor> &pieces, const std::vector<int64_t> &needed) {
  const StoredTensor &first = pieces.front();
  first.requireFloat();
  for (const StoredTensor &piece : pieces) {
    const bool isAlike = piece.packing && first.packing
                             ? piece.packing->type == first.packing->type
                             : piece.packing == first.packing && piece.dtype == first.dtype;
    if (piece.shape != needed && !piece.packing == !first.packing)
      throw InputError(piece.place(), " has the shape ", formatShape(piece.shape),
                       ", but the program needs ", formatShape(needed));
    if (!isAlike)
      throw InputError(piece.place(), " is stored as ", describeStorage(piece), ", but ",
                       first.name, " as ", describeStorage(first));
  }
}

/// The program's type if the pieces are cut from such a tensor, and else their own format. Nested
/// scales are decoded unless the program has those too.
TensorType findJoinedType(const TensorType &wanted, TensorType piece, int64_t count) {
  if (wanted.nested == 0)
    piece.nested = 0;
  if (wanted.element == piece.element && getPieceType(wanted, count) == piece)
    return wanted;
  piece.shape = wanted.shape;
  return piece;
}

} // namespace

std::optional<StoredTensor> joinExperts(const WholeParameter &whole, const StoredTensors &tensors,
                                        const std::string &folder) {
  const Parameter &parameter = whole.common();
  std::vector<StoredTensor> pieces;
  const auto refuseSecond = [&](const std::string &key) {
    throw InputError(folder, " holds the same experts twice, as ", pieces.front().name, " and as ",
                     key);
  };
  for (const std::vector<std::string> &keys : parameter.pieces) {
    std::vector<StoredTensor> found =
        findPieces({.pieces = keys}, whole.type.shape.front(), tensors, folder);
    if (pieces.empty())
      pieces = std::move(found);
    else if (!found.empty())
      refuseSecond(found.front().name);
  }
  if (pieces.empty())
    return std::nullopt;
  for (const std::string &key : parameter.initBound ? parameter.initKeys : parameter.keys)
    if (tensors.contains(key))
      refuseSecond(key);

  const int64_t count = std::ssize(pieces);
  StoredTensor joined = pieces.front();
  // A weight is transposed before it is quantized.
  joined.shape = joined.packing ? whole.type.shape : whole.storedShape();
  checkPieces(pieces, getPieceShape(joined.shape, count));
  joined.sizeBytes *= count;
  joined.pieces = std::make_shared<const std::vector<StoredTensor>>(std::move(pieces));
  if (joined.packing) {
    StoredPacking packing = *joined.packing;
    packing.type = findJoinedType(whole.type, packing.type, count);
    packing.pieces = joined.pieces;
    joined.packing = std::make_shared<const StoredPacking>(std::move(packing));
  }
  return joined;
}

} // namespace graft::runtime
