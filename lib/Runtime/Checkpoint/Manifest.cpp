#include "Manifest.h"

#include "Checksums.h"
#include "IO/File.h"
#include "IO/Json.h"
#include "graft/Runtime/Random.h"
#include "graft/Support/Layout.h"

#include <nlohmann/json.hpp>

#include <charconv>
#include <set>

namespace graft::runtime::checkpoint {
namespace {

using nlohmann::ordered_json;

constexpr std::string_view kFormat = "graft-checkpoint";
constexpr int64_t kManifestVersion = 1;
constexpr int64_t kMaxSavedCount = std::numeric_limits<int32_t>::max();
constexpr size_t kMaxSavedKeys = 1'000'000;
constexpr int64_t kMaxFileBytes = int64_t{1} << 50;
constexpr int64_t kMaxManifestBytes = int64_t{1} << 30;

const std::vector<std::pair<std::string_view, Decay>> kDecays = {
    {"constant", Decay::Constant}, {"linear", Decay::Linear}, {"cosine", Decay::Cosine}};

/// The manifest's first two lines, for the text that follows them.
std::string getOpening(std::string_view rest) {
  return "{\n\"checksum\": \"" + toHex(checksumOf(std::as_bytes(std::span(rest)))) + "\",\n";
}

ordered_json describeRun(const Manifest &manifest) {
  const TrainingOptions &training = manifest.training;
  const auto decay = std::ranges::find_if(
      kDecays, [&](const auto &choice) { return choice.second == training.schedule.decay; });
  const Mesh &mesh = manifest.mesh;
  return {{"format", kFormat},
          {"version", kManifestVersion},
          {"step", manifest.progress.steps},
          {"updates", manifest.progress.updates},
          {"skips_in_a_row", manifest.progress.skipsInARow},
          {"total_steps", training.maxSteps},
          {"learning_rate", training.schedule.peakRate},
          {"lr_scheduler_type", decay->first},
          {"warmup_steps", training.schedule.warmupSteps},
          {"global_batch_size", training.globalBatchSize},
          {"shuffle", training.shuffle},
          {"seed", training.seed},
          {"model", manifest.identity.model},
          {"quantization", manifest.identity.quantization},
          {"data", manifest.identity.data},
          {"settings", manifest.identity.settings},
          {"mesh",
           {{"tp", mesh[Axis::Tensor]},
            {"cp", mesh[Axis::Context]},
            {"pp", mesh[Axis::Pipeline]},
            {"dp", mesh[Axis::Data]},
            {"chunks", mesh.chunks}}},
          {"weights_file", manifest.weightsFile}};
}

ordered_json toJson(const StoredParameter &parameter) {
  const FileLayout &layout = parameter.layout;
  ordered_json json = {{"name", parameter.name},
                       {"key", parameter.key},
                       {"shape", parameter.shape},
                       {"transposed", layout.transposed}};
  if (layout.stacking != Stacking::None)
    json["stacking"] = nameOf(layout.stacking);
  if (!layout.pieces.empty())
    json["pieces"] = layout.pieces;
  return json;
}

ordered_json toJson(const StoredFile &file) {
  ordered_json checksums = ordered_json::array();
  for (const uint64_t checksum : file.checksums)
    checksums.push_back(toHex(checksum));
  ordered_json pieces = ordered_json::array();
  for (const StoredPiece &piece : file.pieces)
    pieces.push_back({{"tensor", piece.tensor},
                      {"offsets", piece.rectangle.offsets},
                      {"sizes", piece.rectangle.sizes},
                      {"start", piece.startByte}});
  return {{"name", file.name}, {"bytes", file.bytes}, {"checksums", checksums}, {"pieces", pieces}};
}

Shape parseShape(const JsonValue &json, int64_t min) {
  Shape shape;
  for (const JsonValue &extent : json.items())
    shape.push_back(extent.asInteger(min, kMaxStaticElements));
  int64_t elements = 1;
  for (const int64_t extent : shape)
    if (min > 0 &&
        (__builtin_mul_overflow(elements, extent, &elements) || elements > kMaxStaticElements))
      json.fail("the tensor is too large");
  if (std::ssize(shape) > kMaxRank)
    json.fail("there are too many dims");
  return shape;
}

/// A name in a manifest must not lead out of the folder that it is joined to.
std::string parseFileName(const JsonValue &json, bool mayBeInFiles) {
  std::string name = json.asString();
  const Path path(name);
  const Path leaf = path.filename();
  const bool isInside = name == leaf || (mayBeInFiles && name == kFilesFolder / leaf);
  if (!isInside || leaf.empty() || leaf == "." || leaf == ".." || name.find('\0') != name.npos)
    json.fail("this is not the name of a file in the checkpoint");
  return name;
}

uint64_t parseChecksum(const JsonValue &json) {
  const std::string digits = json.asString();
  uint64_t checksum = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), checksum, 16);
  if (toHex(checksum) != digits)
    json.fail("expected sixteen hex digits");
  return checksum;
}

