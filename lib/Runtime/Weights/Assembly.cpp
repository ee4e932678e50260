#include "graft/Runtime/Assembly.h"

#include <algorithm>
#include <cstring>

namespace graft::runtime {
namespace {

using Shape = std::vector<int64_t>;

Shape atLeastVector(const Shape &shape) { return shape.empty() ? Shape{1} : shape; }

/// Keeps the indices along `dim` that are in `range`, which counts as `offsets` does.
bool clip(Box &box, const Shape &offsets, size_t dim, Interval range) {
  const int64_t begin = std::max(offsets[dim], range.begin);
  const int64_t end = std::min(offsets[dim] + box.sizes[dim], range.end);
  const int64_t skipped = begin - offsets[dim];
  box.wholeOffsets[dim] += skipped;
  box.bufferOffsets[dim] += skipped;
  box.sizes[dim] = end - begin;
  return end > begin;
}

/// The part of `box` that `other` also has.
std::optional<Box> intersect(Box box, const Box &other) {
  for (size_t dim = 0; dim < box.sizes.size(); ++dim) {
    const int64_t begin = other.wholeOffsets[dim];
    if (!clip(box, box.wholeOffsets, dim, {begin, begin + other.sizes[dim]}))
      return std::nullopt;
  }
  return box;
}

/// Calls `visit` with where each of the box's innermost rows starts, in the whole and the buffer.
template <typename Visitor>
void forEachRow(const Box &box, const Shape &wholeShape, const Shape &bufferShape, Visitor &visit,
                size_t dim = 0, int64_t wholeIndex = 0, int64_t bufferIndex = 0) {
  wholeIndex = wholeIndex * wholeShape[dim] + box.wholeOffsets[dim];
  bufferIndex = bufferIndex * bufferShape[dim] + box.bufferOffsets[dim];
  if (dim + 1 == box.sizes.size())
    return visit(wholeIndex, bufferIndex, box.sizes[dim]);
  for (int64_t index = 0; index < box.sizes[dim]; ++index)
    forEachRow(box, wholeShape, bufferShape, visit, dim + 1, wholeIndex + index,
               bufferIndex + index);
}

} // namespace

std::vector<Box> findBoxes(const ParameterPart &part, DataPlace place) {
  const Parameter &parameter = part.parameter;
  const Shape shape = atLeastVector(parameter.gathered.value_or(part.bufferType).shape);
  Box all{Shape(shape.size()), Shape(shape.size()), shape};
  if (parameter.expertsSplit) {
    all.wholeOffsets.front() = place.expertRun * shape.front();
    if (!clip(all, all.wholeOffsets, 0, {0, parameter.whole->shape.front()}))
      return {};
  }

  std::vector<Box> boxes;
  if (!parameter.split) {
    boxes.push_back(all);
  } else {
    const int64_t dim = parameter.split->dim;
    int64_t offset = 0;
    for (const Interval &interval : parameter.split->intervals) {
      Box &box = boxes.emplace_back(all);
      box.wholeOffsets[dim] = interval.begin;
      box.bufferOffsets[dim] = offset;
      box.sizes[dim] = interval.size();
      offset += interval.size();
    }
  }
  if (!parameter.gathered)
    return boxes;

  const int64_t rows = atLeastVector(part.bufferType.shape).front();
  const Interval held{place.shard * rows, (place.shard + 1) * rows};
  std::vector<Box> clipped;
  for (Box &box : boxes)
    if (clip(box, box.bufferOffsets, 0, held)) {
      box.bufferOffsets.front() -= held.begin;
      clipped.push_back(std::move(box));
    }
  return clipped;
}

std::vector<Box> keepRows(std::vector<Box> boxes, Interval rows) {
  std::vector<Box> kept;
  for (Box &box : boxes)
    if (clip(box, box.wholeOffsets, 0, rows)) {
      box.wholeOffsets.front() -= rows.begin;
      kept.push_back(std::move(box));
    }
  return kept;
}

TensorAssembler::TensorAssembler(const TensorType &whole)
    : wholeShape(atLeastVector(whole.shape)), width(elementBytes(whole.element)),
      bytes(whole.bytes(0)) {}

bool TensorAssembler::add(std::span<const Box> boxes, const Shape &shape,
                          std::span<const std::byte> buffer) {
  const Shape bufferShape = atLeastVector(shape);
  bool agrees = true;
  auto compare = [&](int64_t to, int64_t from, int64_t count) {
    agrees &= std::memcmp(&bytes[to * width], &buffer[from * width], count * width) == 0;
  };
  auto copy = [&](int64_t to, int64_t from, int64_t count) {
    std::memcpy(&bytes[to * width], &buffer[from * width], count * width);
  };
  for (const Box &box : boxes) {
    bool isReplica = false;
    for (const Box &earlier : filled)
      if (const std::optional<Box> shared = intersect(box, earlier)) {
        forEachRow(*shared, wholeShape, bufferShape, compare);
        isReplica |= shared->sizes == box.sizes;
      }
    if (!isReplica) {
      forEachRow(box, wholeShape, bufferShape, copy);
      filled.push_back(box);
    }
  }
  return agrees;
}

} // namespace graft::runtime
