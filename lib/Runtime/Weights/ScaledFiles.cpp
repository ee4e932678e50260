#include "ScaledFiles.h"

#include "Operands/Codec.h"

#include "graft/Runtime/Error.h"

#include <bit>

namespace graft::runtime {
namespace {

constexpr std::string_view kBlocksSuffix = "_blocks", kScalesSuffix = "_scales";
constexpr std::string_view kTileScalesSuffix = "_scale_inv";
constexpr std::string_view kCodesOfFP8 = "F8_E4M3";

bool holdsFloats(const StoredTensor &tensor) {
  return tensor.dtype == "F32" || tensor.dtype == "F16" || tensor.dtype == "BF16";
}

bool holdsPowersOfTwo(const StoredTensor &tensor) {
  return tensor.dtype == "U8" || tensor.dtype == "F8_E8M0";
}

/// Reading a header checks the size only for the dtypes that the runtime computes with.
void requireByteForEachElement(const StoredTensor &tensor) {
  int64_t elements = 1;
  for (const int64_t dim : tensor.shape)
    elements = dim > 0 && dim <= kMaxStaticElements / elements ? elements * dim : INT64_MAX;
  if (elements != tensor.sizeBytes)
    throw InputError(tensor.place(), " cannot be ", tensor.dtype, " ", formatShape(tensor.shape),
                     " in ", tensor.sizeBytes, " bytes");
}

[[noreturn]] void refuseScales(const StoredTensor &scales, const StoredTensor &codes) {
  throw InputError(scales.place(), " is ", scales.dtype, " ", formatShape(scales.shape),
                   ", which cannot be the scales of ", codes.dtype, " ", formatShape(codes.shape));
}

/// The codes are `[..., rows, blocks in a row, bytes of a block]`.
StoredPacking describeMicroscaled(const StoredTensor &codes, const StoredTensor &scales) {
  const Format &format = formatOf(ElementType::MXFP4);
  const int64_t block = format.granularity.usualBlock;
  if (codes.shape.size() < 3 || codes.shape.back() != block * format.bits / 8)
    throw InputError(codes.place(), " has the shape ", formatShape(codes.shape),
                     ", which is not that of rows of MXFP4's blocks");
  std::vector<int64_t> shape(codes.shape.begin(), codes.shape.end() - 1);
  if (!holdsPowersOfTwo(scales) || scales.shape != shape)
    refuseScales(scales, codes);
  requireByteForEachElement(codes);
  requireByteForEachElement(scales);
  shape.back() *= block;
  return {{ElementType::MXFP4, shape, block}, codes, scales};
}

/// No two powers of two cut a length into the same number of tiles, unless that is one.
std::optional<int64_t> findTileSide(int64_t length, int64_t tiles) {
  if (tiles < 1 || tiles > length)
    return std::nullopt;
  const auto side = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceilDiv(length, tiles)));
  return ceilDiv(length, side) == tiles ? std::optional(side) : std::nullopt;
}

/// The codes are a matrix or a stack of them, and the scales have the same rank, or are just one
/// for each matrix.
StoredPacking describeTiled(const StoredTensor &codes, const StoredTensor &scales) {
  const size_t rank = codes.shape.size();
  if (codes.dtype != kCodesOfFP8 || rank < 2)
    throw InputError(codes.place(), " is ", codes.dtype, " ", formatShape(codes.shape),
                     ", but only a matrix of ", kCodesOfFP8, " can have the scales ", scales.name);
  requireByteForEachElement(codes);
  if (holdsPowersOfTwo(scales))
    requireByteForEachElement(scales);
  else if (!holdsFloats(scales))
    refuseScales(scales, codes);

  std::vector<int64_t> grid = scales.shape;
  if (grid.size() < rank)
    grid.resize(rank, 1);
  if (grid.size() != rank || !std::equal(grid.begin(), grid.end() - 2, codes.shape.begin()) ||
      (scales.shape.size() < rank && grid[rank - 2] != 1))
    refuseScales(scales, codes);
  const std::optional<int64_t> rows = findTileSide(codes.shape[rank - 2], grid[rank - 2]);
  const std::optional<int64_t> columns = findTileSide(codes.shape.back(), grid.back());
  if (!rows || !columns)
    refuseScales(scales, codes);
  const int64_t block = formatOf(ElementType::FP8).blockInTiles(*columns, codes.shape.back());
  return {.type = {ElementType::FP8, codes.shape, block},
          .codes = codes,
          .scales = scales,
          .tile = ScaleTile{*rows, *columns}};
}

