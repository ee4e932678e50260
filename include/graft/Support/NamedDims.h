// The check behind `Graft_Dims` of the dialect, for both the verifier and the runtime.

#ifndef GRAFT_SUPPORT_NAMEDDIMS_H
#define GRAFT_SUPPORT_NAMEDDIMS_H

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace graft {

/// Sizes that have a lower-case letter each. The first tensor with a letter decides its size.
class NamedDims {
public:
  /// The shape that a tensor should have, if `letters` name its last dims.
  std::vector<int64_t> expect(std::string_view letters, std::span<const int64_t> shape) {
    std::vector<int64_t> expected(shape.begin(), shape.end());
    for (size_t back = 1; back <= std::min(letters.size(), shape.size()); ++back) {
      int64_t &dim = expected[shape.size() - back];
      int64_t &known = sizes[letters[letters.size() - back] - 'a'];
      dim = known = known != 0 ? known : dim;
    }
    return expected;
  }

private:
  std::array<int64_t, 'z' - 'a' + 1> sizes{};
};

} // namespace graft

#endif // GRAFT_SUPPORT_NAMEDDIMS_H
