// Where the codes and scales of a whole quantized tensor come from: floats, or a file.

#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_PACKEDSOURCE_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_PACKEDSOURCE_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// The scales of a tensor under double quantization, as `PackedLayout` has them.
struct NestedParts {
  std::vector<uint8_t> codes;
  std::vector<float> nestedScales;
};

/// Holds one bounded piece at a time, so reading in order is quickest. Only nested scales are held
/// whole. Throws `InputError` if a value or a scale is not finite.
class PackedSource {
public:
  virtual ~PackedSource() = default;

  const TensorType &getType() const { return type; }
  /// Copies the codes of `run` to those of `target` from `to` on.
  void readCodes(Interval run, uint8_t *target, int64_t to);
  /// What the block's values are multiplied by.
  float scaleOf(int64_t block);
  /// Only for a type with nested scales.
  const NestedParts &getNestedParts();
  /// Decodes on the host, to the same bits as the kernels.
  void readValues(int64_t first, std::span<float> values);

protected:
  explicit PackedSource(const TensorType &type);

  /// Whole blocks, and whole bytes of codes.
  struct Piece {
    int64_t index = -1;
    std::vector<uint8_t> codes;
    /// Before any nesting.
    std::vector<float> scales;
  };

  /// `piece` already has the sizes for `elements`. With nested scales, it need not get any.
  virtual void readPiece(Interval elements, Piece &piece) = 0;
  virtual NestedParts readNestedParts() = 0;

  const Piece &pieceAt(int64_t element);

  TensorType type;
  int64_t pieceElements;

private:
  Piece current;
  std::optional<NestedParts> nestedParts;
};

/// Has `backend` quantize what `read` gives. With a `seed`, rounding is stochastic.
std::unique_ptr<PackedSource> quantizeInPieces(Backend &backend, const TensorType &type,
                                               ElementReader read,
                                               std::optional<int64_t> seed = std::nullopt);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_PACKEDSOURCE_H