/// Such files do not say what the codes were made from, so it is taken to be what the largest of
/// the other tensors is.
std::string findUsualDtype(const StoredTensors &tensors) {
  const StoredTensor *largest = nullptr;
  for (const auto &[name, tensor] : tensors)
    if (holdsFloats(tensor) && (largest == nullptr || tensor.sizeBytes > largest->sizeBytes))
      largest = &tensor;
  return largest != nullptr ? largest->dtype : "F32";
}

std::string withoutSuffix(const std::string &key, std::string_view suffix) {
  return key.ends_with(suffix) ? key.substr(0, key.size() - suffix.size()) : key;
}

} // namespace

void joinScaledWeights(StoredTensors &tensors) {
  std::map<std::string, StoredPacking> packings;
  for (const auto &[key, codes] : tensors) {
    const std::string name = withoutSuffix(key, kBlocksSuffix);
    const auto blockScales = tensors.find(name + std::string(kScalesSuffix));
    const auto tileScales = tensors.find(key + std::string(kTileScalesSuffix));
    if (codes.dtype == "U8" && name != key && blockScales != tensors.end()) {
      if (tensors.contains(name))
        throw InputError(codes.place(), " and ", name, " are two forms of one weight");
      packings[name] = describeMicroscaled(codes, blockScales->second);
    } else if (!holdsFloats(codes) && tileScales != tensors.end()) {
      packings[key] = describeTiled(codes, tileScales->second);
    }
  }

  for (const auto &[name, packing] : packings) {
    tensors.erase(packing.codes.name);
    tensors.erase(packing.scales.name);
    // They serve only to quantize a matmul's input, which Graft never does.
    tensors.erase(withoutSuffix(name, ".weight") + ".activation_scale");
    tensors.erase(name + "_activation_scale");
  }
  const std::string dtype = findUsualDtype(tensors);
  for (auto &[name, packing] : packings) {
    StoredTensor &weight = tensors[name] = packing.codes;
    weight.name = name;
    weight.dtype = dtype;
    weight.shape = packing.type.shape;
    weight.packing = std::make_shared<const StoredPacking>(std::move(packing));
  }
}

void readTileScales(const StoredPacking &packing, int64_t firstBlock, std::span<float> scales) {
  const TensorType &type = packing.type;
  const ScaleTile tile = packing.tile.value();
  const int64_t rows = type.shape[type.rank() - 2], columns = type.shape.back();
  std::vector<float> band(ceilDiv(columns, tile.columns));
  std::vector<uint8_t> exponents(band.size());
  int64_t heldBand = -1;
  int64_t element = firstBlock * type.block;
  for (float &scale : scales) {
    // A band is a row of tiles. Each matrix of a stack starts a new one.
    const int64_t row = element / columns;
    const int64_t index = row / rows * ceilDiv(rows, tile.rows) + row % rows / tile.rows;
    if (index != heldBand && holdsPowersOfTwo(packing.scales)) {
      packing.scales.read(index * std::ssize(band), std::span(exponents));
      std::ranges::transform(exponents, band.begin(),
                             [](uint8_t code) { return codec::decodePowerOfTwo(code); });
    } else if (index != heldBand) {
      packing.scales.readAsFloats(index * std::ssize(band), band);
    }
    heldBand = index;
    scale = band[element % columns / tile.columns];
    element += type.block;
  }
}

} // namespace graft::runtime
