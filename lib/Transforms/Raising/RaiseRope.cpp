// Recognises a rotary embedding by what each feature of a head becomes, and not by its spelling.

#include "Raise.h"
#include "RotaryTables.h"

using namespace mlir;
using namespace graft;

/// Each feature is followed on its own, so this bounds the time.
static constexpr int64_t kMostRotatedFeatures = 4096;

namespace {

/// A feature of a head, times a table's entry.
struct RotaryTerm {
  Spot feature;
  TableEntry entry;
};
using RotarySum = std::array<RotaryTerm, 2>;

/// Where the two members of each pair lie.
struct Pairing {
  int64_t pairs;
  bool isInterleaved;

  int64_t placeOf(int64_t pair, int64_t member) const {
    return isInterleaved ? 2 * pair + member : pair + member * pairs;
  }
};

} // namespace

static int64_t countPerHead(Value value, int64_t heads) {
  return countStaticElements(shapeOf(value)) / heads;
}

static std::optional<RotaryTerm> matchRotaryTerm(Spot spot, int64_t heads) {
  spot = findOrigin(spot, heads);
  auto product = spot.getOp<MulOp>();
  ArrayRef<int64_t> shape = shapeOf(spot.tensor);
  if (!product || shape.size() < 3 || shape[1] != heads)
    return std::nullopt;
  return matchEitherOrder(product, [&](Value features, Value table) -> std::optional<RotaryTerm> {
    if (shapeOf(features) != shape || shapeOf(table).size() != shape.size() ||
        shapeOf(table)[1] != 1)
      return std::nullopt;
    Spot factor = findOperandSpot(spot, table);
    factor.isNegated = spot.isNegated;
    if (std::optional<TableEntry> entry = matchTableEntry(factor))
      return RotaryTerm{{features, spot.index}, *entry};
    return std::nullopt;
  });
}

static std::optional<RotarySum> matchRotarySum(Spot spot, int64_t heads) {
  spot = findOrigin(spot, heads);
  Operation *op = spot.tensor.getDefiningOp();
  if (!isa_and_nonnull<AddOp, SubOp>(op))
    return std::nullopt;
  RotarySum sum;
  for (auto [side, operand] : llvm::enumerate(op->getOperands())) {
    const bool isNegated = spot.isNegated != (side == 1 && isa<SubOp>(op));
    if (shapeOf(operand) != shapeOf(spot.tensor))
      return std::nullopt;
    std::optional<RotaryTerm> term = matchRotaryTerm({operand, spot.index, isNegated}, heads);
    if (!term)
      return std::nullopt;
    sum[side] = *term;
  }
  return sum;
}

/// The nearest origin of `spot` that has `width` features in a head. Of its views, this prefers
/// one of `[tokens, heads, features]`.
static std::optional<Spot> findWholeHead(std::optional<Spot> spot, int64_t heads, int64_t width) {
  while (spot && countPerHead(spot->tensor, heads) < width)
    spot = stepBack(*spot, heads);
  while (spot && spot->getOp<ReshapeOp>() &&
         (shapeOf(spot->tensor).size() != 3 || shapeOf(spot->tensor)[1] != heads))
    spot = stepBack(*spot, heads);
  return spot;
}

/// The entry that multiplies the feature `wanted` in `sum`.
static std::optional<TableEntry> findCoefficient(const RotarySum &sum, const Spot &wanted,
                                                 int64_t heads) {
  for (RotaryTerm term : sum) {
    std::optional<Spot> spot = term.feature;
    while (spot && spot->tensor != wanted.tensor)
      spot = stepBack(*spot, heads);
    if (spot && spot->index == wanted.index) {
      term.entry.scale *= spot->isNegated ? -1.0F : 1.0F;
      return term.entry;
    }
  }
  return std::nullopt;
}

/// The tables, if `sums` are the rotations of the pairs that begin at `first`.
static std::optional<RotaryTables> matchRotations(ArrayRef<RotarySum> sums, const Spot &first,
                                                  Pairing input, Pairing output, int64_t heads,
                                                  PatternRewriter &rewriter) {
  Value source = skipReshapes(first.tensor);
  SmallVector<TableEntry> cosines, sines;
  for (int64_t pair = 0; pair < input.pairs; ++pair) {
    const auto coefficient = [&](int64_t to, int64_t from) {
      return findCoefficient(sums[output.placeOf(pair, to)],
                             {source, first.index + input.placeOf(pair, from)}, heads);
    };
    const auto isMultiple = [](const std::optional<TableEntry> &entry, const TableEntry &other,
                               float sign) {
      return entry && entry->hasAngleOf(other) && entry->function == other.function &&
             entry->scale == sign * other.scale;
    };
    const std::optional<TableEntry> cosine = coefficient(0, 0), sine = coefficient(1, 0);
    if (!cosine || !sine || !isMultiple(coefficient(1, 1), *cosine, 1) ||
        !isMultiple(coefficient(0, 1), *sine, -1))
      return std::nullopt;
    cosines.push_back(*cosine);
    sines.push_back(*sine);
  }
  return buildRotaryTables(cosines, sines, rewriter);
}

