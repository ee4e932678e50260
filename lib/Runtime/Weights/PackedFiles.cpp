#include "PackedFiles.h"

#include "IO/Json.h"
#include "Operands/Codec.h"
#include "QuantizedPart.h"
#include "RegroupedSource.h"
#include "ScaledFiles.h"

#include "graft/Runtime/NestedScales.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace graft::runtime {
namespace {

constexpr int64_t kPackedVersion = 1;
constexpr std::string_view kStateInfix = ".quant_state.";
constexpr int64_t kMaxStateBytes = 4096;
/// A file's header comes before the mean scale is known, so the JSON is padded to one size.
constexpr int64_t kStateBytes = 256;
constexpr int64_t kMaxBlock = 4096;
constexpr int64_t kFloatBytes = sizeof(float);
/// bitsandbytes computes its nested levels, so their last bits depend on the build of PyTorch.
constexpr float kLevelTolerance = 1e-6F;

/// The order of `describePacked`. Small floats have only the first three.
enum Part : uint8_t { Codes, State, Scales, Levels, NestedScaleValues, NestedLevels };

const std::vector<std::pair<std::string_view, std::string_view>> &dtypesByTorchName() {
  static const std::vector<std::pair<std::string_view, std::string_view>> dtypes = {
      {"float32", "F32"}, {"float16", "F16"}, {"bfloat16", "BF16"}};
  return dtypes;
}

bool allFinite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

class StoredSource final : public PackedSource {
public:
  explicit StoredSource(const StoredPacking &packing)
      : PackedSource(packing.type), packing(packing) {}

private:
  void readPiece(Interval elements, Piece &piece) override {
    packing.codes.read(elements.begin * formatOf(type.element).bits / 8, std::span(piece.codes));
    if (type.nested != 0)
      return;
    if (packing.tile)
      readTileScales(packing, elements.begin / type.block, piece.scales);
    else
      readBlockScales(elements.begin / type.block, piece.scales);
    if (!allFinite(piece.scales))
      throw InputError(packing.scales.place(), " has a scale that is not finite");
  }

  void readBlockScales(int64_t firstBlock, std::span<float> scales) const {
    const Format &format = formatOf(type.element);
    std::vector<std::byte> bytes(scales.size() * format.scaleBytes());
    packing.scales.readBytes(firstBlock * format.scaleBytes(), bytes);
    codec::readScales(format, bytes.data(), 0, std::ssize(scales), scales.data());
  }

  NestedParts readNestedParts() override {
    const PackedLayout layout = type.layout();
    NestedParts parts{std::vector<uint8_t>(layout.blocks), std::vector<float>(layout.nestedBlocks)};
    packing.scales.read(0, std::span(parts.codes));
    packing.nestedScales.read(0, std::span(parts.nestedScales));
    if (!allFinite(parts.nestedScales))
      throw InputError(packing.nestedScales.place(), " has a scale that is not finite");
    parts.nestedScales.push_back(packing.meanScale);
    return parts;
  }

  StoredPacking packing;
};

JsonValue readState(const StoredTensor &state) {
  if (state.dtype != "U8" || state.sizeBytes > kMaxStateBytes)
    throw InputError(state.place(), " is not the JSON of a quantized weight");
  std::string text(state.sizeBytes, ' ');
  state.read(0, std::span(text));
  return JsonValue::parse(text, state.place());
}

TensorType parsePackedType(const JsonValue &json) {
  if (const auto version = json.find("version"); version && version->asInteger(1) > kPackedVersion)
    json.fail("it has version ", version->asInteger(1), ", but Graft reads up to ", kPackedVersion);
  auto formats = elementTypesByName();
  std::erase_if(formats, [](const auto &entry) { return !isQuantized(entry.second); });
  TensorType type{json.at("quant_type").asChoice(formats), {}};
  for (const JsonValue &dim : json.at("shape").items())
    type.shape.push_back(dim.asInteger(1, kMaxStaticElements / type.staticElements()));
  if (type.rank() != 2 && type.rank() != 3)
    json.fail("only a matrix or a stack of them can be quantized, not ", formatShape(type.shape));
  type.block = json.at("blocksize").asInteger(1, kMaxBlock);
  if (const auto nested = json.find("nested_blocksize"))
    type.nested = nested->asInteger(1, kMaxBlock);
  if (type.nested != 0 && !formatOf(type.element).isOfBitsandbytes)
    json.fail(nameOf(type.element), " has no nested scales");
  return type;
}

void requireLevels(const StoredTensor &stored, std::span<const float> expected) {
  std::vector<float> levels(expected.size());
  stored.read(0, std::span(levels));
  if (!std::ranges::equal(levels, expected, [](float level, float own) {
        return std::abs(level - own) <= kLevelTolerance * std::abs(own);
      }))
    throw InputError(stored.place(), " has other values than those of bitsandbytes");
}

/// Replaces the tensors of the weight that `state` describes by one.
void joinParts(StoredTensors &tensors, const StoredTensor &state) {
  const std::string name = state.name.substr(0, state.name.rfind(kStateInfix));
  const JsonValue json = readState(state);
  const TensorType type = parsePackedType(json);

  std::vector<StoredTensor> parts;
  for (const TensorToWrite &expected : describePacked(name, type)) {
    auto found = tensors.extract(expected.name);
    if (!found)
      throw InputError(state.place(), " needs the tensor ", expected.name, ", which is missing");
    const StoredTensor &part = found.mapped();
    // bitsandbytes may label the bytes of its codes as any dtype.
    const bool fits = part.sizeBytes == expected.sizeBytes &&
                      (parts.size() == Codes || part.dtype == expected.dtype);
    if (!fits && parts.size() != State)
      throw InputError(part.place(), " is ", part.dtype, " ", formatShape(part.shape), ", but ",
                       type.str(), " needs ", expected.dtype, " ", formatShape(expected.shape));
    parts.push_back(part);
  }

  StoredPacking packing{type, parts[Codes], parts[Scales]};
  packing.isOfWholeModel = true;
  if (const Format &format = formatOf(type.element); format.isOfBitsandbytes)
    requireLevels(parts[Levels], format.levels);
  if (type.nested != 0) {
    requireLevels(parts[NestedLevels], scaleLevels());
    packing.nestedScales = parts[NestedScaleValues];
    constexpr double kLargest = std::numeric_limits<float>::max();
    packing.meanScale = static_cast<float>(json.at("nested_offset").asNumber(-kLargest, kLargest));
  }
  StoredTensor &weight = tensors[name] = parts[Codes];
  weight.dtype = json.at("dtype").asChoice(dtypesByTorchName());
  weight.shape = type.shape;
  weight.packing = std::make_shared<const StoredPacking>(std::move(packing));
}

std::string encodeState(PackedSource &weight, const std::string &dtype) {
  const TensorType &type = weight.getType();
  nlohmann::ordered_json state = {{"quant_type", nameOf(type.element)}, {"blocksize", type.block}};
  for (const auto &[torchName, ownName] : dtypesByTorchName())
    if (ownName == dtype)
      state["dtype"] = torchName;
  state["shape"] = type.shape;
  // bitsandbytes refuses a field that it does not know.
  if (!formatOf(type.element).isOfBitsandbytes)
    state["version"] = kPackedVersion;
  if (type.nested != 0) {
    state["nested_blocksize"] = type.nested;
    state["nested_dtype"] = "float32";
    state["nested_offset"] = weight.getNestedParts().nestedScales.back();
  }
  std::string text = state.dump();
  text.resize(kStateBytes, ' ');
  return text;
}

} // namespace

