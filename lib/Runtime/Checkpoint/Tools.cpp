// What graft-checkpoint does.

#include "Reader.h"
#include "graft/Runtime/Checkpoint.h"
#include "graft/Runtime/Error.h"
#include "graft/Runtime/Safetensors.h"

#include <cmath>

namespace graft::runtime::checkpoint {
namespace {

void checkAllBytes(Reader &reader) {
  const std::vector<StoredFile> &files = reader.getManifest().files;
  for (size_t file = 0; file < files.size(); ++file)
    reader.checkUpTo(file, files[file].bytes);
}

/// As Transformers and PEFT store it.
std::vector<std::byte> readWeight(Reader &reader, const StoredParameter &parameter) {
  const Rectangle whole = Rectangle::allOf(parameter.shape);
  std::vector<std::byte> bytes(whole.elements() * kFloatBytes);
  const std::span values(reinterpret_cast<float *>(bytes.data()), whole.elements());
  if (parameter.transposed) {
    std::vector<float> row(whole.rowElements());
    for (int64_t index = 0; index < whole.sizes.front(); ++index) {
      reader.read(parameter.name, whole.rows(index, 1), whole.rows(index, 1), row);
      for (size_t column = 0; column < row.size(); ++column)
        values[column * whole.sizes.front() + index] = row[column];
    }
  } else {
    reader.read(parameter.name, whole, whole, values);
  }
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    throw Error("nothing was saved, since ", parameter.name, " is not finite");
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
  for (const StoredParameter &parameter : manifest.parameters) {
    const Shape &shape = parameter.shape;
    tensors.push_back({parameter.key, "F32",
                       parameter.transposed ? Shape(shape.rbegin(), shape.rend()) : shape,
                       [&] { return readWeight(reader, parameter); }});
  }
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
