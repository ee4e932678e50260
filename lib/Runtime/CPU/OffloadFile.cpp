// The file is read into planned buffers, and not mapped. Mapped pages would count as resident until
// the system chose to drop them, and a failed read would be a signal instead of an error.

#include "OffloadFile.h"

#include "IO/File.h"

#include <filesystem>

namespace graft::runtime::cpu {
namespace {

using Direction = OffloadedMemory::Direction;

/// The system's cache does the work in the background: it reads ahead, and writes behind.
class FileCopy final : public Copy {
public:
  FileCopy(ScratchFile &file, Direction direction, std::byte *memory, int64_t offsetBytes)
      : file(file), direction(direction), memory(memory), offsetBytes(offsetBytes) {}

  void start(int64_t bytes) override {
    pending = std::span(memory, bytes);
    if (direction == Direction::Offload)
      file.write(offsetBytes, pending);
    else
      file.readAhead(offsetBytes, bytes);
  }

  void wait() override {
    if (direction == Direction::Fetch)
      file.read(offsetBytes, pending);
  }

private:
  ScratchFile &file;
  Direction direction;
  std::byte *memory;
  int64_t offsetBytes;
  std::span<std::byte> pending;
};

class OffloadFile final : public OffloadedMemory {
public:
  OffloadFile(int64_t bytes, const std::string &folder) : file(folder, bytes) {}

  std::unique_ptr<Copy> createCopy(Direction direction, std::byte *device,
                                   int64_t offsetBytes) override {
    return std::make_unique<FileCopy>(file, direction, device, offsetBytes);
  }

  void write(int64_t offsetBytes, std::span<const std::byte> bytes) override {
    file.write(offsetBytes, bytes);
  }
  void read(int64_t offsetBytes, std::span<std::byte> bytes) override {
    file.read(offsetBytes, bytes);
  }

private:
  ScratchFile file;
};

} // namespace

std::unique_ptr<OffloadedMemory> createOffloadFile(int64_t bytes, const std::string &folder) {
  return std::make_unique<OffloadFile>(
      bytes, folder.empty() ? std::filesystem::temp_directory_path().string() : folder);
}

} // namespace graft::runtime::cpu
