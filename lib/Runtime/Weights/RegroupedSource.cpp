#include "RegroupedSource.h"

#include "Program/FileLayout.h"

#include "graft/Runtime/Error.h"

#include <numeric>

namespace graft::runtime {
namespace {

/// Takes its codes and scales from other sources.
class RegroupedSource final : public PackedSource {
public:
  /// The source that has an element, and its index there. It lasts until the next call.
  using Locator = std::function<std::pair<PackedSource *, int64_t>(int64_t element)>;

  RegroupedSource(const TensorType &type, Locator locate)
      : PackedSource(type), locate(std::move(locate)) {}

private:
  /// Calls `body(first, source, run)`, where `run` of the source are the elements from `first` on.
  /// Each run is within one block of both.
  template <typename Body> void forEachRun(Interval elements, const Body &body) {
    for (int64_t first = elements.begin; first < elements.end;) {
      auto [source, from] = locate(first);
      const int64_t block = source->getType().block;
      const int64_t end = std::min(elements.end, first + source->getType().staticElements() - from);
      while (first < end) {
        const int64_t count =
            std::min({end - first, type.block - first % type.block, block - from % block});
        body(first, *source, Interval{from, from + count});
        first += count;
        from += count;
      }
    }
  }

  template <typename T> static void setOrCheck(T &shared, T value, bool isFirst) {
    if (isFirst)
      shared = value;
    else if (shared != value)
      throw InputError("its experts were quantized one by one, with scales that cannot be joined; "
                       "use the original model with --quant");
  }

  void readPiece(Interval elements, Piece &piece) override {
    std::ranges::fill(piece.codes, 0);
    forEachRun(elements, [&](int64_t first, PackedSource &source, Interval run) {
      const int64_t offset = first - elements.begin;
      source.readCodes(run, piece.codes.data(), offset);
      if (type.nested == 0)
        setOrCheck(piece.scales[offset / type.block],
                   source.scaleOf(run.begin / source.getType().block), offset % type.block == 0);
    });
  }

  NestedParts readNestedParts() override {
    const PackedLayout layout = type.layout();
    NestedParts parts{std::vector<uint8_t>(layout.blocks),
                      std::vector<float>(layout.nestedBlocks + 1)};
    const int64_t group = type.block * type.nested;
    forEachRun({0, type.staticElements()}, [&](int64_t first, PackedSource &source, Interval run) {
      const auto &[codes, scales] = source.getNestedParts();
      const int64_t block = run.begin / source.getType().block;
      setOrCheck(parts.codes[first / type.block], codes[block], first % type.block == 0);
      setOrCheck(parts.nestedScales[first / group], scales[block / source.getType().nested],
                 first % group == 0);
      setOrCheck(parts.nestedScales.back(), scales.back(), first == 0);
    });
    return parts;
  }

  Locator locate;
};

} // namespace

TensorType getPieceType(const TensorType &whole, int64_t count) {
  TensorType piece = whole;
  piece.shape = getPieceShape(whole.shape, count);
  piece.block = std::gcd(whole.block, piece.staticElements());
  if (whole.nested != 0)
    piece.nested = piece.block == whole.block
                       ? std::gcd(whole.nested, piece.staticElements() / piece.block)
                       : 1;
  return piece;
}

std::unique_ptr<PackedSource> openPiece(PackedSource &whole, int64_t index, int64_t count) {
  const TensorType type = getPieceType(whole.getType(), count);
  return std::make_unique<RegroupedSource>(
      type, [&whole, start = index * type.staticElements()](int64_t element) {
        return std::pair(&whole, start + element);
      });
}

std::unique_ptr<PackedSource>
joinPacked(const TensorType &type, int64_t count,
           std::function<std::unique_ptr<PackedSource>(int64_t index)> open) {
  return std::make_unique<RegroupedSource>(
      type, [elements = type.staticElements() / count, open = std::move(open), index = int64_t{0},
             piece = std::shared_ptr<PackedSource>()](int64_t element) mutable {
        if (!piece || index != element / elements) {
          piece = open(element / elements);
          index = element / elements;
        }
        return std::pair(piece.get(), element % elements);
      });
}

} // namespace graft::runtime
