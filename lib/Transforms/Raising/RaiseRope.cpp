// Recognises the ways to write a rotary embedding, and the tables that it uses.

#include "Raise.h"

using namespace mlir;
using namespace graft;

namespace {

/// `scale * function(position * frequency)`, for `half` frequencies.
struct Table {
  Value positions;
  Attribute frequencies;
  int64_t half = 0;
  float scale = 1;
  Operation *angles = nullptr;
};

} // namespace

/// Looks through ops that leave the elements and their order alone.
static Value skipViews(Value value) {
  while (true) {
    if (auto reshape = value.getDefiningOp<ReshapeOp>()) {
      value = reshape.getInput();
      continue;
    }
    auto transpose = value.getDefiningOp<TransposeOp>();
    if (!transpose)
      return value;
    auto isLong = [&](int64_t dim) { return shapeOf(transpose.getInput())[dim] != 1; };
    if (!llvm::is_sorted(llvm::filter_to_vector(transpose.getPermutation(), isLong)))
      return value;
    value = transpose.getInput();
  }
}

/// Whether a token's elements all lie along the last dim.
static bool isVectorPerToken(Value value) {
  return hasTokenDim(value.getType()) &&
         countStaticElements(shapeOf(value)) == shapeOf(value).back();
}

/// The `half` in `concat(half, half)`.
static Value matchDuplicate(Value value) {
  auto concat = value.getDefiningOp<ConcatOp>();
  if (!concat || concat.getInputs().size() != 2 || !llvm::all_equal(concat.getInputs()) ||
      !isVectorPerToken(value))
    return nullptr;
  return skipViews(concat.getInputs().front());
}

/// The values of a constant, or the name of a frozen parameter, as a vector of `count`. Or null.
static Attribute matchFrequencies(Value value, int64_t count) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return constant.getValue().getNumElements() == count
               ? constant.getValue().reshape(constant.getType().clone({count}))
               : nullptr;
  auto read = value.getDefiningOp<ReadOp>();
  if (!read || shapeOf(value) != ArrayRef(count) || !elementTypeOf(value).isF32())
    return nullptr;
  auto parameter = SymbolTable::lookupNearestSymbolFrom<ParameterOp>(read, read.getSlotAttr());
  return parameter && !parameter.getTrainable() ? read.getSlotAttr() : nullptr;
}

/// `value` has `half` angles for each token, either once or twice over.
static std::optional<Table> matchTable(Value value, Function function, int64_t half) {
  if (!isVectorPerToken(value) || shapeOf(value).size() != 3)
    return std::nullopt;
  bool isDoubled = shapeOf(value).back() == 2 * half;
  if (!isDoubled && shapeOf(value).back() != half)
    return std::nullopt;

  // The halves are joined either before the function and the scale, or after them.
  Table table;
  value = skipViews(value);
  if (Value joinedLast = isDoubled ? matchDuplicate(value) : nullptr) {
    value = joinedLast;
    isDoubled = false;
  }
  if (std::optional<WithScalar> scaled = matchWithScalar<MulOp>(value)) {
    table.scale = scaled->scalar;
    value = skipViews(scaled->tensor);
  }
  value = matchUnary(value, function);
  if (value)
    value = isDoubled ? matchDuplicate(skipViews(value)) : skipViews(value);
  auto angles = value ? value.getDefiningOp<MulOp>() : nullptr;
  if (!angles)
    return std::nullopt;

  table.angles = angles;
  table.half = half;
  bool isMatch = matchEitherOrder(angles, [&](Value position, Value frequency) {
    auto cast = skipViews(position).getDefiningOp<CastOp>();
    table.frequencies = matchFrequencies(skipViews(frequency), half);
    if (!cast || !table.frequencies)
      return false;
    table.positions = skipViews(cast.getInput());
    return elementTypeOf(table.positions).isInteger() && hasTokenDim(table.positions.getType()) &&
           shapeOf(table.positions).size() == 1;
  });
  return isMatch ? std::optional(table) : std::nullopt;
}

/// The `x` of which `value` is one half of each head.
static Value matchHalf(Value value, bool isSecond) {
  auto slice = value ? value.getDefiningOp<SliceOp>() : nullptr;
  if (!slice || slice.getDim() != 2 || shapeOf(value).size() != 3)
    return nullptr;
  int64_t half = shapeOf(value).back();
  if (shapeOf(slice.getInput()).back() != 2 * half || slice.getStart() != (isSecond ? half : 0))
    return nullptr;
  return slice.getInput();
}

/// The `x` in `concat(-x₂, x₁)`.
static Value matchRotatedHalves(Value value) {
  auto concat = value.getDefiningOp<ConcatOp>();
  if (!concat || concat.getInputs().size() != 2 || concat.getDim() != 2)
    return nullptr;
  Value input = matchHalf(concat.getInputs()[1], /*isSecond=*/false);
  Value negated = matchUnary(concat.getInputs()[0], Function::Neg);
  return input == matchHalf(negated, /*isSecond=*/true) ? input : nullptr;
}

