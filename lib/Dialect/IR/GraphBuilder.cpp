#include "graft/Dialect/GraphBuilder.h"

#include "graft/Dialect/MemoryPlan.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace graft;

/// Zero, which no op accepts, for a value that has no features.
static int64_t findFeatures(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() > 0 && !type.isDynamicDim(type.getRank() - 1)
             ? type.getShape().back()
             : 0;
}

static RankedTensorType getActivationType(Builder &builder, ArrayRef<int64_t> features) {
  Shape shape = {ShapedType::kDynamic};
  // MLIR makes no type with a negative size. An empty dim is left for the verifier to report.
  for (int64_t size : features)
    shape.push_back(std::max<int64_t>(size, 0));
  return RankedTensorType::get(shape, builder.getF32Type());
}

GraphBuilder::GraphBuilder(MLIRContext &context, int64_t vocabulary,
                           std::optional<int64_t> maxPositions)
    : builder(UnknownLoc::get(&context), &context), module(ModuleOp::create(builder.getLoc())),
      symbols(*module) {
  context.loadDialect<GraftDialect, func::FuncDialect>();
  auto *dialect = context.getLoadedDialect<GraftDialect>();
  dialect->getVocabularyAttrHelper().setAttr(*module, builder.getI64IntegerAttr(vocabulary));
  if (maxPositions)
    dialect->getMaxPositionsAttrHelper().setAttr(*module, builder.getI64IntegerAttr(*maxPositions));

  Type indices = RankedTensorType::get({ShapedType::kDynamic}, builder.getI32Type());
  Type loss = RankedTensorType::get({}, builder.getF32Type());
  auto forward = func::FuncOp::create(
      builder.getLoc(), kForward,
      builder.getFunctionType({indices, indices, indices, builder.getType<RowsType>()}, loss));
  symbols.insert(forward);
  body = forward.addEntryBlock();
  builder.setInsertionPointToEnd(body);
}

ImplicitLocOpBuilder &GraphBuilder::at(const Twine &path) {
  builder.setLoc(NameLoc::get(builder.getStringAttr(path)));
  return builder;
}

Value GraphBuilder::parameter(const Twine &name, ArrayRef<int64_t> shape) {
  StringAttr symbol = builder.getStringAttr(name);
  at(symbol.getValue().rsplit('.').first);
  auto type = RankedTensorType::get(getActivationType(builder, shape).getShape().drop_front(),
                                    builder.getF32Type());
  if (!symbols.lookup(symbol)) {
    OperationState state(builder.getLoc(), ParameterOp::getOperationName());
    state.addAttribute(SymbolTable::getSymbolAttrName(), symbol);
    auto declaration = cast<ParameterOp>(Operation::create(state));
    declaration.setTypeAttr(TypeAttr::get(type));
    declaration.setTrainable(true);
    symbols.insert(declaration, body->getParentOp()->getIterator());
  }
  return ReadOp::create(builder, type, symbol.getValue());
}

Value GraphBuilder::embedding(const Twine &path, Value indices, int64_t entries, int64_t features) {
  Value table = parameter(path + ".weight", {entries, features});
  return EmbeddingOp::create(at(path), getActivationType(builder, features), table, indices,
                             /*padding_index=*/nullptr, builder.getStringAttr(path),
                             /*first_index=*/nullptr, /*entries=*/nullptr);
}

Value GraphBuilder::linear(const Twine &path, Value input, int64_t features, bool hasBias) {
  Value weight = parameter(path + ".weight", {features, findFeatures(input)});
  return linear(path, input, weight, hasBias ? parameter(path + ".bias", features) : nullptr);
}

Value GraphBuilder::linear(const Twine &path, Value input, Value weight, Value bias) {
  int64_t features = findFeatures(weight) == 0 ? 0 : shapeOf(weight).front();
  return LinearOp::create(at(path), getActivationType(builder, features), input, weight, bias,
                          /*addend=*/nullptr, builder.getStringAttr(path));
}

