#include "RotaryTables.h"
#include "Raise.h"

using namespace mlir;
using namespace graft;

/// The vector of integers that `spot` was converted from.
static Value matchPositions(const Spot &spot) {
  const Spot converted = findOrigin(spot);
  auto cast = converted.getOp<CastOp>();
  if (!cast || converted.isNegated)
    return nullptr;
  Value positions = skipReshapes(cast.getInput());
  const bool isMatch = elementTypeOf(positions).isInteger() && hasTokenDim(positions.getType()) &&
                       shapeOf(positions).size() == 1;
  return isMatch ? positions : nullptr;
}

static bool matchFrequency(const Spot &spot, TableEntry &entry) {
  if (std::optional<float> constant = findConstantAt(spot)) {
    entry.frequency = *constant;
    return true;
  }
  const Spot origin = findOrigin(spot);
  auto read = origin.getOp<ReadOp>();
  if (!read || origin.isNegated)
    return false;
  entry.parameter = read.getSlotAttr();
  entry.index = origin.index;
  return true;
}

static bool matchAngle(const Spot &spot, TableEntry &entry) {
  const Spot angle = findOrigin(spot);
  auto product = angle.getOp<MulOp>();
  entry.source = product;
  return product && !angle.isNegated &&
         matchEitherOrder(product, [&](Value position, Value frequency) {
           entry.tokens = matchPositions(findOperandSpot(angle, position));
           return entry.tokens && matchFrequency(findOperandSpot(angle, frequency), entry);
         });
}

/// Moves `spot` to the other factor, if it is a product with a constant.
static bool takeScale(Spot &spot, float &scale) {
  auto product = spot.getOp<MulOp>();
  return product && matchEitherOrder(product, [&](Value scaled, Value factor) {
           std::optional<float> constant = findConstantAt(findOperandSpot(spot, factor));
           if (constant) {
             scale *= *constant;
             spot = findOperandSpot(spot, scaled);
           }
           return constant.has_value();
         });
}

std::optional<TableEntry> graft::matchTableEntry(Spot spot) {
  TableEntry entry;
  do {
    spot = findOrigin(spot);
    entry.scale *= spot.isNegated ? -1.0F : 1.0F;
  } while (takeScale(spot, entry.scale));
  if (!std::isfinite(entry.scale))
    return std::nullopt;

  if (auto lookup = spot.getOp<EmbeddingOp>()) {
    entry.source = lookup;
    entry.tokens = lookup;
    entry.index = spot.index;
    const bool isFixed = lookup.getTable().getDefiningOp<ConstantOp>() && !lookup.getModule();
    return isFixed && elementTypeOf(lookup).isF32() ? std::optional(entry) : std::nullopt;
  }
  for (Function function : {Function::Cos, Function::Sin}) {
    entry.function = function;
    Value angles = matchUnary(spot.tensor, function);
    if (angles && matchAngle({angles, spot.index}, entry))
      return entry;
  }
  return std::nullopt;
}

/// Whether the entries differ only in their constant frequencies, or else in indices that count up.
static bool isOneTable(ArrayRef<TableEntry> entries) {
  const TableEntry &first = entries.front();
  const bool hasIndices = first.parameter || !first.function;
  return llvm::all_of(llvm::enumerate(entries), [&](const auto &numbered) {
    const TableEntry &entry = numbered.value();
    return entry.scale == first.scale && entry.function == first.function &&
           entry.tokens == first.tokens && entry.parameter == first.parameter &&
           (!hasIndices || entry.index - first.index == static_cast<int64_t>(numbered.index()));
  });
}

/// A constant's values, the name of a frozen parameter, or null.
static Attribute collectFrequencies(ArrayRef<TableEntry> entries, RankedTensorType type) {
  const TableEntry &first = entries.front();
  if (!first.parameter) {
    auto values = llvm::map_to_vector(entries, [](const TableEntry &it) { return it.frequency; });
    return DenseElementsAttr::get(type, ArrayRef(values));
  }
  auto parameter = SymbolTable::lookupNearestSymbolFrom<ParameterOp>(first.source, first.parameter);
  const bool isMatch = parameter && !parameter.getTrainable() && parameter.getTensorType() == type;
  return isMatch ? first.parameter : nullptr;
}

static Attribute getFrequencies(RotaryTableOp table) {
  if (auto constant = table.getFrequencies().getDefiningOp<ConstantOp>())
    return constant.getValue();
  auto read = table.getFrequencies().getDefiningOp<ReadOp>();
  return read ? read.getSlotAttr() : nullptr;
}

/// One op serves every layer, right before the angles that it replaces.
static RotaryTableOp getOrCreateTable(ArrayRef<TableEntry> cosines, PatternRewriter &rewriter) {
  const TableEntry &first = cosines.front();
  auto vector = RankedTensorType::get({std::ssize(cosines)}, rewriter.getF32Type());
  Attribute frequencies = collectFrequencies(cosines, vector);
  if (!frequencies)
    return nullptr;
  for (Operation *user : first.tokens.getUsers()) {
    auto existing = dyn_cast<RotaryTableOp>(user);
    if (existing && getFrequencies(existing) == frequencies && existing.getScale() == first.scale &&
        existing->getBlock() == first.source->getBlock() && existing->isBeforeInBlock(first.source))
      return existing;
  }
  rewriter.setInsertionPoint(first.source);
  Location loc = first.source->getLoc();
  Value operand;
  if (first.parameter)
    operand = ReadOp::create(rewriter, loc, vector, first.parameter);
  else
    operand = ConstantOp::create(rewriter, loc, cast<DenseElementsAttr>(frequencies));
  Type type = vector.clone({ShapedType::kDynamic, std::ssize(cosines)});
  return RotaryTableOp::create(rewriter, loc, type, type, first.tokens, operand, first.scale);
}

/// As a table, one slice serves every layer.
static Value getOrCreateColumns(ArrayRef<TableEntry> entries, PatternRewriter &rewriter) {
  const TableEntry &first = entries.front();
  Type type = tensorTypeOf(first.tokens).clone({ShapedType::kDynamic, std::ssize(entries)});
  Operation *next = first.source->getNextNode();
  for (; auto slice = dyn_cast<SliceOp>(next); next = next->getNextNode())
    if (slice.getInput() == first.tokens && slice.getStart() == first.index &&
        slice.getType() == type)
      return slice;
  rewriter.setInsertionPoint(next);
  return rewriter.createOrFold<SliceOp>(first.source->getLoc(), type, first.tokens, 1, first.index);
}

std::optional<RotaryTables> graft::buildRotaryTables(ArrayRef<TableEntry> cosines,
                                                     ArrayRef<TableEntry> sines,
                                                     PatternRewriter &rewriter) {
  const TableEntry &cosine = cosines.front(), &sine = sines.front();
  if (!isOneTable(cosines) || !isOneTable(sines) || std::abs(sine.scale) != std::abs(cosine.scale))
    return std::nullopt;
  const bool isInverse = sine.scale != cosine.scale;
  OpBuilder::InsertionGuard guard(rewriter);
  if (!cosine.function && !sine.function && cosine.scale == 1)
    return RotaryTables{getOrCreateColumns(cosines, rewriter), getOrCreateColumns(sines, rewriter),
                        isInverse};

  if (cosine.function != Function::Cos || sine.function != Function::Sin ||
      !std::ranges::equal(cosines, sines, &TableEntry::hasAngleOf))
    return std::nullopt;
  RotaryTableOp table = getOrCreateTable(cosines, rewriter);
  if (!table)
    return std::nullopt;
  return RotaryTables{table.getCos(), table.getSin(), isInverse};
}
