#include "Signatures.h"

#include "graft/Dialect/MemoryPlan.h"
#include "graft/Dialect/Objective.h"
#include "graft/Dialect/Ranks.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

static Type getScalarType(MLIRContext *context) {
  return RankedTensorType::get({}, Float32Type::get(context));
}

/// A port between virtual stages has whatever type the neighbour agrees on, which `verifyRanks`
/// checks.
static Port getVirtualStagePort(StringRef name, ArrayRef<Type> types, size_t index, Type fallback) {
  bool isActivation = index < types.size() && hasTokenDim(types[index]);
  return {.name = name, .type = isActivation ? types[index] : fallback};
}

static Signature getVirtualStageSignature(FuncOp function, const VirtualStageName &name,
                                          const Mesh &mesh) {
  Builder builder(function);
  Type scalar = getScalarType(builder.getContext());
  Type indices = RankedTensorType::get({ShapedType::kDynamic}, builder.getI32Type());
  Type activation = RankedTensorType::get({ShapedType::kDynamic}, builder.getF32Type());
  ArrayRef<Type> arguments = function.getArgumentTypes();
  ArrayRef<Type> results = function.getResultTypes();

  auto module = function->getParentOfType<ModuleOp>();
  int64_t virtualStage = name.chunk * mesh[Axis::Pipeline] + getPosition(module)[Axis::Pipeline];
  bool isLast = virtualStage == mesh[Axis::Pipeline] * mesh.chunks - 1;
  Signature signature;
  if (name.function == kBackward) {
    auto forward = module.lookupSymbol<FuncOp>(getVirtualStageName(kForward, name.chunk));
    if (isLast)
      signature.arguments = {{"loss_scale", scalar}};
    else if (forward && forward.getNumResults() == arguments.size())
      signature.arguments = {getVirtualStagePort("output_gradient", arguments, 0, activation)};
    if (virtualStage > 0 && !results.empty())
      signature.results = {getVirtualStagePort("input_gradient", results, 0, activation)};
    return signature;
  }

  for (Column column : getObjective(function).columns)
    signature.arguments.push_back({nameOf(column), indices});
  signature.arguments.push_back({"rows", builder.getType<RowsType>()});
  if (virtualStage > 0)
    signature.arguments.push_back(
        getVirtualStagePort("input", arguments, signature.arguments.size(), activation));
  signature.results = {isLast ? Port{"loss", scalar}
                              : getVirtualStagePort("output", results, 0, activation)};
  return signature;
}

std::optional<Signature> graft::getSignature(FuncOp function) {
  Mesh mesh = getMesh(function);
  StringRef name = function.getName();
  if (runsForEachMicroBatch(function) && parseVirtualStageName(name).chunk < mesh.chunks)
    return getVirtualStageSignature(function, parseVirtualStageName(name), mesh);

  Type scalar = getScalarType(function.getContext());
  Type counter = RankedTensorType::get({}, IntegerType::get(function.getContext(), 32));
  if (name == kUpdate)
    return Signature{.arguments = {{"learning_rate", scalar}, {"step", counter}},
                     .results = {{"grad_norm", scalar}}};
  if (name == kPrepare || name == kReduce)
    return Signature{};
  return std::nullopt;
}

static LogicalResult verifyPorts(FuncOp function, StringRef verb, ArrayRef<Type> types,
                                 ArrayRef<Port> ports, bool hasSavedValues) {
  if (hasSavedValues)
    types = types.take_front(ports.size());
  if (llvm::equal(types, llvm::map_range(ports, [](const Port &port) { return port.type; })))
    return success();
  InFlightDiagnostic error = emitError(function.getLoc());
  error << "@" << function.getName() << " must " << verb << " (";
  llvm::interleaveComma(ports, error,
                        [&](const Port &port) { error << port.name << ": " << port.type; });
  return error << ")";
}

LogicalResult graft::verifySignatures(ModuleOp module) {
  auto has = [&](StringRef name) { return module.lookupSymbol<FuncOp>(name) != nullptr; };
  if (!has(kEvaluate))
    return emitError(module.getLoc()) << "a program needs @evaluate; run --graft-add-evaluate";
  if (has(kForward) != has(kBackward) || has(kForward) != has(kUpdate))
    return emitError(module.getLoc())
           << "a program needs all of @forward, @backward and @update, or none";

  for (FuncOp function : module.getOps<FuncOp>()) {
    StringRef name = function.getName();
    std::optional<Signature> signature = getSignature(function);
    if (!signature)
      return emitError(function.getLoc()) << "@" << name << " is not a function of a step";
    if (failed(verifyPorts(function, "take", function.getArgumentTypes(), signature->arguments,
                           /*hasSavedValues=*/parseVirtualStageName(name).function == kBackward)) ||
        failed(verifyPorts(function, "return", function.getResultTypes(), signature->results,
                           /*hasSavedValues=*/parseVirtualStageName(name).function == kForward)))
      return failure();
    for (CrossEntropyOp loss : function.getOps<CrossEntropyOp>())
      if (loss.isSummed())
        return loss.emitOpError() << "gives a sum, which no kernel does; run --graft-sft-objective";
  }
  return success();
}
