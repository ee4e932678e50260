// Where the ranks' buffers lie in a whole parameter, and how to put it together from them. Nothing
// here communicates.

#ifndef GRAFT_RUNTIME_ASSEMBLY_H
#define GRAFT_RUNTIME_ASSEMBLY_H

#include "graft/Runtime/Program.h"

#include <span>

namespace graft::runtime {

/// A rectangle that a buffer shares with the whole tensor. A scalar counts as a vector of one.
struct Box {
  std::vector<int64_t> wholeOffsets;
  std::vector<int64_t> bufferOffsets;
  std::vector<int64_t> sizes;

  bool operator==(const Box &) const = default;
};

/// What the rank at `place` holds of a float parameter, and so of its gradient and moments. Padding
/// is in no box.
std::vector<Box> findBoxes(const ParameterPart &part, DataPlace place);

/// What `boxes` have of the whole's `rows` along dim 0, counted from the first of those.
std::vector<Box> keepRows(std::vector<Box> boxes, Interval rows);

class TensorAssembler {
public:
  /// `whole` has no token dim and is not quantized.
  explicit TensorAssembler(const TensorType &whole);

  /// Copies from a buffer of `shape`. Returns false if it differs in any bit from an earlier one
  /// that held the same elements.
  [[nodiscard]] bool add(std::span<const Box> boxes, const std::vector<int64_t> &shape,
                         std::span<const std::byte> buffer);
  std::vector<std::byte> take() && { return std::move(bytes); }

private:
  std::vector<int64_t> wholeShape;
  int64_t width;
  std::vector<std::byte> bytes;
  std::vector<Box> filled;
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_ASSEMBLY_H
