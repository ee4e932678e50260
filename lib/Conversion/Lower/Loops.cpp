#include "Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

using namespace mlir;

namespace graft::lowering {

std::string dimsOf(Type type) {
  std::string dims(cast<RankedTensorType>(type).getRank(), 'a');
  std::iota(dims.begin(), dims.end(), 'a');
  return dims;
}

Input broadcastTo(Value tensor, RankedTensorType to) {
  ArrayRef<int64_t> shape = shapeOf(tensor);
  std::string dims = dimsOf(to).substr(to.getRank() - shape.size());
  for (auto [dim, extent, full] : llvm::zip(dims, shape, to.getShape().take_back(shape.size())))
    if (extent != full)
      dim = '0';
  return {tensor, dims};
}

Scalar lengthOf(ImplicitLocOpBuilder &builder, Value tensor) {
  return {builder, tensor::DimOp::create(builder, tensor, int64_t{0})};
}

Scalar Point::index(char loop) const {
  return {builder, linalg::IndexOp::create(builder, loops.find(loop))};
}

Scalar Point::load(Value tensor, ArrayRef<Scalar> indices) const {
  SmallVector<Value> values;
  for (const Scalar &index : indices)
    values.push_back(index.materialize(builder, builder.getIndexType()));
  return Scalar::widen(builder, tensor::ExtractOp::create(builder, tensor, values));
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

static AffineMap getIndexingMap(StringRef dims, StringRef loops, MLIRContext *context) {
  SmallVector<AffineExpr> indices;
  for (char dim : dims)
    indices.push_back(dim == '0' ? getAffineConstantExpr(0, context)
                                 : getAffineDimExpr(loops.find(dim), context));
  return AffineMap::get(loops.size(), /*symbolCount=*/0, indices, context);
}

static Scalar plus(const Scalar &lhs, const Scalar &rhs) { return lhs + rhs; }
static Scalar larger(const Scalar &lhs, const Scalar &rhs) { return max(lhs, rhs); }
static Scalar firstElement(const Point &at) { return at[0]; }

Value Loops::generic(Value initial, StringRef dims, Inputs inputs, Formula formula,
                     Combine combine) {
  auto present = llvm::make_filter_range(inputs, [](const Input &input) { return !!input.tensor; });
  std::string loops = dims.str();
  for (const Input &input : present)
    for (char dim : input.dims)
      if (dim != '0' && !llvm::is_contained(loops, dim))
        loops += dim;
  SmallVector<utils::IteratorType> iterators(dims.size(), utils::IteratorType::parallel);
  iterators.resize(loops.size(), utils::IteratorType::reduction);

  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const Input &input : present) {
    tensors.push_back(input.tensor);
    maps.push_back(getIndexingMap(input.dims, loops, builder.getContext()));
  }
  maps.push_back(getIndexingMap(dims, loops, builder.getContext()));

  auto buildBody = [&](OpBuilder &nested, Location location, ValueRange arguments) {
    ImplicitLocOpBuilder body(location, nested);
    SmallVector<Scalar, 8> elements;
    auto argument = arguments.begin();
    for (const Input &input : inputs)
      elements.push_back(input.tensor ? Scalar::widen(body, *argument++) : input.ifAbsent);
    Scalar result = formula(Point(body, loops, elements));
    if (combine)
      result = combine(Scalar(body, arguments.back()), result);
    linalg::YieldOp::create(body, result.narrow(elementTypeOf(initial)));
  };
  return linalg::GenericOp::create(builder, TypeRange(initial.getType()), tensors, initial, maps,
                                   iterators, buildBody)
      .getResult(0);
}

RankedTensorType Loops::inferType(StringRef dims, Inputs inputs) {
  Shape shape(dims.size());
  for (const Input &input : inputs)
    if (input.tensor)
      for (auto [dim, extent] : llvm::zip_equal(input.dims, shapeOf(input.tensor)))
        if (dims.contains(dim))
          shape[dims.find(dim)] = extent;
  return RankedTensorType::get(shape, builder.getF32Type());
}

Value Loops::map(StringRef dims, Inputs inputs, Formula formula) {
  return map(inferType(dims, inputs), dims, inputs, formula);
}

Value Loops::map(RankedTensorType type, StringRef dims, Inputs inputs, Formula formula) {
  return generic(empty(type), dims, inputs, formula, /*combine=*/nullptr);
}

Value Loops::elementwise(RankedTensorType type, ValueRange operands, Formula formula) {
  auto inputs =
      llvm::map_to_vector<4>(operands, [&](Value operand) { return broadcastTo(operand, type); });
  return map(type, dimsOf(type), inputs, formula);
}

Value Loops::sum(StringRef dims, const Input &input) { return sum(dims, input, firstElement); }

Value Loops::sum(StringRef dims, Inputs inputs, Formula formula) {
  return sum(inferType(dims, inputs), dims, inputs, formula);
}

Value Loops::sum(RankedTensorType type, StringRef dims, Inputs inputs, Formula formula) {
  return generic(fill(type, 0), dims, inputs, formula, plus);
}

Value Loops::largest(StringRef dims, const Input &input) {
  return generic(fill(inferType(dims, input), -kInfinity), dims, input, firstElement, larger);
}

Value Loops::product(StringRef dims, const Input &lhs, const Input &rhs, Value initial) {
  if (!initial)
    initial = fill(inferType(dims, {lhs, rhs}), 0);
  return generic(initial, dims, {lhs, rhs}, [](const Point &at) { return at[0] * at[1]; }, plus);
}

//===----------------------------------------------------------------------===//
// Whole tensors
//===----------------------------------------------------------------------===//

Scalar Loops::countTokens() {
  if (!tokenCount)
    tokenCount = buildCount().materialize(builder, builder.getIndexType());
  return {builder, tokenCount};
}

SmallVector<OpFoldResult> Loops::extentsOf(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(shape, [&](int64_t extent) -> OpFoldResult {
    if (ShapedType::isDynamic(extent))
      return countTokens().materialize(builder, builder.getIndexType());
    return builder.getIndexAttr(extent);
  });
}

Value Loops::empty(RankedTensorType type) {
  return tensor::EmptyOp::create(builder, extentsOf(type.getShape()), type.getElementType());
}

Value Loops::constant(DenseElementsAttr elements) {
  Value &constant = constants[elements];
  if (!constant)
    constant = arith::ConstantOp::create(builder, elements);
  return constant;
}

Value Loops::constant(ArrayRef<float> vector) {
  auto type = RankedTensorType::get({std::ssize(vector)}, builder.getF32Type());
  return constant(DenseElementsAttr::get(type, vector));
}

Value Loops::fill(RankedTensorType type, double element) {
  Value scalar = Scalar(element).materialize(builder, type.getElementType());
  return linalg::FillOp::create(builder, scalar, empty(type)).getResult(0);
}

Value Loops::convert(Value tensor, Type element) {
  if (elementTypeOf(tensor) == element)
    return tensor;
  return elementwise(tensorTypeOf(tensor).clone(element), tensor,
                     [](const Point &at) { return at[0].toFloat(); });
}

Value Loops::regroup(Value tensor, ArrayRef<int64_t> shape) {
  if (shapeOf(tensor) == shape)
    return tensor;
  const auto [fewer, more] = std::minmax({shapeOf(tensor).size(), shape.size()});
  SmallVector<ReassociationIndices> groups(fewer);
  if (fewer != 0)
    for (size_t dim = 0; dim < more; ++dim)
      groups[std::min(dim, fewer - 1)].push_back(static_cast<int64_t>(dim));
  Type type = tensorTypeOf(tensor).clone(shape);
  if (shape.size() == fewer)
    return tensor::CollapseShapeOp::create(builder, type, tensor, groups);
  return tensor::ExpandShapeOp::create(builder, type, tensor, groups, extentsOf(shape));
}

Value Loops::reshape(Value tensor, ArrayRef<int64_t> shape) {
  if (shapeOf(tensor) == shape)
    return tensor;
  Shape flat = {countStaticElements(shape)};
  if (hasTokenDim(tensor.getType()))
    flat.insert(flat.begin(), ShapedType::kDynamic);
  return regroup(regroup(tensor, flat), shape);
}

Value Loops::castShape(Value tensor, ArrayRef<int64_t> shape) {
  if (shapeOf(tensor) == shape)
    return tensor;
  return tensor::CastOp::create(builder, tensorTypeOf(tensor).clone(shape), tensor);
}

static SmallVector<OpFoldResult> getOffsets(ImplicitLocOpBuilder &builder, size_t rank, int64_t dim,
                                            const Scalar &start) {
  SmallVector<OpFoldResult> offsets(rank, builder.getIndexAttr(0));
  offsets[dim] = start.getIndex(builder);
  return offsets;
}

Value Loops::extract(Value tensor, ArrayRef<int64_t> shape, int64_t dim, const Scalar &start) {
  const SmallVector<OpFoldResult> offsets = getOffsets(builder, shape.size(), dim, start);
  const SmallVector<OpFoldResult> strides(shape.size(), builder.getIndexAttr(1));
  return tensor::ExtractSliceOp::create(builder, tensor, offsets, extentsOf(shape), strides);
}

Value Loops::slice(Value tensor, int64_t dim, int64_t start, int64_t length) {
  Shape shape(shapeOf(tensor));
  shape[dim] = length;
  return extract(tensor, shape, dim, start);
}

Value Loops::crop(Value tensor, ArrayRef<int64_t> shape, const Scalar &firstRow) {
  if (ShapedType::isStaticShape(shape) && shapeOf(tensor) == shape)
    return tensor;
  return extract(tensor, shape, 0, firstRow);
}

Value Loops::insert(Value part, Value whole, int64_t dim, const Scalar &start) {
  part = convert(part, elementTypeOf(whole));
  ArrayRef<int64_t> shape = shapeOf(part);
  const SmallVector<OpFoldResult> offsets = getOffsets(builder, shape.size(), dim, start);
  const SmallVector<OpFoldResult> strides(shape.size(), builder.getIndexAttr(1));
  return tensor::InsertSliceOp::create(builder, part, whole, offsets, extentsOf(shape), strides);
}

} // namespace graft::lowering
