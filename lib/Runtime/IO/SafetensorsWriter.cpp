#include "Dtypes.h"
#include "File.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Safetensors.h"
#include "graft/Support/Layout.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace graft::runtime {
namespace {

int64_t widthOf(const TensorToWrite &tensor) {
  if (const std::optional<int64_t> width = dtypeBytes(tensor.dtype))
    return *width;
  // The most that a dtype of unknown width may need to be aligned to.
  if (tensor.sizeBytes)
    return *tensor.sizeBytes % 8 == 0 ? 8 : 1;
  throw Error("cannot write ", tensor.name, " as ", tensor.dtype);
}

int64_t sizeOf(const TensorToWrite &tensor) {
  if (tensor.sizeBytes)
    return *tensor.sizeBytes;
  return std::accumulate(tensor.shape.begin(), tensor.shape.end(), widthOf(tensor),
                         std::multiplies());
}

/// A piece at a time, so that no tensor is in memory twice.
bool holds(const StoredTensor &stored, std::span<const std::byte> expected) {
  constexpr int64_t kPieceBytes = int64_t{1} << 20;
  if (stored.sizeBytes != std::ssize(expected))
    return false;
  std::vector<std::byte> piece;
  for (int64_t first = 0; first < stored.sizeBytes; first += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, stored.sizeBytes - first));
    stored.readBytes(first, piece);
    if (std::memcmp(piece.data(), &expected[first], piece.size()) != 0)
      return false;
  }
  return true;
}

void checkWritten(const std::string &path, const std::vector<TensorToWrite> &tensors) {
  StoredTensors written;
  try {
    written = openSafetensors(path).tensors;
  } catch (const InputError &error) {
    // No input of the user's is at fault.
    throw Error("what was written does not read back: ", error.what());
  }
  for (const TensorToWrite &tensor : tensors) {
    const StoredTensor &stored = written.at(tensor.name);
    if (stored.dtype != tensor.dtype || stored.shape != tensor.shape ||
        !holds(stored, tensor.contents()))
      throw Error(stored.place(), " does not read back as it was written");
  }
}

} // namespace

TensorToWrite copyOf(const StoredTensor &stored) {
  const auto contents = [stored] {
    std::vector<std::byte> bytes(stored.sizeBytes);
    stored.readBytes(0, bytes);
    return bytes;
  };
  return {stored.name, stored.dtype, stored.shape, contents, stored.sizeBytes};
}

std::string encodeSafetensorsHeader(const std::vector<TensorToWrite> &tensors,
                                    const Metadata &metadata) {
  nlohmann::json header = {{"__metadata__", metadata}};
  int64_t start = 0;
  for (const TensorToWrite &tensor : tensors) {
    if (header.contains(tensor.name))
      throw Error("cannot write two tensors named ", tensor.name);
    const int64_t end = start + sizeOf(tensor);
    header[tensor.name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {start, end}}};
    start = end;
  }
  std::string text = header.dump();
  text.resize(roundUp(std::ssize(text), 8), ' ');
  const uint64_t length = text.size();
  return text.insert(0, reinterpret_cast<const char *>(&length), sizeof(length));
}

void writeSafetensors(const std::string &path, std::vector<TensorToWrite> tensors,
                      const Metadata &metadata) {
  // Widest first, which aligns every tensor for readers that map the file.
  std::ranges::sort(tensors, {}, [](const TensorToWrite &tensor) {
    return std::pair(-widthOf(tensor), std::string_view(tensor.name));
  });
  const std::string header = encodeSafetensorsHeader(tensors, metadata);

  StagedFile file(path);
  file.append(std::as_bytes(std::span(header)));
  for (const TensorToWrite &tensor : tensors)
    file.append(tensor.contents());
  file.sync();
  checkWritten(file.path(), tensors);
  file.commit();
}

} // namespace graft::runtime
