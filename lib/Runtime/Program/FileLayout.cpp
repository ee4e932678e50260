#include "FileLayout.h"

#include "graft/Runtime/Safetensors.h"

#include <algorithm>

namespace graft::runtime {
namespace {

constexpr std::string_view kExpertIndex = "{}";

std::vector<std::vector<std::string>> parseWaysOfPieces(const JsonValue &json) {
  std::vector<std::vector<std::string>> ways;
  std::string start;
  for (const JsonValue &item : json.items()) {
    const std::string key = item.asString();
    const size_t place = key.find(kExpertIndex);
    if (place == std::string::npos)
      item.fail("the key of a piece needs {} for the expert's index");
    const std::string previous = std::exchange(start, key.substr(0, place));
    if (ways.empty() || start != previous)
      ways.emplace_back();
    ways.back().push_back(key);
  }
  return ways;
}

} // namespace

FileLayout FileLayout::of(const Parameter &parameter) {
  FileLayout layout{parameter.transposed, parameter.stacking};
  // The pieces of an adapter's parameter are those of the model's tensor that it starts as.
  if (!parameter.pieces.empty() && !parameter.initBound)
    layout.pieces = parameter.pieces.front();
  return layout;
}

std::vector<int64_t> FileLayout::arrange(std::vector<int64_t> shape) const {
  if (stacking == Stacking::Rows)
    return {shape[0] * shape[1], shape[2]};
  if (stacking == Stacking::Elements)
    return {shape[1], shape[2] * shape[0]};
  if (transposed)
    std::swap(shape[shape.size() - 2], shape.back());
  return shape;
}

std::string FileLayout::keyOfPiece(int64_t index) const {
  std::string key = pieces[index % std::ssize(pieces)];
  return key.replace(key.find(kExpertIndex), kExpertIndex.size(),
                     std::to_string(index / std::ssize(pieces)));
}

std::vector<int64_t> getPieceShape(const std::vector<int64_t> &shape, int64_t count) {
  std::vector<int64_t> piece(shape.begin() + 1, shape.end());
  piece.front() /= count / shape.front();
  return piece;
}

std::string_view nameOf(Stacking stacking) {
  return stacking == Stacking::None ? "none" : (stacking == Stacking::Rows ? "rows" : "elements");
}

std::vector<FileLayout> parseFileLayouts(const JsonValue &json, const std::vector<int64_t> &shape) {
  FileLayout layout;
  if (const auto transposed = json.find("transposed"))
    layout.transposed = transposed->asBool();
  if (layout.transposed && shape.size() != 2 && shape.size() != 3)
    json.fail(json.at("name").asString(), " is transposed, but not a matrix or a stack of them");
  if (const auto stacking = json.find("stacking")) {
    using enum Stacking;
    layout.stacking =
        stacking->asChoice<Stacking>({{nameOf(Rows), Rows}, {nameOf(Elements), Elements}});
    if (shape.size() != 3 || layout.transposed)
      stacking->fail("only the experts' matrices can be stacked, and not transposed too");
  }

  std::vector<FileLayout> layouts;
  if (const auto pieces = json.find("pieces"))
    for (std::vector<std::string> &keys : parseWaysOfPieces(*pieces)) {
      if (shape.size() < 2 || shape[1] % std::ssize(keys) != 0 ||
          layout.stacking != Stacking::None ||
          (layout.transposed && (keys.size() > 1 || shape.size() != 3)))
        pieces->fail(keys.size(), " pieces cannot make an expert of ", formatShape(shape),
                     layout.reorders() ? ", whose elements files reorder" : "");
      layouts.push_back({layout.transposed, layout.stacking, std::move(keys)});
    }
  return layouts.empty() ? std::vector{layout} : layouts;
}

} // namespace graft::runtime
