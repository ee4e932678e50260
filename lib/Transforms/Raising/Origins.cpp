#include "Origins.h"
#include "Raise.h"

using namespace mlir;
using namespace graft;

/// The token dim's is 0.
static Shape toCoordinates(const Spot &spot) {
  Shape coordinates(shapeOf(spot.tensor));
  int64_t rest = spot.index;
  for (int64_t &entry : llvm::reverse(coordinates)) {
    const int64_t size = std::max<int64_t>(entry, 1);
    entry = rest % size;
    rest /= size;
  }
  return coordinates;
}

/// `tensor` broadcasts, so it may have fewer dims, or dims of 1.
static Spot fromCoordinates(Value tensor, ArrayRef<int64_t> coordinates, bool isNegated) {
  ArrayRef<int64_t> shape = shapeOf(tensor);
  int64_t index = 0;
  for (auto [size, coordinate] : llvm::zip_equal(shape, coordinates.take_back(shape.size())))
    if (size > 1)
      index = index * size + coordinate;
  return {tensor, index, isNegated};
}

/// `part` lies in the tensor of `spot` from `start` in `dim`. A slice's input has a negative one.
static std::optional<Spot> findInPart(const Spot &spot, Value part, int64_t dim, int64_t start,
                                      int64_t heads) {
  Shape coordinates = toCoordinates(spot);
  coordinates[dim] -= start;
  if (countStaticElements(shapeOf(part).take_front(dim)) % heads != 0 || coordinates[dim] < 0 ||
      coordinates[dim] >= shapeOf(part)[dim])
    return std::nullopt;
  return fromCoordinates(part, coordinates, spot.isNegated);
}

static std::optional<Spot> findInInputs(const Spot &spot, ConcatOp concat, int64_t heads) {
  int64_t start = 0;
  for (Value input : concat.getInputs()) {
    if (std::optional<Spot> found = findInPart(spot, input, concat.getDim(), start, heads))
      return found;
    start += shapeOf(input)[concat.getDim()];
  }
  return std::nullopt;
}

static Spot undoTranspose(const Spot &spot, TransposeOp transpose) {
  const Shape coordinates = toCoordinates(spot);
  Shape before(coordinates.size());
  for (auto [coordinate, dim] : llvm::zip_equal(coordinates, transpose.getPermutation()))
    before[dim] = coordinate;
  return fromCoordinates(transpose.getInput(), before, spot.isNegated);
}

static std::optional<float> readConstant(const Spot &spot) {
  auto constant = spot.getOp<ConstantOp>();
  if (!constant || !elementTypeOf(constant).isF32())
    return std::nullopt;
  const float value = constant.getValue().getValues<float>()[spot.index];
  return spot.isNegated ? -value : value;
}

std::optional<Spot> graft::stepBack(const Spot &spot, int64_t heads) {
  if (auto reshape = spot.getOp<ReshapeOp>())
    return Spot{reshape.getInput(), spot.index, spot.isNegated};
  if (Value negated = matchUnary(spot.tensor, Function::Neg))
    return Spot{negated, spot.index, !spot.isNegated};
  if (auto slice = spot.getOp<SliceOp>())
    return findInPart(spot, slice.getInput(), slice.getDim(), -slice.getStart(), heads);
  if (auto pad = spot.getOp<PadOp>())
    return findInPart(spot, pad.getInput(), pad.getDim(), pad.getStart(), heads);
  if (auto concat = spot.getOp<ConcatOp>())
    return findInInputs(spot, concat, heads);
  if (heads > 1)
    return std::nullopt;

  if (auto transpose = spot.getOp<TransposeOp>())
    return undoTranspose(spot, transpose);
  Value source;
  if (auto broadcast = spot.getOp<BroadcastOp>())
    source = broadcast.getInput();
  if (auto select = spot.getOp<SelectOp>())
    if (std::optional<float> condition = readConstant(findOperandSpot(spot, select.getCondition())))
      source = *condition > 0 ? select.getOnPositive() : select.getOtherwise();
  if (!source)
    return std::nullopt;
  return fromCoordinates(source, toCoordinates(spot), spot.isNegated);
}

Spot graft::findOrigin(Spot spot, int64_t heads) {
  while (std::optional<Spot> earlier = stepBack(spot, heads))
    spot = *earlier;
  return spot;
}

Spot graft::findOperandSpot(const Spot &spot, Value operand) {
  return fromCoordinates(operand, toCoordinates(spot), /*isNegated=*/false);
}

std::optional<float> graft::findConstantAt(const Spot &spot) {
  return readConstant(findOrigin(spot));
}
