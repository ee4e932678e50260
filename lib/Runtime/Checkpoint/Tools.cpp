// What graft-checkpoint does.

#include "Reader.h"
#include "Weights/SavedTensors.h"
#include "graft/Runtime/Checkpoint.h"
#include "graft/Runtime/Safetensors.h"

#include <algorithm>

namespace graft::runtime::checkpoint {
namespace {

void checkAllBytes(Reader &reader) {
  const std::vector<StoredFile> &files = reader.getManifest().files;
  for (size_t file = 0; file < files.size(); ++file)
    reader.checkUpTo(file, files[file].bytes);
}

std::vector<std::byte> readWeight(Reader &reader, const StoredParameter &parameter,
                                  std::optional<int64_t> expert) {
  const Rectangle whole = Rectangle::allOf(parameter.shape);
  const Rectangle wanted = expert ? whole.rows(*expert, 1) : whole;
  std::vector<std::byte> bytes(wanted.elements() * kFloatBytes);
  reader.read(parameter.name, wanted, wanted,
              std::span(reinterpret_cast<float *>(bytes.data()), wanted.elements()));
  return bytes;
}

} // namespace

} // namespace graft::runtime::checkpoint

namespace graft::runtime {

std::string describeCheckpoint(const std::string &folder) {
  checkpoint::Reader reader(folder);
  // The launcher trusts the options that it finds among the attached files.
  const std::vector<checkpoint::StoredFile> &files = reader.getManifest().files;
  for (size_t file = 0; file < files.size(); ++file)
    if (files[file].pieces.empty())
      reader.checkUpTo(file, files[file].bytes);
  return summarize(reader.getManifest());
}

void verifyCheckpoint(const std::string &folder) {
  checkpoint::Reader reader(folder);
  checkpoint::checkAllBytes(reader);
}

void consolidateCheckpoint(const std::string &folder, const std::string &outputFolder) {
  using namespace checkpoint;
  Reader reader(folder);
  checkAllBytes(reader);
  const Manifest &manifest = reader.getManifest();

  std::vector<TensorToWrite> tensors;
  for (const StoredParameter &parameter : manifest.parameters)
    std::ranges::move(describeSaved(parameter.name, parameter.key,
                                    {ElementType::F32, parameter.shape}, parameter.layout,
                                    std::bind_front(readWeight, std::ref(reader), parameter)),
                      std::back_inserter(tensors));
  const auto isUntrained = [](const StoredFile &file) { return file.name == kUntrainedFile; };
  if (std::ranges::any_of(manifest.files, isUntrained))
    for (const auto &[key, tensor] : openSafetensors(Path(folder) / kUntrainedFile).tensors)
      tensors.push_back(copyOf(tensor));
  writeSafetensors(Path(outputFolder) / manifest.weightsFile, std::move(tensors),
                   {{"format", "pt"}});
  for (const StoredFile &file : manifest.files) {
    if (!file.pieces.empty() || isUntrained(file))
      continue;
    StagedFile copy(Path(outputFolder) / Path(file.name).filename());
    InputFile(Path(folder) / file.name).forEachChunk([&](auto bytes) { copy.append(bytes); });
    copy.commit();
  }
}

} // namespace graft::runtime
