#include "Weights.h"

#include "Types.h"

#include "graft/Dialect/Dialect.h"
#include "graft/Support/Formats.h"
#include "graft/Support/ScaleLevels.h"

using namespace mlir;

namespace graft::lowering {

static const Format &formatOf(QuantizedType element) {
  return *findFormat(stringifyQuantizedFormat(element.getFormat()));
}

static PackedLayout layoutOf(RankedTensorType type) {
  auto element = cast<QuantizedType>(type.getElementType());
  return {formatOf(element), type.getNumElements(), element.getBlock(), element.getNested()};
}

Type getPackedType(RankedTensorType type) {
  if (!type.hasStaticShape())
    return nullptr;
  return RankedTensorType::get({layoutOf(type).bytes}, IntegerType::get(type.getContext(), 8));
}

/// Little-endian.
static Scalar loadInteger(const Point &at, Value bytes, const Scalar &offset, int width) {
  Scalar bits = at.load(bytes, offset + (width - 1));
  for (int byte = width - 2; byte >= 0; --byte) {
    bits = bits * 256;
    bits = bits + at.load(bytes, offset + byte);
  }
  return bits;
}

/// The value of each E8M0 scale.
static SmallVector<float> getPowersOfTwo() {
  constexpr int kBias = 127;
  SmallVector<float> powers;
  for (int exponent = -kBias; exponent <= kBias; ++exponent)
    powers.push_back(std::ldexp(1.0F, exponent));
  powers.push_back(NAN);
  return powers;
}

static Value decodeScales(Loops &loops, Value bytes, RankedTensorType type) {
  const PackedLayout layout = layoutOf(type);
  auto floats = [&](int64_t offset, int64_t count) {
    auto vector = RankedTensorType::get({count}, Float32Type::get(type.getContext()));
    return loops.map(vector, "i", {}, [&](const Point &at) {
      return loadInteger(at, bytes, at.index('i') * 4 + offset, 4).bitsToFloat();
    });
  };
  auto element = cast<QuantizedType>(type.getElementType());
  const int64_t nested = element.getNested();
  if (nested == 0 && formatOf(element).scaleKind != ScaleKind::PowerOfTwo)
    return floats(layout.scalesOffset, layout.blocks);

  Value codes = loops.slice(bytes, 0, layout.scalesOffset, layout.blocks);
  if (nested == 0) {
    Value powers = loops.constant(getPowersOfTwo());
    return loops.map("b", Input{codes, "b"},
                     [&](const Point &at) { return at.load(powers, at[0]); });
  }
  Value levels = loops.constant(makeScaleLevels());
  Value scalesAndMean = floats(layout.nestedScalesOffset, layout.nestedBlocks + 1);
  return loops.map("b", Input{codes, "b"}, [&](const Point &at) {
    const Scalar scale = at.load(scalesAndMean, at.index('b') / nested);
    const Scalar centered = at.load(levels, at[0]) * scale;
    return centered + at.load(scalesAndMean, Scalar(layout.nestedBlocks));
  });
}

/// The value of each code. Those that are not finite never stand for a weight.
static SmallVector<float> getLevels(const Format &format) {
  if (format.hasLevels())
    return SmallVector<float>(ArrayRef(format.levels));
  const int signBit = 1 << (format.bits - 1);
  SmallVector<float> levels(size_t{1} << format.bits, NAN);
  for (int code = 0; code <= static_cast<int>(format.largestCode); ++code) {
    levels[code] = format.magnitudeOf(code);
    levels[signBit + code] = -levels[code];
  }
  return levels;
}

/// Follows `Format::firstBitOf`.
static Scalar loadCode(const Point &at, Value bytes, const Format &format, const Scalar &place) {
  if (format.bits == 4) {
    const Scalar pair = at.load(bytes, place / 2);
    const Scalar high = pair / 16, low = pair % 16;
    return select(isEqual(place % 2, format.isHighHalfFirst ? 0 : 1), high, low);
  }
  if (format.bits == 8)
    return at.load(bytes, place);
  const Scalar firstBit = place * format.bits;
  const Scalar window = loadInteger(at, bytes, firstBit / 8, /*width=*/3);
  return (window >> firstBit % 8) % (1 << format.bits);
}

Value readWeight(Loops &loops, Value weight, Type element) {
  RankedTensorType type = tensorTypeOf(weight);
  auto packed = dyn_cast<QuantizedType>(type.getElementType());
  if (!packed)
    return loops.convert(weight, element);

  Value bytes = loweredFormOf(weight);
  Value scales = decodeScales(loops, bytes, type);
  Value levels = loops.constant(getLevels(formatOf(packed)));
  const std::string dims = dimsOf(type);
  return loops.map(type.clone(element), dims, {}, [&](const Point &at) {
    Scalar place = at.index(dims.front());
    for (int64_t dim = 1; dim < type.getRank(); ++dim) {
      place = place * type.getDimSize(dim);
      place = place + at.index(dims[dim]);
    }
    const Scalar level = at.load(levels, loadCode(at, bytes, formatOf(packed), place));
    return level * at.load(scales, place / packed.getBlock());
  });
}

} // namespace graft::lowering