/// The pairs that begin at `first`, as `[tokens, heads, features]` and in the order of `output`.
static Value gatherPairs(ImplicitLocOpBuilder &builder, const Spot &first, Pairing input,
                         Pairing output, int64_t heads) {
  const auto typeWith = [&](auto... sizes) {
    return tensorTypeOf(first.tensor).clone({ShapedType::kDynamic, heads, int64_t{sizes}...});
  };
  const auto view = [&](Value value, Type type) -> Value {
    return value.getType() == type ? value : ReshapeOp::create(builder, type, value);
  };
  const Type type = typeWith(2 * input.pairs);
  Value part = view(first.tensor, typeWith(countPerHead(first.tensor, heads)));
  if (part.getType() != type)
    part = SliceOp::create(builder, type, part, 2, first.index);
  if (input.isInterleaved == output.isInterleaved)
    return part;
  part = TransposeOp::create(builder, typeWith(2, input.pairs),
                             view(part, typeWith(input.pairs, 2)), ArrayRef<int64_t>{0, 1, 3, 2});
  return view(part, type);
}

/// Each feature of `op` is a sum of two features times entries of tables.
template <typename Op> static LogicalResult raiseRotations(Op op, PatternRewriter &rewriter) {
  if (!hasTokenDim(op.getType()) || shapeOf(op).size() < 3)
    return failure();
  const int64_t heads = shapeOf(op)[1], width = countPerHead(op, heads);
  if (width % 2 != 0 || width > kMostRotatedFeatures)
    return failure();
  SmallVector<RotarySum> sums;
  for (int64_t index = 0; index < width; ++index) {
    std::optional<RotarySum> sum = matchRotarySum({op, index}, heads);
    if (!sum)
      return failure();
    sums.push_back(*sum);
  }

  const Pairing halves = {width / 2, false}, neighbours = {width / 2, true};
  for (const RotaryTerm &term : sums.front()) {
    const std::optional<Spot> first = findWholeHead(term.feature, heads, width);
    if (!first || !hasTokenDim(first->tensor.getType()) ||
        first->index + width > countPerHead(first->tensor, heads))
      continue;
    for (auto [input, output] :
         {std::pair{halves, halves}, {neighbours, neighbours}, {neighbours, halves}}) {
      std::optional<RotaryTables> tables =
          matchRotations(sums, *first, input, output, heads, rewriter);
      if (!tables)
        continue;
      ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
      Value result =
          RopeOp::create(builder, op.getType().clone({ShapedType::kDynamic, heads, width}),
                         gatherPairs(builder, *first, input, output, heads), tables->cosines,
                         tables->sines, tables->isInverse, output.isInterleaved);
      if (result.getType() != op.getType())
        result = ReshapeOp::create(builder, op.getType(), result);
      rewriter.replaceOp(op, result);
      return success();
    }
  }
  return failure();
}

/// The slices of a tensor's heads, joined again after a `rope` of one of them.
static LogicalResult raisePartialRope(ConcatOp concat, PatternRewriter &rewriter) {
  if (concat.getDim() != 2 || shapeOf(concat).back() % 2 != 0)
    return failure();
  RopeOp rope;
  Value whole;
  int64_t start = 0, end = 0;
  for (Value part : concat.getInputs()) {
    if (auto rotated = part.getDefiningOp<RopeOp>(); rotated && !rope) {
      rope = rotated;
      start = end + rope.getStart();
      part = rope.getInput();
    }
    auto slice = part.getDefiningOp<SliceOp>();
    if (!slice || slice.getStart() != end || shapeOf(slice.getInput()) != shapeOf(concat) ||
        (whole && slice.getInput() != whole))
      return failure();
    whole = slice.getInput();
    end += shapeOf(part)[2];
  }
  if (!rope)
    return failure();
  rewriter.replaceOpWithNewOp<RopeOp>(concat, concat.getType(), whole, rope.getCos(), rope.getSin(),
                                      rope.getInverse(), rope.getInterleaved(), start);
  return success();
}

void graft::addRopePatterns(RewritePatternSet &patterns) {
  patterns.add(raiseRotations<AddOp>);
  patterns.add(raiseRotations<SubOp>);
  patterns.add(raiseRotations<ConcatOp>);
  patterns.add(raisePartialRope);
}
