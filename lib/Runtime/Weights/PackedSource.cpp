#include "PackedSource.h"

#include "Execution/LoneKernel.h"
#include "Operands/Codec.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/NestedScales.h"
#include "graft/Runtime/Quantizer.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace graft::runtime {
namespace {

constexpr int64_t kElementsAtOnce = int64_t{1} << 18;

void copyCodes(const Format &format, const uint8_t *source, int64_t from, uint8_t *target,
               int64_t to, int64_t count) {
  int64_t done = 0;
  if (from * format.bits % 8 == 0 && to * format.bits % 8 == 0) {
    done = count / kCodesPerWord * kCodesPerWord;
    std::copy_n(source + from * format.bits / 8, done * format.bits / 8,
                target + to * format.bits / 8);
  }
  for (; done < count; ++done)
    codec::writeCode(format, target, to + done, codec::readCode(format, source, from + done));
}

/// A block's codes and plain scale depend on that block alone.
class QuantizingSource final : public PackedSource {
public:
  QuantizingSource(Backend &backend, const TensorType &type, ElementReader read,
                   std::optional<int64_t> seed)
      : PackedSource(type), backend(backend), read(std::move(read)), seed(seed),
        input(allocateTensor(backend, {ElementType::F32, {1, pieceElements}})),
        result(allocateTensor(backend, {type.element, {1, pieceElements}, type.block})) {
    if (type.nested != 0)
      allScales.assign(type.layout().blocks, NAN);
  }

private:
  void readPiece(Interval elements, Piece &piece) override {
    values.resize(elements.size());
    read(elements.begin, values);
    backend.copyToDevice(input.data, std::as_bytes(std::span(values)));
    input.type.shape = result.type.shape = {1, elements.size()};
    nlohmann::json attributes = {{"first_element", elements.begin}};
    if (seed)
      attributes["seed"] = *seed;
    runAlone(backend, {"quantize", {input}, {result}, &attributes});
    backend.copyToHost(std::as_writable_bytes(std::span(piece.codes)), result.data);
    const Format &format = formatOf(type.element);
    std::vector<std::byte> scales(piece.scales.size() * format.scaleBytes());
    backend.copyToHost(scales, result.data + result.type.layout().scalesOffset);
    codec::readScales(format, scales.data(), 0, std::ssize(piece.scales), piece.scales.data());

    const auto invalid = std::ranges::find_if(piece.scales, isUnknown);
    if (invalid != piece.scales.end())
      throw InputError("cannot quantize a value that is not finite, in the block from element ",
                       elements.begin + (invalid - piece.scales.begin()) * type.block);
    if (type.nested != 0)
      std::ranges::copy(piece.scales, allScales.begin() + elements.begin / type.block);
  }

  /// Nested scales count from the mean of all, so here the whole tensor is read.
  NestedParts readNestedParts() override {
    for (int64_t first = 0; first < type.staticElements(); first += pieceElements)
      if (isUnknown(allScales[first / type.block]))
        pieceAt(first);
    const PackedLayout layout = type.layout();
    NestedParts parts{std::vector<uint8_t>(layout.blocks),
                      std::vector<float>(layout.nestedBlocks + 1)};
    NestedScales{layout.blocks, type.nested, parts.codes.data(), parts.nestedScales.data()}.encode(
        allScales);
    return parts;
  }

  static bool isUnknown(float scale) { return std::isnan(scale); }

  Backend &backend;
  ElementReader read;
  std::optional<int64_t> seed;
  std::vector<float> values;
  OwnedTensor input, result;
  /// Only with nested scales.
  std::vector<float> allScales;
};

} // namespace

PackedSource::PackedSource(const TensorType &type)
    : type(type), pieceElements(roundUp(std::min(kElementsAtOnce, type.staticElements()),
                                        kCodesPerWord * type.block)) {}

const PackedSource::Piece &PackedSource::pieceAt(int64_t element) {
  const int64_t index = element / pieceElements;
  if (index == current.index)
    return current;
  const int64_t first = index * pieceElements;
  const int64_t count = std::min(pieceElements, type.staticElements() - first);
  const PackedLayout layout(formatOf(type.element), count, type.block, 0);
  current.index = -1;
  current.codes.resize(layout.codeBytes);
  current.scales.resize(layout.blocks);
  readPiece({first, first + count}, current);
  current.index = index;
  return current;
}

void PackedSource::readCodes(Interval run, uint8_t *target, int64_t to) {
  while (run.size() > 0) {
    const int64_t from = run.begin % pieceElements;
    const int64_t count = std::min(run.size(), pieceElements - from);
    copyCodes(formatOf(type.element), pieceAt(run.begin).codes.data(), from, target, to, count);
    run.begin += count;
    to += count;
  }
}

const NestedParts &PackedSource::getNestedParts() {
  if (!nestedParts)
    nestedParts = readNestedParts();
  return *nestedParts;
}

float PackedSource::scaleOf(int64_t block) {
  if (type.nested == 0)
    return pieceAt(block * type.block).scales[block % (pieceElements / type.block)];
  getNestedParts();
  auto &[codes, nestedScales] = *nestedParts;
  float scale = 0;
  NestedScales{std::ssize(codes), type.nested, codes.data(), nestedScales.data()}.decode(
      block, {&scale, 1});
  return scale;
}

void PackedSource::readValues(int64_t first, std::span<float> values) {
  const Format &format = formatOf(type.element);
  while (!values.empty()) {
    const float scale = scaleOf(first / type.block);
    const uint8_t *codes = pieceAt(first).codes.data();
    const int64_t count = std::min(std::ssize(values), type.block - first % type.block);
    int64_t element = first % pieceElements;
    for (float &value : values.first(count)) {
      const uint32_t code = codec::readCode(format, codes, element++);
      value = scale * (format.hasLevels() ? format.levels[code]
                                          : codec::decodeSmallFloat<float>(format, code));
    }
    first += count;
    values = values.subspan(count);
  }
}

std::unique_ptr<PackedSource> quantizeInPieces(Backend &backend, const TensorType &type,
                                               ElementReader read, std::optional<int64_t> seed) {
  return std::make_unique<QuantizingSource>(backend, type, std::move(read), seed);
}

} // namespace graft::runtime