StoredTensors openModelWeights(const std::string &folder) {
  StoredTensors tensors = openModelFolder(folder);
  joinScaledWeights(tensors);
  std::vector<StoredTensor> states;
  for (const auto &[name, tensor] : tensors)
    if (name.find(kStateInfix) != std::string::npos)
      states.push_back(tensor);
  for (const StoredTensor &state : states)
    joinParts(tensors, state);
  return tensors;
}

std::string describeFormat(const TensorType &type) {
  return std::string(nameOf(type.element)) + " in groups of " + std::to_string(type.block) +
         (type.nested != 0 ? " with" : " without") + " double quantization";
}

std::unique_ptr<PackedSource> openPacked(const StoredPacking &packing) {
  if (packing.pieces)
    return joinPacked(
        packing.type, std::ssize(*packing.pieces),
        [pieces = packing.pieces](int64_t index) { return openPacked(*(*pieces)[index].packing); });
  return std::make_unique<StoredSource>(packing);
}

std::vector<TensorToWrite> describePacked(const std::string &name, const TensorType &type) {
  const Format &format = formatOf(type.element);
  const PackedLayout layout = type.layout();
  const auto bytes = [&](const std::string &suffix, int64_t count) {
    return TensorToWrite{name + suffix, "U8", {count}, nullptr, count};
  };
  const auto floats = [&](const std::string &suffix, int64_t count) {
    return TensorToWrite{name + suffix, "F32", {count}, nullptr, count * kFloatBytes};
  };

  const std::string author = format.isOfBitsandbytes ? "bitsandbytes__" : "graft__";
  const std::string scales = format.isOfBitsandbytes ? ".absmax" : ".scales";
  const bool hasByteScales = type.nested != 0 || format.scaleBytes() == 1;
  std::vector<TensorToWrite> parts = {
      bytes("", layout.codeBytes),
      bytes(std::string(kStateInfix) + author + format.name, kStateBytes),
      hasByteScales ? bytes(scales, layout.blocks) : floats(scales, layout.blocks)};
  parts[Codes].shape.push_back(1);
  if (format.isOfBitsandbytes)
    parts.push_back(floats(".quant_map", kTableCodes));
  if (type.nested != 0) {
    parts.push_back(floats(".nested_absmax", layout.nestedBlocks));
    parts.push_back(floats(".nested_quant_map", std::ssize(scaleLevels())));
  }
  return parts;
}

void writePacked(PackedSource &weight, const std::string &dtype, const TensorSink &sink) {
  const TensorType &type = weight.getType();
  const PackedLayout layout = type.layout();
  writePart(weight, {std::nullopt, type, {0, layout.bytes}},
            [&](int64_t offset, std::span<const std::byte> bytes) {
              if (offset < layout.scalesOffset)
                sink(Codes, offset, bytes);
              else if (offset < layout.nestedScalesOffset)
                sink(Scales, offset - layout.scalesOffset, bytes);
              else
                sink(NestedScaleValues, 0, bytes.first(layout.nestedBlocks * kFloatBytes));
            });
  const std::string state = encodeState(weight, dtype);
  sink(State, 0, std::as_bytes(std::span(state)));
  if (const Format &format = formatOf(type.element); format.isOfBitsandbytes)
    sink(Levels, 0, std::as_bytes(std::span(format.levels)));
  if (type.nested != 0)
    sink(NestedLevels, 0, std::as_bytes(std::span(scaleLevels())));
}

} // namespace graft::runtime
