#include "Graph.h"

using namespace mlir;

namespace graft::importing {

static Value valueOf(const Element &computed) { return computed.as<Computed>()->value; }

static int64_t placeOf(Label label, ArrayRef<Label> labels) {
  return llvm::find(labels, label) - labels.begin();
}

static float floatOf(Attribute scalar) { return static_cast<float>(numberOf(scalar)); }

Element computedAs(Value value) {
  Labels labels;
  for (int64_t size : shapeOf(value))
    labels.push_back(size == 1 ? kNone : static_cast<Label>(labels.size()));
  return {Computed{value}, labels};
}

Labels chooseOrder(ArrayRef<Element> elements, ArrayRef<Label> more, Roles roles) {
  SetVector<Label> all(more.begin(), more.end());
  for (const Element &element : elements) {
    const Roles own = element.getRoles();
    if ((own.query != kNone && own.query != roles.query) ||
        (own.key != kNone && own.key != roles.key))
      refuseMixing();
    all.insert_range(element.labels);
  }
  all.remove(kNone);
  for (const Element &element : elements)
    if (llvm::all_of(all, [&](Label label) { return element.variesAlong(label); }))
      return element.labels;

  Labels order = llvm::to_vector<4>(all);
  llvm::sort(order, [&](Label lhs, Label rhs) {
    return std::tuple(lhs != roles.query, lhs == roles.key, lhs) <
           std::tuple(rhs != roles.query, rhs == roles.key, rhs);
  });
  return order;
}

void Graph::limitPositions(int64_t size) {
  if (ShapedType::isStatic(size))
    maxPositions = std::min(size, maxPositions.value_or(size));
}

Value Graph::reshape(Value value, ArrayRef<int64_t> shape) {
  return shapeOf(value) == shape ? value : create<ReshapeOp>(shape, value);
}

Element Graph::compute(const Element &element) {
  if (const auto *known = element.as<Known>()) {
    if (element.variesAlong(kLength))
      refuse("computes with the length of the sequence, which packed sequences do not share");
    auto type = RankedTensorType::get(known->shape, builder.getF32Type());
    const auto values = llvm::map_to_vector(known->values, floatOf);
    return {Computed{ConstantOp::create(builder, DenseElementsAttr::get(type, ArrayRef(values)))},
            element.labels};
  }
  if (const auto *steps = element.as<Steps>()) {
    const Space pairs = {{}, {0, 1}};
    Value value = create<ByDistanceOp>({pairs.sizeOf(0), pairs.sizeOf(1)}, layers.getRows(),
                                       steps->starts, llvm::map_to_vector(steps->values, floatOf));
    return {Computed{value, /*hasKeys=*/true}, element.labels};
  }
  const auto *counter = element.as<Counter>();
  if (!counter)
    return element;
  if (counter->key != 0)
    refuse("computes with the keys' positions, other than to mask them by their distance");

  const Shape perToken = {ShapedType::kDynamic};
  Value sum = buildScalar(builder, static_cast<double>(counter->offset));
  for (auto [column, factor] : {std::pair(layers.getPositions(), counter->query),
                                std::pair(layers.getTokens(), counter->id)}) {
    if (factor == 0)
      continue;
    Value term =
        buildScaled(builder, create<CastOp>(perToken, column), static_cast<double>(factor));
    sum = create<AddOp>(perToken, term, sum);
  }
  return {Computed{sum}, Labels(shapeOf(sum).size(), element.labels.front())};
}

Value Graph::arrange(const Element &element, ArrayRef<Label> order) {
  const Element computed = compute(element);
  Value value = valueOf(computed);
  Shape present, arranged;
  Labels labels;
  for (auto [size, label] : llvm::zip_equal(shapeOf(value), computed.labels)) {
    if (label == kNone)
      continue;
    present.push_back(size);
    labels.push_back(label);
  }
  Shape permutation;
  for (Label label : order) {
    const bool isPresent = computed.variesAlong(label);
    arranged.push_back(isPresent ? present[placeOf(label, labels)] : 1);
    if (isPresent)
      permutation.push_back(placeOf(label, labels));
  }
  if (permutation.size() != labels.size() ||
      (hasTokenDim(value.getType()) && order.front() != labels.front()))
    refuseMixing();
  if (!llvm::is_sorted(permutation))
    value = create<TransposeOp>(
        llvm::map_to_vector(permutation, [&](int64_t dim) { return present[dim]; }),
        reshape(value, present), permutation);
  return reshape(value, arranged);
}

Value Graph::expand(const Element &element, ArrayRef<Label> order, const Space &space) {
  const auto shape = llvm::map_to_vector(order, [&](Label label) { return space.sizeOf(label); });
  if (ShapedType::isDynamicShape(ArrayRef(shape).drop_front(!shape.empty())))
    refuseMixing();
  return create<BroadcastOp>(shape, arrange(element, order));
}

/// IREE writes a concatenation as insertions, each of which takes the one before apart again.
static Value buildRange(Graph &graph, Value whole, ArrayRef<int64_t> shape, int64_t dim,
                        int64_t start) {
  if (auto concat = whole.getDefiningOp<ConcatOp>(); concat && concat.getDim() == dim) {
    SmallVector<Value> inside;
    int64_t begin = 0, covered = 0;
    for (Value part : concat.getInputs()) {
      const int64_t size = shapeOf(part)[dim];
      if (begin >= start && begin + size <= start + shape[dim]) {
        inside.push_back(part);
        covered += size;
      }
      begin += size;
    }
    if (covered == shape[dim])
      return graph.create<ConcatOp>(shape, inside, dim);
  }
  return graph.create<SliceOp>(shape, whole, dim, start);
}

Element Graph::take(const Element &element, Label label, Progression indices, int64_t count) {
  if (!element.variesAlong(label))
    return element;
  if (element.getRoles().has(label))
    refuseMixing();
  const int64_t dim = placeOf(label, element.labels);
  Shape shape(element.as<Known>() ? element.as<Known>()->shape : shapeOf(valueOf(element)));
  const int64_t size = shape[dim], step = count == 1 ? 1 : indices.step;
  if (indices.start == 0 && step == 1 && count == size)
    return element;
  if (step < 1 || step > size / count)
    refuse("takes elements that are neither a range nor one of every so many");
  if (indices.start < 0 || indices.start > size - 1 - step * (count - 1))
    refuse("reads outside its tensor");

  Element result = compute(element);
  Value &value = std::get<Computed>(result.content).value;
  const int64_t first = std::min(indices.start, size - step * count);
  shape[dim] = step * count;
  value = buildRange(*this, value, shape, dim, first);
  if (step != 1) {
    shape[dim] = count;
    Shape groups = shape;
    groups.insert(groups.begin() + dim + 1, step);
    value = reshape(value, groups);
    groups[dim + 1] = 1;
    value = reshape(create<SliceOp>(groups, value, dim + 1, indices.start - first), shape);
  }
  if (count == 1)
    result.labels[dim] = kNone;
  return result;
}

Element Graph::join(ArrayRef<Element> parts, ArrayRef<int64_t> sizes, Label label, Space space) {
  if (space.roles.has(label))
    refuseMixing();
  if (parts.size() == 1)
    return parts.front();
  const auto computed = llvm::map_to_vector<2>(parts, [&](auto &part) { return compute(part); });
  const Labels order = chooseOrder(computed, label, space.roles);
  SmallVector<Value> values;
  for (auto [part, size] : llvm::zip_equal(computed, sizes)) {
    space.sizes[label] = size;
    values.push_back(expand(part, order, space));
  }
  const int64_t dim = placeOf(label, order);
  Shape shape(shapeOf(values.front()));
  shape[dim] = llvm::sum_of(sizes);
  return computedIn(create<ConcatOp>(shape, values, dim), order, space.roles);
}

Element Graph::lookUp(const Element &table, Label label, Value indices) {
  if (!table.variesAlong(label))
    return table;
  if (!table.getRoles().isEmpty())
    refuse("indexes a tensor that depends on the tokens by a token or its position");
  Labels order = {label};
  llvm::copy_if(table.labels, std::back_inserter(order),
                [&](Label other) { return other != label && other != kNone; });
  Value matrix = arrange(table, order);
  Shape shape(shapeOf(matrix));
  const int64_t entries = std::exchange(shape.front(), ShapedType::kDynamic);
  const int64_t features = countStaticElements(shape);
  if (indices == layers.getPositions()) {
    limitPositions(entries);
    parameters.noteTableOfPositions(matrix);
  }

  matrix = reshape(matrix, {entries, features});
  Value rows = create<EmbeddingOp>({ShapedType::kDynamic, features}, matrix, indices,
                                   /*padding_index=*/nullptr, /*module=*/nullptr,
                                   /*first_index=*/nullptr, /*entries=*/nullptr);
  parameters.nameLayer(rows.getDefiningOp(), matrix);
  return {Computed{reshape(rows, shape)}, order};
}

/// The mask that a matrix is, with the queries along its rows unless it is `transposed`.
static Steps findSteps(const Known &matrix, bool transposed) {
  const int64_t size = std::min(matrix.shape[0], matrix.shape[1]);
  auto at = [&](int64_t query, int64_t key) {
    return matrix
        .values[transposed ? key * matrix.shape[1] + query : query * matrix.shape[1] + key];
  };
  for (int64_t query = 1; query < size; ++query)
    for (int64_t key = 1; key < size; ++key)
      if (at(query, key) != at(query - 1, key - 1))
        refuse("is a mask or a bias that does not follow from the distance of a key to its query");
  Steps steps = {llvm::to_vector(llvm::seq(2 - size, size)), {}};
  for (int64_t distance = 1 - size; distance < size; ++distance)
    steps.values.push_back(distance < 0 ? at(0, -distance) : at(distance, 0));
  return steps;
}

Element Graph::assignRoles(const Element &element, Roles roles) {
  const bool hasQuery = element.variesAlong(roles.query), hasKey = element.variesAlong(roles.key);
  if (!hasQuery && !hasKey)
    return element;
  const auto *known = element.as<Known>();
  if (std::optional<Progression> counts = known ? findProgression(*known) : std::nullopt) {
    Counter counter = {.offset = counts->start};
    (hasQuery ? counter.query : counter.key) = counts->step;
    return Element::of(counter, roles);
  }
  if (!hasKey)
    return lookUp(element, roles.query, layers.getPositions());
  if (!known)
    refuse("has an entry for each key, but is no constant, as attention's mask must be");
  if (!hasQuery || known->shape.size() != 2)
    refuse("is a mask or a bias that differs among the heads, or only among the keys");
  return Element::of(findSteps(*known, element.labels.front() == roles.key), roles);
}

} // namespace graft::importing
