#include "Importer.h"
#include "Arithmetic.h"
#include "Reductions.h"

#include "graft/Support/Layout.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace graft::importing {

/// Of the ops that do not depend on the tokens, so that the stack holds them.
static constexpr int kLongestChain = 256;

SmallVector<Value> listSources(Operation *op) {
  if (isa<tensor::DimOp>(op))
    return {};
  if (Value reshaped = getReshaped(op))
    return {reshaped};
  SetVector<Value> sources;
  auto nest = dyn_cast<linalg::LinalgOp>(op);
  for (OpOperand &operand : op->getOpOperands())
    if (!nest || !nest.isDpsInit(&operand) || nest.payloadUsesValueFromOperand(&operand))
      sources.insert(operand.get());
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    if (!isa<tensor::DimOp>(use->getOwner()))
      sources.insert(use->get());
  });
  return SmallVector<Value>(sources.getArrayRef());
}

Importer::Importer(Graph &graph, BlockArgument tokens) : graph(graph), dependents({tokens}) {
  const auto sequence = static_cast<Label>(shapeOf(tokens).size() - 1);
  imported[{tokens, kNone, kNone}] = Element::of(Counter{.id = 1}, {.query = sequence});
  graph.limitPositions(shapeOf(tokens).back());
  for (Operation &op : *tokens.getOwner())
    if (llvm::any_of(listSources(&op), [&](Value source) { return dependsOnTokens(source); }))
      dependents.insert_range(op.getResults());
}

Element Importer::run(Value result) {
  DenseSet<Value> needed = {result};
  SmallVector<Value> order;
  for (Operation &op : llvm::reverse(*result.getParentBlock())) {
    for (Value value : op.getResults()) {
      if (!needed.contains(value) || !dependsOnTokens(value))
        continue;
      order.push_back(value);
      needed.insert_range(listSources(&op));
    }
  }
  std::ranges::reverse(order);

  for (size_t next = 0; next < order.size();) {
    try {
      Element element = import(order[next], {});
      imported[{order[next++], kNone, kNone}] = std::move(element);
    } catch (const KeysAreQueries &) {
      if (!lastScores || !swapped.insert(lastScores).second)
        throw Refusal{"reduces attention's scores over both their queries and their keys",
                      order[next].getDefiningOp()};
      while (order[next].getDefiningOp() != lastScores)
        --next;
    }
  }
  return get(result);
}

Roles Importer::orient(Operation *op, Label first, Label second) {
  lastScores = op;
  return swapped.contains(op) ? Roles{second, first} : Roles{first, second};
}

Element Importer::get(Value value, Roles roles) {
  if (dependsOnTokens(value))
    roles = {};
  if (auto found = imported.find({value, roles.query, roles.key}); found != imported.end())
    return found->second;
  const llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > kLongestChain)
    refuse("follows more than " + Twine(kLongestChain) + " ops in a row on weights or constants");
  Element element = roles.isEmpty() ? import(value, {}) : importWithRoles(value, roles);
  return imported[{value, roles.query, roles.key}] = std::move(element);
}

Element Importer::importWithRoles(Value value, Roles roles) {
  for (Label dim : {roles.query, roles.key})
    if (dim != kNone)
      graph.limitPositions(shapeOf(value)[dim]);
  try {
    return import(value, roles);
  } catch (const Refusal &refusal) {
    // What is no formula of the positions may still be a table with an entry for each.
    if (!tensorTypeOf(value).hasStaticShape() || !refusal.op || isa<arith::ConstantOp>(refusal.op))
      throw;
    return atOp(graph, value.getDefiningOp(), [&] { return graph.assignRoles(get(value), roles); });
  }
}

static void requireSupportedType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!(tensor ? tensor.getElementType() : type).isIntOrIndexOrFloat())
    refuse("gives complex numbers, or something else that is neither real nor a ranked tensor");
  if (!tensor)
    return;
  double elements = 1;
  for (int64_t size : tensor.getShape())
    elements *= ShapedType::isDynamic(size) ? 1 : static_cast<double>(size);
  if (elements == 0 || elements > kMaxStaticElements || tensor.getRank() > kMaxRank)
    refuse("gives a tensor that is empty, or past the limit of " + Twine(kMaxRank) + " dims or " +
           Twine(kMaxStaticElements) + " elements");
}

Element Importer::import(Value value, Roles roles) {
  Operation *op = value.getDefiningOp();
  if (!op) {
    requireSupportedType(value.getType());
    return graph.assignRoles(computedAs(graph.parameters.read(cast<BlockArgument>(value))), roles);
  }
  return atOp(graph, op, [&] {
    requireSupportedType(value.getType());
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return graph.assignRoles(importConstant(constant.getValue(), roles), roles);
    if (!isa<RankedTensorType>(value.getType()))
      return importScalar(op, [&](Value operand) { return get(operand); }, {});
    if (isa<linalg::LinalgOp>(op))
      return importLoopNest(*this, cast<OpResult>(value), roles);
    std::optional<Element> element = importTensorOp(*this, op, roles);
    return element ? *element : graph.assignRoles(get(value), roles);
  });
}

