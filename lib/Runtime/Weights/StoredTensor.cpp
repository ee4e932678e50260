#include "IO/Dtypes.h"
#include "IO/File.h"
#include "ParameterSource.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Safetensors.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace graft::runtime {
namespace {

constexpr size_t kChunkElements = 16384;

} // namespace

std::string StoredTensor::place() const { return file->path() + ": " + name; }

void StoredTensor::requireFloat() const {
  if (dtype != "F32" && dtype != "F16" && dtype != "BF16")
    throw InputError(place(), " has the dtype ", dtype, "; only F32, F16 and BF16 can be loaded");
}

void StoredTensor::readBytes(int64_t firstByte, std::span<std::byte> bytes) const {
  if (firstByte < 0 || std::ssize(bytes) > sizeBytes - firstByte)
    throw Error(place(), ": a read goes outside the tensor");
  if (!pieces) {
    file->read(offsetBytes + firstByte, bytes);
    return;
  }
  const int64_t pieceBytes = pieces->front().sizeBytes;
  while (!bytes.empty()) {
    const int64_t count = std::min(std::ssize(bytes), pieceBytes - firstByte % pieceBytes);
    (*pieces)[firstByte / pieceBytes].readBytes(firstByte % pieceBytes, bytes.first(count));
    firstByte += count;
    bytes = bytes.subspan(count);
  }
}

void StoredTensor::readAsFloats(int64_t first, std::span<float> values) const {
  requireFloat();
  if (packing) {
    readerOf (*this)(first, values);
    return;
  }
  if (dtype == "F32") {
    read(first, values);
    return;
  }
  std::array<uint16_t, kChunkElements> chunk;
  while (!values.empty()) {
    const std::span halves = std::span(chunk).first(std::min(values.size(), chunk.size()));
    read(first, halves);
    if (dtype == "BF16")
      std::ranges::transform(halves, values.begin(), widenBFloat16);
    else
      std::ranges::transform(halves, values.begin(), widenFloat16);
    first += std::ssize(halves);
    values = values.subspan(halves.size());
  }
}

int64_t StoredTensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

bool haveEqualValues(const StoredTensor &lhs, const StoredTensor &rhs) {
  if (lhs.shape != rhs.shape)
    return false;
  const int64_t elements = lhs.elements();
  // By their bits, so that a NaN equals itself.
  const auto bitsOf = [](float value) { return std::bit_cast<uint32_t>(value); };
  std::vector<float> left;
  std::vector<float> right;
  for (int64_t first = 0; first < elements; first += std::ssize(left)) {
    left.resize(std::min<size_t>(kChunkElements, elements - first));
    right.resize(left.size());
    lhs.readAsFloats(first, left);
    rhs.readAsFloats(first, right);
    if (!std::ranges::equal(left, right, {}, bitsOf, bitsOf))
      return false;
  }
  return true;
}

std::string formatShape(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t extent : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

} // namespace graft::runtime