StoredFile parseFile(const JsonValue &json) {
  StoredFile file{parseFileName(json.at("name"), /*mayBeInFiles=*/true),
                  json.at("bytes").asInteger(0, kMaxFileBytes)};
  for (const JsonValue &checksum : json.at("checksums").items())
    file.checksums.push_back(parseChecksum(checksum));
  if (std::ssize(file.checksums) != ceilDiv(file.bytes, kBlockBytes))
    json.fail("there must be a checksum for each MiB");
  int64_t endByte = 0;
  for (const JsonValue &entry : json.at("pieces").items()) {
    const StoredPiece &piece = file.pieces.emplace_back(
        StoredPiece{entry.at("tensor").asString(),
                    {parseShape(entry.at("offsets"), 0), parseShape(entry.at("sizes"), 1)},
                    entry.at("start").asInteger(0, kMaxFileBytes)});
    // If pieces shared bytes, a small file could stand for a tensor of any size.
    if (piece.startByte < endByte)
      entry.fail("the piece starts before the one before it ends");
    endByte = piece.startByte + piece.rectangle.elements() * kFloatBytes;
    if (endByte > file.bytes)
      entry.fail("the piece ends after its file");
  }
  return file;
}

void parseRun(const JsonValue &json, Manifest &manifest) {
  manifest.progress.steps = json.at("step").asInteger(1, kMaxSavedCount);
  manifest.progress.updates =
      static_cast<int32_t>(json.at("updates").asInteger(0, manifest.progress.steps));
  manifest.progress.skipsInARow = json.at("skips_in_a_row").asInteger(0, manifest.progress.steps);
  TrainingOptions &training = manifest.training;
  training.maxSteps = json.at("total_steps").asInteger(1, kMaxSavedCount);
  training.schedule = {json.at("learning_rate").asNumber(0, std::numeric_limits<float>::max()),
                       json.at("lr_scheduler_type").asChoice(kDecays),
                       json.at("warmup_steps").asInteger(0, kMaxSavedCount)};
  training.globalBatchSize = json.at("global_batch_size").asInteger(1, kMaxSavedCount);
  training.shuffle = json.at("shuffle").asBool();
  training.seed = json.at("seed").asInteger(0);
  manifest.identity = {json.at("model").asString(), json.at("quantization").asString(),
                       json.at("data").asString()};
  if (const auto settings = json.find("settings"))
    for (const auto &[name, value] : settings->members())
      manifest.identity.settings[name] = value.asString();
  const auto axis = [&](const char *name) {
    return json.at("mesh").at(name).asInteger(1, kMaxAxisSize);
  };
  for (const Axis named : {Axis::Tensor, Axis::Pipeline, Axis::Data})
    manifest.mesh = manifest.mesh.with(named, axis(stringifyAxis(named).c_str()));
  if (json.at("mesh").find("cp"))
    manifest.mesh = manifest.mesh.with(Axis::Context, axis("cp"));
  manifest.mesh.chunks = axis("chunks");
  manifest.weightsFile = parseFileName(json.at("weights_file"), /*mayBeInFiles=*/false);
}

/// A rectangle's volume, if each index of each dim has a random width. Rectangles that cover a
/// tensor once add up to its own, and others all but never do. Comparing pairs would take hours for
/// the most pieces that a manifest can list.
uint64_t weigh(const Rectangle &rectangle) {
  uint64_t volume = 1;
  for (size_t dim = 0; dim < rectangle.sizes.size(); ++dim) {
    const int64_t begin = rectangle.offsets[dim];
    volume *= deriveKey(dim, begin + rectangle.sizes[dim]) - deriveKey(dim, begin);
  }
  return volume;
}

void checkCoverage(const Manifest &manifest, const JsonValue &json) {
  struct Cover {
    Rectangle whole;
    int64_t elements = 0;
    uint64_t weight = 0;
  };
  std::map<std::string, Cover> tensors;
  for (const StoredParameter &parameter : manifest.parameters)
    for (const std::string_view role : kRoles)
      if (!tensors
               .emplace(getTensorName(parameter.name, role),
                        Cover{Rectangle::allOf(parameter.shape)})
               .second)
        json.fail(parameter.name, " is listed twice");

  for (const StoredFile &file : manifest.files) {
    for (const auto &[name, rectangle, start] : file.pieces) {
      const auto found = tensors.find(name);
      if (found == tensors.end())
        json.fail(file.name, " holds ", name, ", which belongs to no parameter");
      Cover &cover = found->second;
      const size_t rank = cover.whole.sizes.size();
      if (rectangle.offsets.size() != rank || rectangle.sizes.size() != rank ||
          intersect(rectangle, cover.whole) != rectangle)
        json.fail("the piece of ", name, " in ", file.name, " lies outside that tensor");
      cover.elements += rectangle.elements();
      cover.weight += weigh(rectangle);
    }
  }
  for (const auto &[name, cover] : tensors) {
    if (cover.elements < cover.whole.elements())
      json.fail("the shards hold only ", cover.elements, " of the ", cover.whole.elements(),
                " elements of ", name);
    if (cover.elements > cover.whole.elements() || cover.weight != weigh(cover.whole))
      json.fail("a piece of ", name, " overlaps another");
  }
}

