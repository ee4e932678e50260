// An input is a safetensors file, which is read as a model's weights and as rows. Or it is the JSON
// of an index of shards.

#include "JsonMutator.h"
#include "Weights/PackedFiles.h"

#include "IO/File.h"

#include "graft/Runtime/Batching.h"

#include <cstring>

namespace graft::runtime::fuzz {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr auto kWords = std::to_array<const char *>({"F32",
                                                     "F16",
                                                     "BF16",
                                                     "F64",
                                                     "I32",
                                                     "I64",
                                                     "U8",
                                                     "BOOL",
                                                     "F8_E4M3",
                                                     "F8_E8M0",
                                                     "nf4",
                                                     "fp4",
                                                     "fp6",
                                                     "fp8",
                                                     "fp12",
                                                     "mxfp4",
                                                     "float16",
                                                     "__metadata__",
                                                     "labels",
                                                     "a.quant_state.graft__fp8",
                                                     "a.safetensors",
                                                     "b.safetensors",
                                                     "../outside.safetensors",
                                                     "x/../../outside.safetensors",
                                                     ".",
                                                     ".."});

bool isIndex(std::string_view input) {
  return input.starts_with('{') && input.find('\0') == std::string_view::npos;
}

/// Has two shards, and a third file beside it that no index may reach.
Path makeShardedFolder() {
  Path folder = getScratchFolder() / "sharded";
  std::filesystem::create_directories(folder / "x");
  copy_file(getFixture("quantized-model-v1/model.safetensors"), folder / "a.safetensors");
  copy_file(getFixture("tiny-llama/adapter_model.safetensors"), folder / "b.safetensors");
  copy_file(getFixture("tiny-llama/rows.safetensors"), getScratchFolder() / "outside.safetensors");
  return folder;
}

void readWeights(const Path &folder) {
  for (const auto &[name, tensor] : openModelWeights(folder)) {
    require(isInside(tensor.file->path(), folder), "a shard is in its model's folder");
    require(tensor.offsetBytes + tensor.sizeBytes <= tensor.file->size(),
            "a tensor is in its file");
    if (tensor.packing || tensor.dtype.ends_with("F16") || tensor.dtype == "F32")
      accepts([&] { require(haveEqualValues(tensor, tensor), "a tensor reads the same twice"); });
  }
}

void readRows(const Path &path) {
  constexpr int64_t kBatchSize = 3;
  Program program;
  program.tokenCapacity = 32;
  program.vocabulary = 23;
  const Dataset dataset(path, program);
  RowOrder order(dataset.rowCount(), kBatchSize, /*shuffleSeed=*/1);
  Packer packer(dataset, program.tokenCapacity, kBatchSize);
  for (int64_t step = 1; step <= order.stepsPerEpoch(); ++step)
    for (int64_t index = packer.pack(order.rowsOf(step)); index-- > 0;)
      for (const int32_t token : packer.read(index).tokens)
        require(token >= 0 && token < program.vocabulary, "a token is in the vocabulary");
}

struct Parts {
  std::string header, data;
};

Parts split(std::string_view file) {
  if (file.size() < kLengthBytes)
    return {};
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  const std::string_view header = file.substr(kLengthBytes, length);
  return {std::string(header), std::string(file.substr(kLengthBytes + header.size()))};
}

std::string join(const Parts &parts) {
  const uint64_t length = parts.header.size();
  return std::string(reinterpret_cast<const char *>(&length), kLengthBytes) + parts.header +
         parts.data;
}

/// Gives each tensor the bytes that its shape needs, so that a new shape passes the first checks.
/// Throws if the header is too broken for that.
Parts retile(json header, std::string_view data) {
  constexpr uint64_t kMaxBytes = 1 << 14;
  std::string tiled;
  for (auto &[name, tensor] : header.get_ref<json::object_t &>()) {
    if (name == "__metadata__")
      continue;
    const std::string dtype = tensor.at("dtype");
    uint64_t bytes = 1;
    for (const auto &[suffix, width] : {std::pair("16", 2), {"32", 4}, {"64", 8}})
      if (dtype.ends_with(suffix))
        bytes = width;
    for (const json &extent : tensor.at("shape"))
      bytes *= integerOf(extent);
    json &range = tensor.at("data_offsets");
    std::string contents(data.substr(integerOf(range.at(0)), bytes));
    contents.resize(std::min(bytes, kMaxBytes));
    range = {tiled.size(), tiled.size() + contents.size()};
    tiled += contents;
  }
  return {dumpJson(header), tiled};
}

/// Changes the JSON that describes a quantized weight, or else any bytes. The size stays.
void mutateData(std::string &data, Random &random) {
  const size_t size = data.size();
  const size_t start = data.find("{\"", random.below(size + 1));
  const size_t end = data.find('}', start);
  if (end == std::string::npos || random.oneIn(4))
    data = mutateBytes(data);
  else if (const auto state = mutateJson(data.substr(start, end + 1 - start), "", kWords, random)) {
    std::string text = dumpJson(*state);
    text.resize(std::max(text.size(), end + 1 - start), ' ');
    data.replace(start, text.size(), text);
  }
  data.resize(size);
}

} // namespace

void consume(std::string_view input) {
  static const Path kSharded = makeShardedFolder();
  if (isIndex(input)) {
    writeFile(kSharded / "model.safetensors.index.json", input);
    accepts([&] { readWeights(kSharded); });
    return;
  }
  const Path path = getScratchFolder() / "model.safetensors";
  writeFile(path, input);
  if (accepts([&] { readWeights(getScratchFolder()); }) &&
      input.find("graft-rows") != std::string_view::npos)
    accepts([&] { readRows(path); });
}

std::string mutate(std::string_view input, std::string_view donor, Random &random) {
  if (isIndex(input)) {
    const std::optional<json> index = mutateJson(input, donor, kWords, random);
    return index ? dumpJson(*index) : mutateBytes(input);
  }
  Parts parts = split(input);
  if (random.oneIn(3)) {
    mutateData(parts.data, random);
    return join(parts);
  }
  const std::optional<json> header = mutateJson(parts.header, split(donor).header, kWords, random);
  if (!header)
    return mutateBytes(input);
  try {
    return join(random.oneIn(4) ? Parts{dumpJson(*header), parts.data}
                                : retile(*header, parts.data));
  } catch (const std::exception &) {
    return join({dumpJson(*header), parts.data});
  }
}

} // namespace graft::runtime::fuzz