static DenseElementsAttr readResource(DenseResourceElementsAttr resource) {
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  const int64_t width = type.getElementType().isIndex() ? 64 : type.getElementTypeBitWidth();
  if (std::ssize(bytes) != type.getNumElements() * ceilDiv(width, 8))
    refuse("is a constant whose resource has been elided, or has the wrong size");
  if (width != 1)
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  return DenseElementsAttr::get(
      type, ArrayRef<bool>(llvm::map_to_vector(bytes, [](char byte) { return byte != 0; })));
}

Element Importer::importConstant(Attribute value, Roles roles) {
  if (isa<IntegerAttr, FloatAttr>(value))
    return Element::of(value);
  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    // Beside weights that are arguments, the resources are buffers.
    if (isa<FloatType>(resource.getType().getElementType()) && roles.key == kNone &&
        !graph.parameters.hasArguments())
      return computedAs(graph.parameters.read(resource));
    dense = readResource(resource);
  }
  if (!dense)
    refuse("is a constant that is neither dense nor a resource");
  if (dense.isSplat())
    return Element::of(dense.getSplatValue<Attribute>());

  // More floats than any vector of frequencies has are not worth an attribute each.
  constexpr int64_t kMostKnownFloats = 4096;
  if (dense.getElementType().isF32() && dense.size() > kMostKnownFloats && roles.key == kNone)
    return computedAs(ConstantOp::create(graph.builder, dense));
  const auto values = dense.getValues<Attribute>();
  return Element::of(Known{Shape(dense.getType().getShape()), {values.begin(), values.end()}},
                     llvm::to_vector<4>(labelsBelow(dense.getType().getShape().size())));
}

static Index asIndex(const Element &element) {
  if (std::optional<double> number = element.getNumber(); number && std::abs(*number) < 1e15)
    return {.indices = {.start = static_cast<int64_t>(*number)}};
  if (const auto *known = element.as<Known>(); known && !element.variesAlong(kLength))
    if (std::optional<Progression> indices = findProgression(*known))
      return {element.labels.front(), *indices};
  const auto *counter = element.as<Counter>();
  const auto [query, key] = element.getRoles();
  if (counter && counter->id == 1 && counter->query == 0 && key == kNone)
    return {query, {.start = counter->offset}, /*isTokenId=*/true};
  if (counter && counter->id == 0 && (query == kNone) != (key == kNone))
    return {std::max(query, key), {counter->offset, counter->query + counter->key}};
  refuse("has an index that is neither a token's id, its position nor a range");
}

Element Importer::importScalar(Operation *op, Evaluate evaluate, const Space &space) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (!isa<IntegerAttr, FloatAttr>(constant.getValue()))
      refuse("is a tensor inside a loop");
    return Element::of(constant.getValue());
  }
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    const std::optional<int64_t> index = dim.getConstantIndex();
    if (!type || !index || *index < 0 || *index >= type.getRank())
      refuse("asks for a dim that is not known");
    if (!type.isDynamicDim(*index))
      return Element::of(graph.builder.getIndexAttr(type.getDimSize(*index)));
    Known lengths = {{std::ssize(kSampledLengths)}, {}};
    for (int64_t length : kSampledLengths)
      lengths.values.push_back(graph.builder.getIndexAttr(length));
    return Element::of(std::move(lengths), {kLength});
  }
  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    auto indices = llvm::map_to_vector<4>(extract.getIndices(),
                                          [&](Value index) { return asIndex(evaluate(index)); });
    return gather(extract.getTensor(), indices, space);
  }
  return applyArithmetic(graph, op, llvm::map_to_vector<3>(op->getOperands(), evaluate),
                         space.roles);
}

Element Importer::gather(Value tensor, ArrayRef<Index> indices, const Space &space) {
  if (tensor.getParentRegion()->getParentOp()->getParentOfType<linalg::LinalgOp>() ||
      isa<linalg::LinalgOp>(tensor.getParentRegion()->getParentOp()))
    refuse("reads a tensor that is made inside a loop");
  auto followsTokens = [&](const Index &index) {
    return space.roles.has(index.loop) && !index.isTokenId && index.indices.start == 0 &&
           index.indices.step == 1;
  };
  Roles roles;
  Labels loops;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    if (index.loop != kNone && llvm::is_contained(loops, index.loop))
      refuse("reads a diagonal");
    loops.push_back(index.loop);
    if (followsTokens(index))
      (index.loop == space.roles.query ? roles.query : roles.key) = static_cast<Label>(dim);
  }

  Element element = get(tensor, roles);
  std::optional<Index> lookup;
  for (auto [place, index] : llvm::enumerate(indices)) {
    const auto dim = static_cast<Label>(place);
    if (!element.variesAlong(dim) || (element.getRoles().has(dim) && followsTokens(index)))
      continue;
    int64_t count = shapeOf(tensor)[dim] - index.indices.start;
    if (!space.roles.has(index.loop))
      count = space.sizeOf(index.loop);
    else if (lookup || index.loop != space.roles.query || !element.getRoles().isEmpty())
      refuseMixing();
    else if (lookup = index; count < 2)
      refuse("reads outside its tensor");
    element = graph.take(element, dim, index.indices, count);
  }
  element = element.relabel(loops);
  if (!lookup)
    return element;
  return graph.lookUp(element, lookup->loop,
                      lookup->isTokenId ? graph.layers.getTokens() : graph.layers.getPositions());
}

} // namespace graft::importing
