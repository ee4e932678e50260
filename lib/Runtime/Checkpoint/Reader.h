#ifndef GRAFT_LIB_RUNTIME_CHECKPOINT_READER_H
#define GRAFT_LIB_RUNTIME_CHECKPOINT_READER_H

#include "IO/File.h"
#include "Manifest.h"

#include <deque>

namespace graft::runtime::checkpoint {

/// Reads a checkpoint, and hands out no byte whose block it has not checked. Whatever is wrong with
/// it is an `InputError` that names the file.
class Reader {
public:
  /// Checks the manifest, and that each file is there with its size.
  explicit Reader(Path path);

  const Manifest &getManifest() const { return manifest; }

  /// Fills `wanted` in `values`, which is a dense array of `array`.
  void read(const std::string &tensor, const Rectangle &wanted, const Rectangle &array,
            std::span<float> values);
  /// Checks the blocks of a file that have any of the bytes before `end`.
  void checkUpTo(size_t file, int64_t end);

private:
  struct Block {
    size_t file;
    int64_t index;
    std::vector<std::byte> bytes;
  };

  std::span<const std::byte> load(size_t file, int64_t block);
  void readBytes(size_t file, int64_t start, std::span<std::byte> bytes);

  Path folder;
  Manifest manifest;
  /// The file and the piece.
  std::multimap<std::string, std::pair<size_t, const StoredPiece *>> pieces;
  /// The latest last. Small tensors share blocks, and a rank reads from a few files in turn.
  std::deque<Block> recent;
};

} // namespace graft::runtime::checkpoint

#endif // GRAFT_LIB_RUNTIME_CHECKPOINT_READER_H
