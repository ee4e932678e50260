// Imports the ops that move a tensor's elements, and arithmetic on whole tensors.

#include "Arithmetic.h"
#include "Importer.h"
#include "Reductions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace graft::importing {

namespace {

/// Dims of a reshape's source and result that hold the same elements. None has size 1.
struct Regrouping {
  Labels from, to;

  bool isOneToOne() const { return from.size() == 1 && to.size() == 1; }
};

} // namespace

static SmallVector<Regrouping, 4> findRegroupings(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  auto longDims = [](ArrayRef<int64_t> shape) {
    return llvm::filter_to_vector<4>(llvm::reverse(labelsBelow(shape.size())),
                                     [&](Label dim) { return shape[dim] != 1; });
  };
  Labels sources = longDims(from), results = longDims(to);
  SmallVector<Regrouping, 4> groups;
  while (!sources.empty() || !results.empty()) {
    Regrouping &group = groups.emplace_back();
    int64_t before = 1, after = 1;
    do {
      const bool takesSource = group.from.empty() || (!group.to.empty() && before < after);
      Labels &left = takesSource ? sources : results;
      if (left.empty())
        refuseMixing();
      const Label dim = (takesSource ? group.from : group.to).emplace_back(left.pop_back_val());
      const int64_t size = (takesSource ? from : to)[dim];
      int64_t &elements = takesSource ? before : after;
      if (elements != 1 && (ShapedType::isDynamic(size) || ShapedType::isDynamic(elements)))
        refuseMixing();
      elements *= size;
    } while (before != after);
  }
  return groups;
}

Value getReshaped(Operation *op) {
  Value source;
  for (; isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp,
                         tensor::CastOp>(op);
       op = source.getDefiningOp())
    source = op->getOperand(0);
  return source;
}

static std::optional<Element> importReshape(Importer &importer, Value source, Value result,
                                            Roles roles) {
  if (!isa<RankedTensorType>(source.getType()))
    refuse("takes a tensor without a rank");
  const auto groups = findRegroupings(shapeOf(source), shapeOf(result));
  Roles ofSource;
  Labels dims(shapeOf(source).size(), kNone);
  for (const Regrouping &group : groups) {
    if (!group.isOneToOne() && llvm::any_of(group.to, [&](Label it) { return roles.has(it); }))
      return std::nullopt;
    dims[group.from.front()] = group.to.front();
    if (roles.has(group.to.front()))
      (group.to.front() == roles.query ? ofSource.query : ofSource.key) = group.from.front();
  }
  const Element element = importer.get(source, ofSource);
  auto varies = [&](const Regrouping &group) {
    return llvm::any_of(group.from, [&](Label dim) { return element.variesAlong(dim); });
  };
  if (llvm::all_of(groups, [&](const Regrouping &it) { return it.isOneToOne() || !varies(it); }))
    return element.relabel(dims);

  ofSource = element.getRoles();
  const Roles ofResult = element.relabel(dims).getRoles();
  Labels before, after;
  for (const Regrouping &group : llvm::make_filter_range(groups, varies)) {
    if (!group.isOneToOne() && llvm::any_of(group.from, [&](Label it) { return ofSource.has(it); }))
      refuse("joins the sequence's dim with another, or splits it");
    llvm::append_range(before, group.from);
    llvm::append_range(after, group.to);
  }
  before = chooseOrder({}, before, ofSource);
  after = chooseOrder({}, after, ofResult);
  Graph &graph = importer.graph;
  const Space space = {Shape(shapeOf(result)), ofResult};
  Value value = graph.expand(element, before, {Shape(shapeOf(source)), ofSource});
  const auto shape = llvm::map_to_vector(after, [&](Label dim) { return space.sizeOf(dim); });
  return computedIn(graph.reshape(value, shape), after, ofResult);
}

static int64_t requireNumber(Importer &importer, OpFoldResult number) {
  auto value = dyn_cast<Value>(number);
  const std::optional<double> known =
      value ? importer.get(value).getNumber() : numberOf(cast<Attribute>(number));
  if (!known || std::abs(*known) > 1e15)
    refuse("has an offset, a size or a stride that is no constant");
  return static_cast<int64_t>(*known);
}