/// `consolidate` writes each key into the weights file, and the attached files beside it.
void checkNamesDiffer(const Manifest &manifest, const JsonValue &json) {
  std::set<std::string> keys = {"__metadata__"};
  const auto claim = [&](const std::string &key) {
    if (!keys.insert(key).second)
      json.fail("the key ", key, " is already taken");
    if (keys.size() > kMaxSavedKeys)
      json.fail("it has more than ", kMaxSavedKeys, " tensors");
  };
  for (const auto &[name, key, shape, layout] : manifest.parameters) {
    claim(key);
    const int64_t pieces = layout.pieces.empty() ? 0 : shape.front() * std::ssize(layout.pieces);
    for (int64_t index = 0; index < pieces; ++index)
      claim(layout.keyOfPiece(index));
  }
  std::set<Path> shards;
  std::set<Path> outputs = {manifest.weightsFile};
  for (const StoredFile &file : manifest.files)
    if (!(file.pieces.empty() ? outputs : shards).insert(Path(file.name).filename()).second)
      json.fail("the name of ", file.name, " is already taken");
}

} // namespace

std::string getTensorName(std::string_view parameter, std::string_view role) {
  std::string name = role.empty() ? "" : std::string("optimizer.").append(role).append(".");
  return name.append(parameter);
}

int64_t Manifest::countBytes() const {
  int64_t bytes = 0;
  for (const StoredFile &file : files)
    bytes += file.bytes;
  return bytes;
}

/// A line for each setting, parameter and file.
std::string encodeManifest(const Manifest &manifest) {
  std::ostringstream text;
  const ordered_json run = describeRun(manifest);
  for (const auto &[key, value] : run.items())
    text << '"' << key << "\": " << value << ",\n";
  text << "\"parameters\": [";
  for (const StoredParameter &parameter : manifest.parameters)
    text << (&parameter == manifest.parameters.data() ? "\n" : ",\n") << toJson(parameter);
  text << "\n],\n\"files\": [";
  for (const StoredFile &file : manifest.files)
    text << (&file == manifest.files.data() ? "\n" : ",\n") << toJson(file);
  text << "\n]\n}\n";
  return getOpening(text.view()).append(text.view());
}

std::string summarize(const Manifest &manifest) {
  int64_t elements = 0;
  for (const StoredParameter &parameter : manifest.parameters)
    elements += Rectangle::allOf(parameter.shape).elements();
  ordered_json summary = describeRun(manifest);
  summary["trainable_parameters"] = elements;
  summary["tensors"] = manifest.parameters.size() * kRoles.size();
  summary["shards"] = std::ranges::count_if(
      manifest.files, [](const StoredFile &file) { return !file.pieces.empty(); });
  summary["bytes"] = manifest.countBytes();
  return summary.dump();
}

Manifest readManifest(const Path &folder) {
  const InputFile file(folder / kManifestName);
  if (file.size() > kMaxManifestBytes)
    throw InputError(file.path(), " is larger than ", kMaxManifestBytes, " bytes");
  const std::string text = file.readText(0, file.size());
  const JsonValue json = JsonValue::parse(text, file.path());
  if (json.at("format").asString() != kFormat)
    json.fail("this is not the manifest of a Graft checkpoint");
  if (const int64_t version = json.at("version").asInteger(1); version > kManifestVersion)
    json.fail("it has format version ", version, ", but this Graft reads up to version ",
              kManifestVersion);
  const size_t openingBytes = std::min(text.size(), getOpening("").size());
  if (!text.starts_with(getOpening(std::string_view(text).substr(openingBytes))))
    json.fail("it does not match its checksum");

  Manifest manifest;
  parseRun(json, manifest);
  for (const JsonValue &entry : json.at("parameters").items()) {
    const Shape shape = parseShape(entry.at("shape"), 1);
    manifest.parameters.push_back({entry.at("name").asString(), entry.at("key").asString(), shape,
                                   parseFileLayouts(entry, shape).front()});
  }
  for (const JsonValue &entry : json.at("files").items())
    manifest.files.push_back(parseFile(entry));
  checkCoverage(manifest, json);
  checkNamesDiffer(manifest, json);
  return manifest;
}

} // namespace graft::runtime::checkpoint
