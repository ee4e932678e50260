#include "QuantizedPart.h"

#include "Cut.h"
#include "Operands/Codec.h"

#include "graft/Runtime/Error.h"

namespace graft::runtime {
namespace {

constexpr int64_t kEncodedElements = int64_t{1} << 18;

Cut findCut(const std::vector<int64_t> &shape, const QuantizedPart &part) {
  Interval rows = part.experts.value_or(Interval{0, shape.front()});
  rows = {std::min(rows.begin, shape.front()), std::min(rows.end, shape.front())};
  if (!part.split)
    return {shape, {0, {rows}}};
  Cut cut(shape, *part.split);
  if (part.experts)
    cut.keepRows(rows);
  return cut;
}

class PartWriter {
public:
  PartWriter(PackedSource &whole, const QuantizedPart &part, const ByteWriter &write)
      : whole(whole), part(part), write(write), format(formatOf(part.type.element)),
        cut(findCut(whole.getType().shape, part)),
        elements(TensorType{ElementType::F32, cut.getPartShape()}.staticElements()),
        layout(part.type.layout()) {}

  void writeAll() {
    // Nested scales need all of the whole to be read, which the codes may do on their way.
    const bool areScalesLast = whole.getType().nested != 0;
    forEachChunk([&](Interval chunk) { writeChunk(chunk, true, !areScalesLast); });
    if (!areScalesLast || !holdsAny(layout.scalesOffset, layout.bytes - layout.scalesOffset))
      return;
    if (part.type.nested == 0) {
      forEachChunk([&](Interval chunk) { writeChunk(chunk, false, true); });
      return;
    }
    const NestedParts &nested = whole.getNestedParts();
    writeHeld(layout.scalesOffset, std::as_bytes(std::span(nested.codes)));
    writeHeld(layout.nestedScalesOffset, std::as_bytes(std::span(nested.nestedScales)));
  }

private:
  template <typename Body> void forEachChunk(const Body &body) const {
    const int64_t step = roundUp(kEncodedElements, kCodesPerWord * part.type.block);
    for (int64_t first = 0; first < elements; first += step)
      body(Interval{first, std::min(first + step, elements)});
  }

  /// Takes codes and scales in one sweep, so that each piece of the whole is made once.
  void writeChunk(Interval chunk, bool withCodes, bool withScales) {
    const PackedLayout sizes(format, chunk.size(), part.type.block, 0);
    const int64_t codesOffset = chunk.begin * format.bits / 8;
    const int64_t scalesOffset =
        layout.scalesOffset + chunk.begin / part.type.block * format.scaleBytes();
    withCodes = withCodes && holdsAny(codesOffset, sizes.codeBytes);
    withScales = withScales && holdsAny(scalesOffset, sizes.blocks * format.scaleBytes());
    if (!withCodes && !withScales)
      return;

    codes.assign(withCodes ? sizes.codeBytes : 0, 0);
    scales.resize(withScales ? sizes.blocks * format.scaleBytes() : 0);
    // bitsandbytes pads an odd count with the code of zero.
    if (withCodes && format.isOfBitsandbytes && chunk.size() % 2 != 0)
      codec::writeCode(format, codes.data(), chunk.size(), codec::paddingCode(format));
    cut.forEachRun(chunk, [&](int64_t offset, Interval run) {
      const int64_t step = withScales ? part.type.block : run.size();
      for (int64_t done = 0; done < run.size(); done += step) {
        const Interval next{run.begin + done, std::min(run.begin + done + step, run.end)};
        if (withCodes)
          whole.readCodes(next, codes.data(), offset + done);
        if (withScales)
          codec::writeScale(format, scales.data(), (offset + done) / part.type.block,
                            scaleOfBlock(chunk.begin + offset + done, next));
      }
    });
    writeHeld(codesOffset, std::as_bytes(std::span(codes)));
    writeHeld(scalesOffset, scales);
  }

  /// The part's block from its element `first` on starts with `run` of the whole.
  float scaleOfBlock(int64_t first, Interval run) {
    const int64_t wholeBlock = whole.getType().block;
    if (run.size() != std::min(part.type.block, elements - first) ||
        run.begin / wholeBlock != (run.end - 1) / wholeBlock)
      throw InputError("block ", first / part.type.block,
                       " of its part spans several blocks of the whole");
    return whole.scaleOf(run.begin / wholeBlock);
  }

  bool holdsAny(int64_t offset, int64_t bytes) const {
    return offset < part.bytes.end && offset + bytes > part.bytes.begin;
  }

  /// Writes what the rank holds of `bytes`, which lie at `offset` in the part's buffer.
  void writeHeld(int64_t offset, std::span<const std::byte> bytes) const {
    const int64_t begin = std::max(offset, part.bytes.begin);
    const int64_t end = std::min(offset + std::ssize(bytes), part.bytes.end);
    if (begin < end)
      write(begin - part.bytes.begin, bytes.subspan(begin - offset, end - begin));
  }

  PackedSource &whole;
  const QuantizedPart &part;
  const ByteWriter &write;
  const Format &format;
  Cut cut;
  int64_t elements;
  PackedLayout layout;
  std::vector<uint8_t> codes;
  std::vector<std::byte> scales;
};

} // namespace

void writePart(PackedSource &whole, const QuantizedPart &part, const ByteWriter &write) {
  PartWriter(whole, part, write).writeAll();
}

void storeQuantized(Backend &backend, const Tensor &destination, const ElementReader &read) {
  const TensorType &type = destination.type;
  writePart(*quantizeInPieces(backend, type, read), {std::nullopt, type, {0, type.bytes(0)}},
            [&](int64_t offset, std::span<const std::byte> bytes) {
              backend.copyToDevice(destination.data + offset, bytes);
            });
}

} // namespace graft::runtime