/// One op serves every layer, right after the angles that it replaces.
static RotaryTableOp getOrCreateTable(const Table &table, PatternRewriter &rewriter) {
  for (Operation *user : table.positions.getUsers()) {
    auto existing = dyn_cast<RotaryTableOp>(user);
    if (existing && matchFrequencies(existing.getFrequencies(), table.half) == table.frequencies &&
        existing.getScale() == table.scale && existing->getBlock() == table.angles->getBlock() &&
        existing->isBeforeInBlock(table.angles))
      return existing;
  }
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(table.angles);
  Location loc = table.angles->getLoc();
  Value frequencies;
  if (auto name = dyn_cast<FlatSymbolRefAttr>(table.frequencies))
    frequencies = ReadOp::create(rewriter, loc,
                                 RankedTensorType::get({table.half}, rewriter.getF32Type()), name);
  else
    frequencies = ConstantOp::create(rewriter, loc, cast<DenseElementsAttr>(table.frequencies));
  Type type = RankedTensorType::get({ShapedType::kDynamic, table.half}, rewriter.getF32Type());
  return RotaryTableOp::create(rewriter, loc, type, type, table.positions, frequencies,
                               table.scale);
}

/// The table in `factor * table`, if `factor` is not null.
static std::optional<Table> matchTerm(Value value, Value factor, Function function, int64_t half) {
  auto product = value.getDefiningOp<MulOp>();
  if (!product || !factor)
    return std::nullopt;
  return matchEitherOrder(product, [&](Value lhs, Value rhs) {
    bool isMatch = lhs == factor && shapeOf(rhs).take_back() == shapeOf(factor).take_back();
    return isMatch ? matchTable(rhs, function, half) : std::nullopt;
  });
}

/// The operand of a product for which `match` gives something.
template <typename Match> static Value findFactor(Value value, Match match) {
  auto product = value.getDefiningOp<MulOp>();
  if (!product)
    return nullptr;
  return matchEitherOrder(product, [&](Value lhs, Value) { return match(lhs) ? lhs : Value(); });
}

static bool replaceWithRope(Operation *op, Value input, ArrayRef<std::optional<Table>> tables,
                            PatternRewriter &rewriter) {
  auto isLikeFirst = [&](const std::optional<Table> &table) {
    return table && table->positions == tables[0]->positions &&
           table->frequencies == tables[0]->frequencies && table->scale == tables[0]->scale;
  };
  if (!hasTokenDim(input.getType()) || !llvm::all_of(tables, isLikeFirst))
    return false;
  RotaryTableOp table = getOrCreateTable(*tables[0], rewriter);
  rewriter.replaceOpWithNewOp<RopeOp>(op, op->getResult(0).getType(), input, table.getCos(),
                                      table.getSin());
  return true;
}

/// `x * cos + concat(-x₂, x₁) * sin`.
static LogicalResult raiseSumOfRotations(AddOp sum, PatternRewriter &rewriter) {
  return success(matchEitherOrder(sum, [&](Value straight, Value rotated) {
    Value halves = findFactor(rotated, matchRotatedHalves);
    if (!halves)
      return false;
    Value input = matchRotatedHalves(halves);
    int64_t half = shapeOf(input).back() / 2;
    return replaceWithRope(sum, input,
                           {matchTerm(straight, input, Function::Cos, half),
                            matchTerm(rotated, halves, Function::Sin, half)},
                           rewriter);
  }));
}

/// `concat(x₁ * cos - x₂ * sin, x₂ * cos + x₁ * sin)`.
static LogicalResult raiseJoinedHalves(ConcatOp concat, PatternRewriter &rewriter) {
  if (concat.getInputs().size() != 2 || concat.getDim() != 2)
    return failure();
  auto front = concat.getInputs()[0].getDefiningOp<SubOp>();
  auto back = concat.getInputs()[1].getDefiningOp<AddOp>();
  if (!front || !back)
    return failure();
  Value first = findFactor(front.getLhs(), [](Value x) { return matchHalf(x, false); });
  if (!first)
    return failure();
  Value input = matchHalf(first, /*isSecond=*/false);
  auto matchHalfTimes = [&](Value term, bool isSecond, Function function) {
    Value factor = findFactor(term, [&](Value x) { return matchHalf(x, isSecond) == input; });
    return matchTerm(term, factor, function, shapeOf(first).back());
  };
  return success(matchEitherOrder(back, [&](Value cosTerm, Value sinTerm) {
    return replaceWithRope(concat, input,
                           {matchHalfTimes(front.getLhs(), /*isSecond=*/false, Function::Cos),
                            matchHalfTimes(front.getRhs(), /*isSecond=*/true, Function::Sin),
                            matchHalfTimes(cosTerm, /*isSecond=*/true, Function::Cos),
                            matchHalfTimes(sinTerm, /*isSecond=*/false, Function::Sin)},
                           rewriter);
  }));
}

/// `concat(rope(start of x), rest of x)`.
static LogicalResult raisePartialRope(ConcatOp concat, PatternRewriter &rewriter) {
  if (concat.getInputs().size() != 2 || concat.getDim() != 2 || shapeOf(concat).back() % 2 != 0)
    return failure();
  auto rope = concat.getInputs()[0].getDefiningOp<RopeOp>();
  auto start = rope ? rope.getInput().getDefiningOp<SliceOp>() : nullptr;
  auto rest = concat.getInputs()[1].getDefiningOp<SliceOp>();
  if (!start || !rest || start.getInput() != rest.getInput() ||
      shapeOf(start.getInput()) != shapeOf(concat) || start.getStart() != 0 ||
      rest.getStart() != shapeOf(start).back())
    return failure();
  rewriter.replaceOpWithNewOp<RopeOp>(concat, concat.getType(), start.getInput(), rope.getCos(),
                                      rope.getSin(), rope.getInverse());
  return success();
}

void graft::addRopePatterns(RewritePatternSet &patterns) {
  patterns.add(raiseSumOfRotations);
  patterns.add(raiseJoinedHalves);
  patterns.add(raisePartialRope);
}
