// An adapter as ordinary ops, so that later passes need not know about it.

#include "Adapters.h"

#include "graft/Support/Layout.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// Too small to change any other norm, it keeps a row of zeros from giving 0 / 0.
static constexpr double kSmallestSquaredNorm = 1e-30;

Value graft::getMatrix(Operation *target) {
  if (auto matmul = dyn_cast<WeightMatmulOpInterface>(target))
    return matmul.getMatmulWeights().front();
  return cast<EmbeddingOp>(target).getTable();
}

SmallVector<EmbeddingOp> graft::findTokenEmbeddings(FuncOp forward) {
  const std::vector<Column> columns = getObjective(forward).columns;
  const auto position = llvm::find(columns, Column::Tokens) - columns.begin();
  return llvm::filter_to_vector(forward.getOps<EmbeddingOp>(), [&](EmbeddingOp embedding) {
    auto indices = dyn_cast<BlockArgument>(embedding.getIndices());
    return indices && indices.getArgNumber() == position && embedding.getModule();
  });
}

ParameterOp graft::createAdapterParameter(Location loc, StringRef name, ArrayRef<int64_t> shape) {
  OpBuilder builder(loc.getContext());
  ParameterOp::Properties properties;
  properties.setSymName(builder.getStringAttr(name));
  properties.setType(TypeAttr::get(RankedTensorType::get(shape, builder.getF32Type())));
  properties.setTrainable(builder.getUnitAttr());
  properties.setKeys(builder.getStrArrayAttr({(kPeftPrefix + name).str()}));
  properties.setInitBound(builder.getF64FloatAttr(0));
  return ParameterOp::create(builder, loc, TypeRange(), ValueRange(), properties);
}

std::optional<Adapter> Adapter::declare(Operation *target, StringRef path,
                                        const AdapterSettings &settings, SymbolTable &symbols) {
  const ArrayRef<int64_t> shape = shapeOf(getMatrix(target));
  const int64_t experts = shape.size() == 3 ? shape.front() : 1;
  const int64_t rows = shape[shape.size() - 2], columns = shape.back();
  const int64_t rank = settings.rank;
  if (rank > kMaxStaticElements / experts / std::max(rows, columns)) {
    emitError(target->getLoc()) << "the rank " << rank << " is too large";
    return std::nullopt;
  }

  auto firstFunction = *cast<ModuleOp>(symbols.getOp()).getOps<FuncOp>().begin();
  bool isNameTaken = false;
  auto add = [&](StringRef leaf, ArrayRef<int64_t> dims) {
    std::string name = (path + "." + leaf).str();
    isNameTaken |= symbols.lookup(name) != nullptr;
    ParameterOp parameter = createAdapterParameter(target->getLoc(), name, dims);
    symbols.insert(parameter, firstFunction->getIterator());
    return parameter;
  };

  // One factor starts at zero, so the adapted model starts as the base model.
  Builder builder(target->getContext());
  bool isLinear = isa<LinearOp>(target);
  Adapter adapter;
  adapter.scale = settings.scale;
  const FloatAttr bound = builder.getF64FloatAttr(1 / std::sqrt(static_cast<double>(columns)));
  if (isLinear) {
    adapter.down = add("lora_A.weight", {rank, columns});
    adapter.up = add("lora_B.weight", {rows, rank});
    adapter.down.setInitBoundAttr(bound);
  } else if (isa<GroupedMatmulOp>(target)) {
    adapter.down = add("lora_A.weight", {experts, rank, columns});
    adapter.up = add("lora_B.weight", {experts, rows, rank});
    adapter.down.setInitBoundAttr(bound);
    adapter.down.setStacking("rows");
    adapter.up.setStacking("elements");
  } else {
    // A is held as a table, and B so that their matmul has the layout of the model's.
    adapter.down = add("lora_embedding_A", {rows, rank});
    adapter.up = add("lora_embedding_B", {rank, columns});
    adapter.down.setTransposed(true);
    adapter.up.setTransposed(true);
    adapter.up.setInitBoundAttr(builder.getF64FloatAttr(1));
    adapter.up.setInitNormal(true);
  }
  if (settings.isDora)
    adapter.magnitude = add("lora_magnitude_vector", {isLinear ? rows : columns});
  if (isNameTaken) {
    emitError(target->getLoc()) << "'" << path << "' already has an adapter";
    return std::nullopt;
  }
  if (settings.isDora && failed(adapter.prepareNorms(target, symbols)))
    return std::nullopt;
  return adapter;
}

LogicalResult Adapter::prepareNorms(Operation *target, SymbolTable &symbols) {
  ParameterOp weight = getReadParameter(getMatrix(target), symbols);
  if (!weight)
    return emitError(target->getLoc())
           << "DoRA needs the weight of '" << getModulePath(target) << "' to be a parameter";
  FuncOp prepare = getOrAddPrepare(symbols);
  if (!prepare)
    return failure();
  Type type = magnitude.getType();
  norms = addState(symbols, magnitude, Role::WeightNorm, type);

  ImplicitLocOpBuilder builder(target->getLoc(), prepare.front().getTerminator());
  bool isLinear = isa<LinearOp>(target);
  Value matrix = buildRead(builder, weight);
  Value left = buildRead(builder, isLinear ? up : down);
  Value right = buildRead(builder, isLinear ? down : up);
  Value squares =
      SquaredNormsOp::create(builder, type, matrix, left, right, /*dim=*/isLinear ? 1 : 0, scale);
  squares = AddOp::create(builder, type, squares, buildScalar(builder, kSmallestSquaredNorm));
  WriteOp::create(builder, UnaryOp::create(builder, type, Function::Sqrt, squares),
                  norms.getSymName());
  return success();
}

