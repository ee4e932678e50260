#include "File.h"

#include "graft/Runtime/Error.h"

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace graft::runtime {
namespace {

std::atomic<uint64_t> fileOperations = 0;

std::string lastCause() { return std::generic_category().message(errno); }

std::string stagingPathFor(const std::string &destination) {
  // The rename would put a plain file in the place of a device such as /dev/null.
  struct stat status = {};
  if (::stat(destination.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
    throw InputError("cannot replace ", destination, ": it is not a regular file");
  return destination + ".partial-" + std::to_string(::getpid());
}

std::string makeScratchPath(const std::string &folder) {
  // If it fails, so does the file, with the cause.
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  // Ranks on other machines may share the folder, and have the same process id.
  return folder + "/graft-scratch-" + std::to_string(std::random_device()());
}

} // namespace

uint64_t countFileOperations() { return fileOperations; }

File::File(std::string path, int flags)
    : filePath(std::move(path)), descriptor(::open(filePath.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor < 0) {
    const std::string cause = lastCause();
    throw InputError("cannot ", (flags & O_CREAT) != 0 ? "create " : "open ", filePath, ": ",
                     cause);
  }
}

File::~File() { ::close(descriptor); }

void File::sync() const {
  // Some network file systems can't sync a folder, and say so with EINVAL.
  if (::fsync(descriptor) != 0 && errno != EINVAL)
    throw Error("cannot write ", filePath, ": ", lastCause());
}

Folder::Folder(std::string path) : File(std::move(path), O_RDONLY | O_DIRECTORY) {}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::string path) : File(std::move(path), O_RDONLY | O_NONBLOCK) {
  struct stat status = {};
  if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
    throw InputError("cannot read ", filePath, ": it is not a regular file");
  sizeBytes = status.st_size;
}

void File::read(int64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = ::pread(descriptor, destination.data(), destination.size(), offset);
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      throw Error("cannot read ", filePath, ": ", lastCause());
    if (count == 0)
      throw Error("cannot read ", filePath, ": it became shorter while in use");
    ++fileOperations;
    offset += count;
    destination = destination.subspan(count);
  }
}

std::string InputFile::readText(int64_t offset, int64_t bytes) const {
  std::string text(bytes, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void InputFile::forEachChunk(const std::function<void(std::span<const std::byte>)> &visit) const {
  constexpr int64_t kChunkBytes = int64_t{1} << 20;
  std::vector<std::byte> chunk;
  for (int64_t offset = 0; offset < sizeBytes; offset += kChunkBytes) {
    chunk.resize(std::min(kChunkBytes, sizeBytes - offset));
    read(offset, chunk);
    visit(chunk);
  }
}

OutputFile::OutputFile(std::string path, Start start)
    : File(std::move(path), O_WRONLY | O_CREAT | (start == Start::Empty ? O_TRUNC : O_APPEND)) {}

void OutputFile::truncate(int64_t bytes) {
  // A pipe or a device has nothing to drop, and says so with EINVAL.
  if (::ftruncate(descriptor, bytes) != 0 && errno != EINVAL)
    throw Error("cannot write ", filePath, ": ", lastCause());
}

void OutputFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      throw Error("cannot write ", filePath, ": ", lastCause());
    ++fileOperations;
    bytes = bytes.subspan(count);
  }
}

void OutputFile::writeAt(int64_t offset, std::span<const std::byte> bytes) {
  if (::lseek(descriptor, offset, SEEK_SET) < 0)
    throw Error("cannot write ", filePath, ": ", lastCause());
  append(bytes);
}

ScratchFile::ScratchFile(const std::string &folder, int64_t bytes)
    : File(makeScratchPath(folder), O_RDWR | O_CREAT | O_EXCL) {
  ::unlink(filePath.c_str());
  if (const int status = ::posix_fallocate(descriptor, 0, bytes); status != 0)
    throw Error("cannot reserve ", bytes, " bytes in ", folder, ": ",
                std::generic_category().message(status));
}

void ScratchFile::readAhead(int64_t offset, int64_t bytes) const {
  // A length of 0 would mean the rest of the file.
  if (bytes > 0)
    ::posix_fadvise(descriptor, offset, bytes, POSIX_FADV_WILLNEED);
}

void ScratchFile::write(int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      throw Error("cannot write ", filePath, ": ", lastCause());
    ++fileOperations;
    offset += count;
    bytes = bytes.subspan(count);
  }
}

StagedFile::StagedFile(const std::string &destination)
    : OutputFile(stagingPathFor(destination)), destination(destination) {}

// After a commit nothing has this name any more.
StagedFile::~StagedFile() { ::unlink(filePath.c_str()); }

void StagedFile::commit() {
  sync();
  if (::rename(filePath.c_str(), destination.c_str()) != 0)
    throw Error("cannot replace ", destination, ": ", lastCause());
  Folder(std::filesystem::absolute(destination).parent_path()).sync();
}

} // namespace graft::runtime