/// Whether a slice of this size has all the tokens of a dim of size `whole`.
static bool spansSequence(Importer &importer, OpFoldResult size, int64_t whole) {
  const auto value = dyn_cast<Value>(size);
  const Element element = value ? importer.get(value) : Element::of(cast<Attribute>(size));
  if (ShapedType::isStatic(whole))
    return element.getNumber() == whole;
  const auto *lengths = element.as<Known>();
  if (!lengths || element.labels != Labels{kLength})
    return false;
  const auto sizes = llvm::map_to_vector<3>(
      lengths->values, [](Attribute it) { return static_cast<int64_t>(numberOf(it)); });
  if (ArrayRef(sizes).drop_back() != ArrayRef<int64_t>(kSampledLengths).drop_back() ||
      sizes.back() > kSampledLengths.back())
    return false;
  // As in `x[:, :limit]`.
  if (sizes.back() < kSampledLengths.back())
    importer.graph.limitPositions(sizes.back());
  return true;
}

static std::optional<Element> importSlice(Importer &importer, tensor::ExtractSliceOp slice,
                                          Roles roles) {
  const llvm::SmallBitVector dropped = slice.getDroppedDims();
  Value source = slice.getSource();
  SmallVector<Progression, 4> indices;
  Labels dims;
  Roles ofSource;
  Label next = 0;
  for (auto [offset, stride] : llvm::zip_equal(slice.getMixedOffsets(), slice.getMixedStrides())) {
    const auto dim = static_cast<Label>(dims.size());
    dims.push_back(dropped[dim] ? kNone : next++);
    indices.push_back({requireNumber(importer, offset), requireNumber(importer, stride)});
    if (!roles.has(dims.back()))
      continue;
    if (indices.back().start != 0 || indices.back().step != 1)
      return std::nullopt;
    (dims.back() == roles.query ? ofSource.query : ofSource.key) = dim;
  }

  Element element = importer.get(source, ofSource);
  const Space space = {Shape(shapeOf(slice)), {}};
  for (Label dim : labelsBelow(dims.size())) {
    if (!element.variesAlong(dim))
      continue;
    if (element.getRoles().has(dim)) {
      const bool isOfTable = ofSource.has(dim) && !importer.dependsOnTokens(source);
      if (!isOfTable &&
          (indices[dim].start != 0 || indices[dim].step != 1 ||
           !spansSequence(importer, slice.getMixedSizes()[dim], shapeOf(source)[dim])))
        refuseMixing();
      continue;
    }
    element = importer.graph.take(element, dim, indices[dim], space.sizeOf(dims[dim]));
  }
  return element.relabel(dims);
}

/// The roles of an op whose tensors all have the same dims.
static Roles findSharedRoles(Importer &importer, Operation *op, Roles roles) {
  for (Value operand : op->getOperands()) {
    if (!importer.dependsOnTokens(operand))
      continue;
    const Roles own = importer.get(operand).getRoles();
    if (roles.isEmpty() || own.key != kNone)
      roles = own;
  }
  return roles;
}

static Element importConcat(Importer &importer, tensor::ConcatOp concat, const Space &space) {
  const auto dim = static_cast<Label>(concat.getDim());
  SmallVector<Element, 2> parts;
  Shape sizes;
  for (Value input : concat.getInputs()) {
    if (shapeOf(input)[dim] == 0)
      continue;
    if (space.roles.has(dim))
      refuseMixing();
    parts.push_back(importer.get(input, space.roles));
    sizes.push_back(Space{Shape(shapeOf(input)), {}}.sizeOf(dim));
  }
  return importer.graph.join(parts, sizes, dim, space);
}