Value GraphBuilder::rmsNorm(const Twine &path, Value input, double epsilon) {
  Value weight = parameter(path + ".weight", findFeatures(input));
  return RmsNormOp::create(at(path), input.getType(), input, weight, epsilon);
}

Value GraphBuilder::layerNorm(const Twine &path, Value input, double epsilon) {
  Value weight = parameter(path + ".weight", findFeatures(input));
  Value bias = parameter(path + ".bias", findFeatures(input));
  return LayerNormOp::create(at(path), input.getType(), input, weight, bias, epsilon);
}

Value GraphBuilder::splitHeads(Value input, int64_t headSize) {
  int64_t heads = headSize > 0 ? findFeatures(input) / headSize : 0;
  return ReshapeOp::create(builder, getActivationType(builder, {heads, headSize}), input);
}

Value GraphBuilder::rope(const Twine &path, Value input, int64_t headSize, double theta) {
  at(path);
  Value heads = splitHeads(input, headSize);
  // In fp32, as Transformers computes them.
  SmallVector<float> frequencies;
  for (int64_t index = 0; index + 1 < std::min(headSize, findFeatures(input)); index += 2)
    frequencies.push_back(1 / std::pow(static_cast<float>(theta),
                                       static_cast<float>(index) / static_cast<float>(headSize)));
  auto type = RankedTensorType::get({std::ssize(frequencies)}, builder.getF32Type());
  Value constant = ConstantOp::create(builder, DenseElementsAttr::get(type, ArrayRef(frequencies)));

  // Each call builds its own tables. The pipeline merges those that are equal.
  Type table = getActivationType(builder, type.getShape());
  auto tables = RotaryTableOp::create(builder, table, table, getPositions(), constant, 1.0);
  Value rotated = RopeOp::create(builder, heads.getType(), heads, tables.getCos(), tables.getSin());
  return ReshapeOp::create(builder, input.getType(), rotated);
}

Value GraphBuilder::attention(const Twine &path, Value query, Value key, Value value,
                              int64_t headSize, int64_t window) {
  at(path);
  Value queries = splitHeads(query, headSize);
  Value keys = splitHeads(key, headSize);
  Value values = splitHeads(value, headSize);
  auto op = AttentionOp::create(
      builder, queries.getType(), getActivationType(builder, shapeOf(queries)[1]), queries, keys,
      values, getRows(), /*bias=*/nullptr, /*sinks=*/nullptr,
      1 / std::sqrt(static_cast<double>(headSize)), window,
      /*probability=*/0, /*site=*/0, /*first_head=*/nullptr,
      /*group=*/nullptr, /*softcap=*/nullptr, /*round_weights=*/false, /*chunk=*/nullptr);
  return ReshapeOp::create(builder, query.getType(), op.getResult());
}

Value GraphBuilder::add(const Twine &path, Value lhs, Value rhs) {
  return AddOp::create(at(path), lhs.getType(), lhs, rhs);
}

Value GraphBuilder::unary(const Twine &path, Function function, Value input) {
  return UnaryOp::create(at(path), input.getType(), function, input);
}

Value GraphBuilder::gated(const Twine &path, Function function, Value gate, Value up) {
  return GatedOp::create(at(path), gate.getType(), function, gate, up);
}

Value GraphBuilder::dropout(const Twine &path, Value input, double probability) {
  return DropoutOp::create(at(path), input.getType(), input, getRows(), probability, dropoutSites++,
                           /*first_element=*/nullptr);
}

OwningOpRef<ModuleOp> GraphBuilder::finish(Value logits) && {
  Type scalar = RankedTensorType::get({}, builder.getF32Type());
  Value labels = body->getArgument(2);
  auto loss = CrossEntropyOp::create(at("loss"), TypeRange(scalar), ValueRange{logits, labels});
  func::ReturnOp::create(builder, loss->getResults());
  return succeeded(verify(*module)) ? std::move(module) : nullptr;
}
