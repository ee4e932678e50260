#include "HeldParts.h"

#include "graft/Dialect/Builders.h"

#include <map>

using namespace mlir;
using namespace graft;

Value graft::assemble(ImplicitLocOpBuilder &builder, int64_t dim, const IndexSet &wanted,
                      ArrayRef<HeldPart> parts) {
  auto typeOfSize = [&](int64_t size) {
    Shape shape(shapeOf(parts.front().value));
    shape[dim] = size;
    return tensorTypeOf(parts.front().value).clone(shape);
  };

  // By where they start in the result.
  std::map<int64_t, Value> slices;
  for (const HeldPart &part : parts) {
    IndexSet taken = wanted & part.offered;
    for (Interval interval : taken.getIntervals())
      slices[wanted.countBelow(interval.begin)] = builder.createOrFold<SliceOp>(
          typeOfSize(interval.size()), part.value, dim, part.held.countBelow(interval.begin));
  }
  if (slices.empty())
    return buildZeros(builder, typeOfSize(wanted.size()));

  // Each slice is padded up to the next, and the first also back to the start.
  SmallVector<Value> pieces;
  int64_t filled = 0;
  for (auto slice = slices.begin(); slice != slices.end(); ++slice) {
    int64_t end = std::next(slice) == slices.end() ? wanted.size() : std::next(slice)->first;
    pieces.push_back(builder.createOrFold<PadOp>(typeOfSize(end - filled), slice->second, dim,
                                                 slice->first - filled));
    filled = end;
  }
  return builder.createOrFold<ConcatOp>(typeOfSize(filled), pieces, dim);
}
