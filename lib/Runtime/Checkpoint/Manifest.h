// What a checkpoint says of itself.

#ifndef GRAFT_LIB_RUNTIME_CHECKPOINT_MANIFEST_H
#define GRAFT_LIB_RUNTIME_CHECKPOINT_MANIFEST_H

#include "Program/FileLayout.h"
#include "Rectangle.h"
#include "graft/Runtime/Trainer.h"

#include <array>
#include <filesystem>
#include <map>

namespace graft::runtime::checkpoint {

using Path = std::filesystem::path;

inline constexpr std::string_view kManifestName = "manifest.json";
/// The folder of the files that came with the job.
inline constexpr std::string_view kFilesFolder = "files";
/// The tensors that the weights need besides the trained ones, if there are any.
inline constexpr std::string_view kUntrainedFile = "files/untrained.safetensors";
inline constexpr int64_t kFloatBytes = sizeof(float);

/// What is stored of each trainable parameter: itself, and the states with these roles.
inline constexpr std::array<std::string_view, 3> kRoles = {"", "exp_avg", "exp_avg_sq"};
std::string getTensorName(std::string_view parameter, std::string_view role);

struct StoredPiece {
  std::string tensor;
  Rectangle rectangle;
  int64_t startByte = 0;
};

struct StoredFile {
  /// From the checkpoint's folder.
  std::string name;
  int64_t bytes = 0;
  std::vector<uint64_t> checksums = {};
  /// Empty unless it is a shard.
  std::vector<StoredPiece> pieces = {};
};

struct StoredParameter {
  std::string name;
  std::string key;
  Shape shape;
  FileLayout layout = {};
};

/// What a run trains on.
struct Identity {
  std::string model;
  std::string quantization;
  std::string data;
  std::map<std::string, std::string> settings = {};
};

struct Manifest {
  Progress progress;
  /// Its `maxSteps` is the run's length.
  TrainingOptions training;
  Identity identity;
  Mesh mesh;
  std::string weightsFile;
  std::vector<StoredParameter> parameters;
  std::vector<StoredFile> files;

  int64_t countBytes() const;
};

std::string encodeManifest(const Manifest &manifest);
/// A JSON object for people, without the long lists.
std::string summarize(const Manifest &manifest);

/// Checks its version and checksum, and that its pieces lie in their files and cover each tensor
/// exactly once. Throws `InputError`.
Manifest readManifest(const Path &folder);

} // namespace graft::runtime::checkpoint

#endif // GRAFT_LIB_RUNTIME_CHECKPOINT_MANIFEST_H
