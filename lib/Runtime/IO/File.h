// Files with 64-bit offsets, whose errors name the path and the cause.

#ifndef GRAFT_LIB_RUNTIME_IO_FILE_H
#define GRAFT_LIB_RUNTIME_IO_FILE_H

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace graft::runtime {

/// How often this process has read or written a file. It shows that a slow load is not a stall.
uint64_t countFileOperations();

/// An open descriptor. A path that can't be opened is an `InputError`; later faults are `Error`s.
class File {
public:
  File(const File &) = delete;
  File &operator=(const File &) = delete;

  const std::string &path() const { return filePath; }
  /// Returns once the contents are on the disk.
  void sync() const;

protected:
  File(std::string path, int flags);
  ~File();

  /// Allocates nothing.
  void read(int64_t offset, std::span<std::byte> destination) const;

  std::string filePath;
  int descriptor;
};

class Folder : public File {
public:
  explicit Folder(std::string path);
};

class InputFile : public File {
public:
  explicit InputFile(std::string path);

  int64_t size() const { return sizeBytes; }
  using File::read;
  std::string readText(int64_t offset, int64_t bytes) const;
  /// Reads all of it, in order.
  void forEachChunk(const std::function<void(std::span<const std::byte>)> &visit) const;

private:
  int64_t sizeBytes = 0;
};

/// It is unbuffered.
class OutputFile : public File {
public:
  enum class Start : uint8_t { Empty, AsItIs };

  explicit OutputFile(std::string path, Start start = Start::Empty);

  void append(std::span<const std::byte> bytes);
  /// Only for a file that started empty.
  void writeAt(int64_t offset, std::span<const std::byte> bytes);
  /// Drops all after the first `bytes`.
  void truncate(int64_t bytes);
};

/// A file without a name, so that even a killed process leaves nothing behind.
class ScratchFile : public File {
public:
  /// Makes `folder` if it is missing, and reserves the space, so that a full disk shows now.
  ScratchFile(const std::string &folder, int64_t bytes);

  using File::read;
  /// Asks the system to start reading.
  void readAhead(int64_t offset, int64_t bytes) const;
  void write(int64_t offset, std::span<const std::byte> bytes);
};

/// A file beside its destination, which is removed unless it is committed.
class StagedFile : public OutputFile {
public:
  explicit StagedFile(const std::string &destination);
  ~StagedFile();

  /// Replaces the destination atomically and durably.
  void commit();

private:
  std::string destination;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_IO_FILE_H