/// `whole` with `part` in it from `offsets` on. They differ in the size of at most one dim.
static Element importInsertion(Importer &importer, Value part, const Element &whole,
                               ArrayRef<OpFoldResult> offsets, const Space &space) {
  Labels partial;
  for (auto [dim, offset] : llvm::enumerate(offsets))
    if (requireNumber(importer, offset) != 0 || shapeOf(part)[dim] != space.sizes[dim])
      partial.push_back(static_cast<Label>(dim));
  if (llvm::any_of(partial, [&](Label dim) { return space.roles.has(dim); }))
    refuseMixing();
  if (partial.size() > 1)
    refuse("fills a part of more than one dim");
  Element inner = importer.get(part, space.roles);
  if (partial.empty())
    return inner;

  const Label dim = partial.front();
  const int64_t start = requireNumber(importer, offsets[dim]);
  const int64_t end = start + Space{Shape(shapeOf(part)), {}}.sizeOf(dim);
  if (start < 0 || end > space.sizeOf(dim))
    refuse("writes outside its tensor");
  SmallVector<Element, 3> parts;
  Shape sizes;
  for (auto [from, to] :
       {std::pair<int64_t, int64_t>(0, start), {start, end}, {end, space.sizeOf(dim)}}) {
    if (from == to)
      continue;
    parts.push_back(from == start ? inner : importer.graph.take(whole, dim, {from}, to - from));
    sizes.push_back(to - from);
  }
  return importer.graph.join(parts, sizes, dim, space);
}

static Element importInsertSlice(Importer &importer, tensor::InsertSliceOp insert,
                                 const Space &space) {
  if (!insert.hasUnitStride() || insert.getDroppedDims().any())
    refuse("has a stride, or inserts a tensor of a lower rank");
  for (auto [size, whole] : llvm::zip_equal(insert.getMixedSizes(), space.sizes))
    if (ShapedType::isDynamic(whole) && !spansSequence(importer, size, whole))
      refuseMixing();
  return importInsertion(importer, insert.getSource(), importer.get(insert.getDest(), space.roles),
                         insert.getMixedOffsets(), space);
}

static Element importPad(Importer &importer, tensor::PadOp pad, const Space &space) {
  Value filler = pad.getConstantPaddingValue();
  if (!filler)
    refuse("pads with something other than one value");
  for (auto [high, whole] : llvm::zip_equal(pad.getMixedHighPad(), space.sizes))
    if (ShapedType::isDynamic(whole) && requireNumber(importer, high) != 0)
      refuseMixing();
  return importInsertion(importer, pad.getSource(), importer.get(filler), pad.getMixedLowPad(),
                         space);
}

std::optional<Element> importTensorOp(Importer &importer, Operation *op, Roles roles) {
  if (isa<func::CallOp>(op))
    refuse("must be inlined first, as --inline does");
  Value result = op->getResult(0);
  if (Value reshaped = getReshaped(op))
    return importReshape(importer, reshaped, result, roles);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return importSlice(importer, slice, roles);
  if (isa<tensor::EmptyOp>(op))
    return Element::of(importer.graph.builder.getZeroAttr(elementTypeOf(result)));
  if (isa<tensor::SplatOp>(op) || (isa<tensor::FromElementsOp>(op) && op->getNumOperands() == 1))
    return importer.get(op->getOperand(0));
  if (!isa<tensor::ConcatOp, tensor::InsertSliceOp, tensor::PadOp, linalg::SoftmaxOp>(op) &&
      !op->hasTrait<OpTrait::Elementwise>())
    refuse("has no counterpart among Graft's ops");

  const Space space = {Shape(shapeOf(result)), findSharedRoles(importer, op, roles)};
  auto get = [&](Value value) {
    return importer.get(value, isa<RankedTensorType>(value.getType()) ? space.roles : Roles());
  };
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return importConcat(importer, concat, space);
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    return importInsertSlice(importer, insert, space);
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return importPad(importer, pad, space);
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return softmaxElement(importer.graph, get(softmax.getInput()),
                          static_cast<Label>(softmax.getDimension()), space);
  return applyArithmetic(importer.graph, op, llvm::map_to_vector<3>(op->getOperands(), get),
                         space.roles);
}

} // namespace graft::importing
