// Reads and writes safetensors files without holding them in memory.

#ifndef GRAFT_RUNTIME_SAFETENSORS_H
#define GRAFT_RUNTIME_SAFETENSORS_H

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace graft::runtime {

class InputFile;
struct StoredPacking;

/// A tensor in a file, which it keeps open. Its data need not be aligned.
struct StoredTensor {
  std::string name;
  /// As safetensors spells it, such as `BF16`. It may be one that can't be read here.
  std::string dtype;
  std::vector<int64_t> shape;
  std::shared_ptr<const InputFile> file;
  /// From the start of the file.
  int64_t offsetBytes = 0;
  int64_t sizeBytes = 0;
  /// Set for a quantized weight, which has the shape and dtype of its values, but its codes' bytes.
  std::shared_ptr<const StoredPacking> packing = nullptr;
  /// Set for experts that files hold apart: the equal tensors that make this one, end to end.
  std::shared_ptr<const std::vector<StoredTensor>> pieces = nullptr;

  int64_t elements() const;
  /// The file's path and the tensor's name, for messages.
  std::string place() const;
  /// Throws `InputError` unless it is F32, F16 or BF16.
  void requireFloat() const;

  /// Reads elements from `first` on, unconverted: `T` must have the size of `dtype`.
  template <typename T> void read(int64_t first, std::span<T> elements) const {
    readBytes(first * static_cast<int64_t>(sizeof(T)), std::as_writable_bytes(elements));
  }
  void readBytes(int64_t firstByte, std::span<std::byte> bytes) const;
  void readAsFloats(int64_t first, std::span<float> values) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;
using Metadata = std::map<std::string, std::string>;

struct SafetensorsFile {
  StoredTensors tensors;
  Metadata metadata;
};

/// Reads the header, and checks that the tensors tile the data exactly. Throws `InputError`.
SafetensorsFile openSafetensors(const std::string &path);

/// The tensors of `model.safetensors`, or else of the shards that its index lists.
StoredTensors openModelFolder(const std::string &folder);

/// Whether two float tensors have the same shape and values, whatever their dtypes.
bool haveEqualValues(const StoredTensor &lhs, const StoredTensor &rhs);

/// Such as `[576, 16]`.
std::string formatShape(std::span<const int64_t> shape);

struct TensorToWrite {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  /// Called twice, to write and to check, so that only one tensor is in memory at a time.
  std::function<std::vector<std::byte>()> contents;
  /// Needed only for a dtype that the runtime has no use for.
  std::optional<int64_t> sizeBytes = std::nullopt;
};

/// Its bytes as they are, which it reads only when they are due.
TensorToWrite copyOf(const StoredTensor &stored);

/// All that comes before the data, if that is `tensors` in this order.
std::string encodeSafetensorsHeader(const std::vector<TensorToWrite> &tensors,
                                    const Metadata &metadata);

/// Replaces `path` atomically, once what was written has been synced, read back and compared.
void writeSafetensors(const std::string &path, std::vector<TensorToWrite> tensors,
                      const Metadata &metadata);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_SAFETENSORS_H
