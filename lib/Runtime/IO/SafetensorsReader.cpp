#include "Dtypes.h"
#include "File.h"
#include "Json.h"

#include "graft/Runtime/Safetensors.h"

#include <algorithm>
#include <filesystem>

namespace graft::runtime {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLengthBytes = sizeof(uint64_t);
/// As on the Hugging Face Hub. It has room for over a hundred thousand tensors.
constexpr uint64_t kMaxHeaderBytes = 25'000'000;
/// As in NumPy. Tensors that no program uses may have more than a program's can.
constexpr size_t kMaxDims = 64;
/// Leaves room to multiply by an element's size, or to add a header's.
constexpr int64_t kMaxSize = int64_t{1} << 59;

std::string readHeader(const InputFile &file) {
  if (file.size() < kLengthBytes)
    throw InputError(file.path(), " is truncated: it has only ", file.size(), " bytes");
  uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxHeaderBytes)
    throw InputError(file.path(), " is not a safetensors file: its header would have ", length,
                     " bytes");
  if (std::cmp_greater(length, file.size() - kLengthBytes))
    throw InputError(file.path(), " is truncated: it ends inside its header");
  return file.readText(kLengthBytes, static_cast<int64_t>(length));
}

StoredTensor parseTensor(const JsonValue &json, int64_t dataStart) {
  StoredTensor tensor;
  tensor.dtype = json.at("dtype").asString();
  int64_t elements = 1;
  if (json.at("shape").size() > kMaxDims)
    json.fail("its shape has more than ", kMaxDims, " dims");
  for (const JsonValue &dim : json.at("shape").items()) {
    const int64_t extent = dim.asInteger(0, kMaxSize);
    if (extent != 0 && elements > kMaxSize / extent)
      json.fail("its shape has too many elements");
    elements *= extent;
    tensor.shape.push_back(extent);
  }

  if (json.at("data_offsets").size() != 2)
    json.fail("data_offsets must be a start and an end");
  const std::vector<JsonValue> range = json.at("data_offsets").items();
  const int64_t start = range[0].asInteger(0, kMaxSize);
  tensor.offsetBytes = dataStart + start;
  tensor.sizeBytes = range[1].asInteger(start, kMaxSize) - start;
  if (const auto width = dtypeBytes(tensor.dtype); width && elements * *width != tensor.sizeBytes)
    json.fail(tensor.dtype, " ", formatShape(tensor.shape), " takes ", elements * *width,
              " bytes, but its range has ", tensor.sizeBytes);
  return tensor;
}

void checkTiling(const StoredTensors &tensors, const InputFile &file, int64_t dataStart) {
  std::vector<const StoredTensor *> inFileOrder;
  for (const auto &[name, tensor] : tensors)
    inFileOrder.push_back(&tensor);
  std::ranges::sort(inFileOrder, {}, [](const StoredTensor *tensor) {
    return std::pair(tensor->offsetBytes, tensor->sizeBytes);
  });

  int64_t end = dataStart;
  for (const StoredTensor *tensor : inFileOrder) {
    if (tensor->offsetBytes < end)
      throw InputError(tensor->place(), " overlaps the tensor before it");
    if (tensor->offsetBytes > end)
      throw InputError(tensor->place(), " follows a hole of ", tensor->offsetBytes - end, " bytes");
    end += tensor->sizeBytes;
  }
  if (end > file.size())
    throw InputError(file.path(), " is truncated: it has ", file.size(), " of ", end, " bytes");
  if (end < file.size())
    throw InputError(file.path(), " has ", file.size() - end, " bytes after its last tensor");
}

/// Links are followed, since the Hugging Face cache is made of them.
fs::path parseShardName(const JsonValue &json) {
  fs::path name = fs::path(json.asString()).lexically_normal();
  if (name.empty() || name.is_absolute() || *name.begin() == "..")
    json.fail("the shard ", name, " is not inside the model's folder");
  return name;
}

/// The limit for other JSON suits programs, and would let an index take gigabytes.
JsonValue parseIndex(const fs::path &path) {
  constexpr int64_t kMaxBytes = int64_t{1} << 27;
  constexpr int64_t kMaxValues = 1'000'000;
  const InputFile file(path);
  if (file.size() > kMaxBytes)
    throw InputError(path.string(), " is larger than the limit of ", kMaxBytes, " bytes");
  const std::string text = file.readText(0, file.size());
  if (std::ranges::count_if(text, [](char c) { return c == ',' || c == '[' || c == '{'; }) >
      kMaxValues)
    throw InputError(path.string(), " has more than the limit of ", kMaxValues, " JSON values");
  return JsonValue::parse(text, path);
}

StoredTensors openShards(const fs::path &index) {
  std::map<fs::path, StoredTensors> shards;
  for (const auto &[name, json] : parseIndex(index).at("weight_map").members()) {
    const fs::path path = index.parent_path() / parseShardName(json);
    if (!shards.contains(path))
      shards[path] = openSafetensors(path).tensors;
    if (!shards[path].contains(name))
      json.fail(path.string(), " does not hold this tensor");
  }

  StoredTensors tensors;
  for (const auto &[path, shard] : shards)
    for (const auto &[name, tensor] : shard)
      if (const auto [earlier, isNew] = tensors.emplace(name, tensor); !isNew)
        throw InputError(tensor.place(), " is also in ", earlier->second.file->path());
  return tensors;
}

} // namespace

SafetensorsFile openSafetensors(const std::string &path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string header = readHeader(*file);
  const int64_t dataStart = kLengthBytes + std::ssize(header);

  SafetensorsFile result;
  for (const auto &[name, json] : JsonValue::parse(header, path).members()) {
    if (name != "__metadata__") {
      StoredTensor &tensor = result.tensors[name] = parseTensor(json, dataStart);
      tensor.name = name;
      tensor.file = file;
    } else if (!json.isNull()) {
      for (const auto &[key, value] : json.members())
        result.metadata[key] = value.asString();
    }
  }
  checkTiling(result.tensors, *file, dataStart);
  return result;
}

StoredTensors openModelFolder(const std::string &folder) {
  std::error_code ignored;
  if (const fs::path single = fs::path(folder) / "model.safetensors"; fs::exists(single, ignored))
    return openSafetensors(single).tensors;
  const fs::path index = fs::path(folder) / "model.safetensors.index.json";
  if (!fs::exists(index, ignored))
    throw InputError(folder, " is not a folder with model.safetensors or ",
                     index.filename().string());
  return openShards(index);
}

} // namespace graft::runtime