/// `sum` itself without DoRA.
Value Adapter::buildGained(ImplicitLocOpBuilder &builder, Value sum) const {
  if (!magnitude)
    return sum;
  Value magnitudes = buildRead(builder, magnitude);
  Value gain = DivOp::create(builder, magnitudes.getType(), magnitudes, buildRead(builder, norms));
  return MulOp::create(builder, sum.getType(), sum, gain);
}

/// The linear's matmul alone, of another input.
static LinearOp buildBareMatmul(ImplicitLocOpBuilder &builder, LinearOp linear, Value input) {
  auto product = cast<LinearOp>(builder.clone(*linear));
  product.getInputMutable().assign(input);
  product.getBiasMutable().clear();
  product.getAddendMutable().clear();
  return product;
}

Value Adapter::buildAdapted(ImplicitLocOpBuilder &builder, LinearOp linear,
                            function_ref<Value(Value)> dropOut) const {
  Type type = linear.getType();
  Value input = linear.getInput();
  auto buildUpdate = [&](Value kept) {
    // The scale goes between the matmuls, where there are only `rank` features.
    Value reduced = buildLinear(builder, kept, buildRead(builder, down));
    reduced = buildScaled(builder, reduced, scale);
    return buildLinear(builder, reduced, buildRead(builder, up));
  };
  if (!magnitude) {
    Value base = builder.clone(*linear)->getResult(0);
    return AddOp::create(builder, type, base, buildUpdate(dropOut(input)));
  }

  Value kept = dropOut(input);
  Value base = buildBareMatmul(builder, linear, kept);
  Value result = buildGained(builder, AddOp::create(builder, type, base, buildUpdate(kept)));
  // As in PEFT, the gain applies neither to what dropout leaves out nor to the bias.
  if (kept != input) {
    Value bypass = SubOp::create(builder, input.getType(), input, kept);
    result = AddOp::create(builder, type, buildBareMatmul(builder, linear, bypass), result);
  }
  for (Value term : {Value(linear.getBias()), Value(linear.getAddend())})
    if (term)
      result = AddOp::create(builder, type, result, term);
  return result;
}

Value Adapter::buildAdapted(ImplicitLocOpBuilder &builder, EmbeddingOp embedding) const {
  Type type = embedding.getType();
  Value base = builder.clone(*embedding)->getResult(0);
  Value table = buildRead(builder, down);
  Value reduced = EmbeddingOp::create(builder, getMatmulType(base, shapeOf(table)[1]), table,
                                      embedding.getIndices(), embedding.getPaddingIndexAttr(),
                                      /*module=*/nullptr, /*first_index=*/nullptr,
                                      /*entries=*/nullptr);
  reduced = buildScaled(builder, reduced, scale);
  Value update = MatmulOp::create(builder, type, reduced, buildRead(builder, up),
                                  /*addend=*/nullptr, /*module=*/nullptr);
  return buildGained(builder, AddOp::create(builder, type, base, update));
}

/// The factors stay apart, so no expert's updated weight is ever formed.
Value Adapter::buildAdapted(ImplicitLocOpBuilder &builder, GroupedMatmulOp experts) const {
  auto multiply = [&](Value rows, ParameterOp factor) -> Value {
    Value weight = buildRead(builder, factor);
    return GroupedMatmulOp::create(builder, getMatmulType(rows, shapeOf(weight)[1]), rows, weight,
                                   experts.getOffsets(), /*bias=*/nullptr, /*addend=*/nullptr,
                                   /*transposed=*/true, /*parameter=*/nullptr);
  };
  Value base = builder.clone(*experts)->getResult(0);
  Value reduced = buildScaled(builder, multiply(experts.getInput(), down), scale);
  return AddOp::create(builder, experts.getType(), base, multiply(reduced, up));
}

LogicalResult Adapter::applyTo(Operation *target, double dropout, int64_t site) const {
  auto linear = dyn_cast<LinearOp>(target);
  auto arguments = target->getBlock()->getArguments();
  auto *rows = llvm::find_if(arguments, [](Value value) { return isa<RowsType>(value.getType()); });
  if (linear && dropout > 0 && rows == arguments.end())
    return emitError(linear.getLoc()) << "dropout needs a function that takes !graft.rows";

  ImplicitLocOpBuilder builder(target->getLoc(), target);
  auto dropOut = [&](Value input) -> Value {
    if (dropout == 0)
      return input;
    return DropoutOp::create(builder, input.getType(), input, *rows, dropout, site,
                             /*first_element=*/nullptr);
  };
  Value adapted;
  if (linear)
    adapted = buildAdapted(builder, linear, dropOut);
  else if (auto experts = dyn_cast<GroupedMatmulOp>(target))
    adapted = buildAdapted(builder, experts);
  else
    adapted = buildAdapted(builder, cast<EmbeddingOp>(target));
  target->getResult(0).replaceAllUsesWith(adapted);
  target->erase();
  return success();
}
