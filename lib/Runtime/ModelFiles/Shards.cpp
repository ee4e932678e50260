#include "Shards.h"

#include "IO/Dtypes.h"
#include "IO/File.h"

#include "graft/Runtime/Error.h"

#include <nlohmann/json.hpp>

#include <filesystem>
#include <utility>

#include <sys/resource.h>

namespace graft::runtime {
namespace {

using Shard = std::span<const TensorGroup>;

std::vector<Shard> divide(std::span<const TensorGroup> groups, int64_t shardBytes) {
  std::vector<Shard> shards;
  while (!groups.empty()) {
    size_t count = 1;
    int64_t bytes = groups.front().countBytes();
    for (; count < groups.size() && groups[count].countBytes() <= shardBytes - bytes; ++count)
      bytes += groups[count].countBytes();
    shards.push_back(groups.first(count));
    groups = groups.subspan(count);
  }
  return shards;
}

std::string shardName(size_t index, size_t count) {
  const auto padded = [](size_t number) {
    const std::string digits = std::to_string(number);
    return std::string(5 - std::min<size_t>(digits.size(), 5), '0') + digits;
  };
  return count == 1 ? "model.safetensors"
                    : "model-" + padded(index + 1) + "-of-" + padded(count) + ".safetensors";
}

void writeShard(const std::string &path, Shard shard) {
  std::vector<TensorToWrite> tensors;
  for (const TensorGroup &group : shard)
    tensors.insert(tensors.end(), group.tensors.begin(), group.tensors.end());
  // Widest first, which aligns every tensor for readers that map the file.
  std::ranges::sort(tensors, {}, [](const TensorToWrite &tensor) {
    const int64_t width = dtypeBytes(tensor.dtype).value_or(*tensor.sizeBytes % 8 == 0 ? 8 : 1);
    return std::pair(-width, std::string_view(tensor.name));
  });
  // Transformers refuses a file without this.
  const std::string header = encodeSafetensorsHeader(tensors, {{"format", "pt"}});
  std::map<std::string, int64_t> starts;
  int64_t end = std::ssize(header);
  for (const TensorToWrite &tensor : tensors)
    starts[tensor.name] = std::exchange(end, end + *tensor.sizeBytes);

  StagedFile file(path);
  file.append(std::as_bytes(std::span(header)));
  for (const TensorGroup &group : shard) {
    int64_t written = 0;
    group.produce([&](size_t tensor, int64_t offset, std::span<const std::byte> bytes) {
      file.writeAt(starts.at(group.tensors[tensor].name) + offset, bytes);
      written += std::ssize(bytes);
    });
    if (written != group.countBytes())
      throw Error("wrote ", written, " bytes of ", group.tensors.front().name, ", which has ",
                  group.countBytes());
  }
  file.commit();
}

/// Before the first byte, since converting a large model takes long.
void checkRoom(const std::string &folder, std::span<const Shard> shards) {
  constexpr double kMebibyte = 1 << 20;
  rlimit fileLimit = {RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_FSIZE, &fileLimit);
  uint64_t total = 0;
  for (const Shard shard : shards) {
    uint64_t bytes = 0;
    for (const TensorGroup &group : shard)
      bytes += group.countBytes();
    if (bytes > fileLimit.rlim_cur)
      throw InputError("no room for a shard of ", bytes,
                       " bytes: it is over this process's limit on a file's size; raise that with "
                       "`ulimit -f`");
    total += bytes;
  }
  std::error_code unknown;
  // Some file systems that mount a bucket report no capacity at all.
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  if (!unknown && space.capacity > 0 && total > space.available)
    throw InputError("not enough disk space for the model: ", total / kMebibyte,
                     " MiB is needed, and ", folder, " has ", space.available / kMebibyte,
                     " MiB free; make room, or choose another folder");
}

} // namespace

int64_t TensorGroup::countBytes() const {
  int64_t bytes = 0;
  for (const TensorToWrite &tensor : tensors)
    bytes += *tensor.sizeBytes;
  return bytes;
}

void writeShards(const std::string &folder, std::span<const TensorGroup> groups,
                 int64_t shardBytes) {
  const std::vector<Shard> shards = divide(groups, shardBytes);
  checkRoom(folder, shards);
  std::map<std::string, std::string> files;
  int64_t bytes = 0;
  for (size_t index = 0; index < shards.size(); ++index) {
    const std::string name = shardName(index, shards.size());
    for (const TensorGroup &group : shards[index]) {
      bytes += group.countBytes();
      for (const TensorToWrite &tensor : group.tensors)
        if (!files.emplace(tensor.name, name).second)
          throw InputError("cannot write two tensors named ", tensor.name);
    }
    writeShard(std::string(folder).append("/").append(name), shards[index]);
  }

  const nlohmann::json index = {{"metadata", {{"total_size", bytes}}}, {"weight_map", files}};
  const std::string text = index.dump(2) + "\n";
  StagedFile file(folder + "/model.safetensors.index.json");
  file.append(std::as_bytes(std::span(text)));
  file.commit();
}

} // namespace graft::runtime
