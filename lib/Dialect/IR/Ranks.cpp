#include "graft/Dialect/Ranks.h"

#include "graft/Support/Layout.h"

using namespace mlir;
using namespace graft;

static constexpr StringLiteral kStage = GraftDialect::StageAttrHelper::getNameStr();
static constexpr StringLiteral kTensorIndex = GraftDialect::TpIndexAttrHelper::getNameStr();

// NOLINTBEGIN(readability-identifier-naming): the parameters have their names in the IR.
LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t tp, int64_t pp,
                               int64_t dp, int64_t chunks, int64_t dp_replicas, bool) {
  // NOLINTEND(readability-identifier-naming)
  for (auto [name, size] :
       {std::pair("tp", tp), std::pair("pp", pp), std::pair("dp", dp), std::pair("chunks", chunks)})
    if (size < 1 || size > kMaxAxisSize)
      return emitError() << name << " must be from 1 to " << kMaxAxisSize << ", not " << size;
  if (chunks > 1 && pp == 1)
    return emitError() << "only a pipeline of several stages can have chunks";
  if (dp_replicas < 1 || dp % dp_replicas != 0)
    return emitError() << "dp_replicas must divide dp";
  return success();
}

Mesh graft::getMesh(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto mesh = dyn_cast_or_null<MeshAttr>(op->getDiscardableAttr(kMeshAttr)))
      return {.tp = mesh.getTp(),
              .pp = mesh.getPp(),
              .dp = mesh.getDp(),
              .chunks = mesh.getChunks(),
              .dpReplicas = mesh.getDpReplicas(),
              .dualBatch = mesh.getDualBatch()};
  return {};
}

LogicalResult graft::setMesh(ModuleOp module, const Mesh &mesh) {
  MLIRContext *context = module.getContext();
  auto attribute =
      MeshAttr::getChecked([&] { return emitError(UnknownLoc::get(context)); }, context, mesh.tp,
                           mesh.pp, mesh.dp, mesh.chunks, mesh.dpReplicas, mesh.dualBatch);
  if (attribute && mesh.ranks() > 1)
    module->setDiscardableAttr(kMeshAttr, attribute);
  return success(attribute != nullptr);
}

SmallVector<ModuleOp> graft::getRankModules(ModuleOp module) {
  SmallVector<ModuleOp> ranks(module.getOps<ModuleOp>());
  if (ranks.empty())
    ranks.push_back(module);
  return ranks;
}

MeshPosition graft::getPosition(ModuleOp rank) {
  auto index = [&](StringRef name) {
    auto attribute = rank->getAttrOfType<IntegerAttr>(name);
    return attribute ? attribute.getInt() : 0;
  };
  return {.tp = index(kTensorIndex), .pp = index(kStage)};
}

void graft::setStage(ModuleOp rank, int64_t stage) {
  rank->setDiscardableAttr(kStage, Builder(rank).getI64IntegerAttr(stage));
}

void graft::setTensorIndex(ModuleOp rank, int64_t index) {
  rank->setDiscardableAttr(kTensorIndex, Builder(rank).getI64IntegerAttr(index));
}

bool graft::needsLocalizing(ModuleOp module) {
  return getMesh(module).tp > 1 && !getRankModules(module).front()->hasAttr(kTensorIndex);
}

std::string graft::getPieceName(StringRef function, int64_t chunk) {
  return chunk == 0 ? function.str() : (function + "." + Twine(chunk)).str();
}

PieceName graft::parsePieceName(StringRef name) {
  auto [function, suffix] = name.rsplit('.');
  int64_t chunk = 0;
  if (suffix.getAsInteger(10, chunk) || chunk < 1 || getPieceName(function, chunk) != name)
    return {.function = name, .chunk = 0};
  return {.function = function, .chunk = chunk};
}

std::optional<Axis> graft::getCommunicationAxis(Operation *op) {
  if (auto start = dyn_cast<StartOp>(op))
    return start.getAxis();
  auto loss = dyn_cast<LinearCrossEntropyOp>(op);
  return loss && loss.getEntries() ? std::optional(Axis::Tensor) : std::nullopt;
}

bool graft::involvesOtherModules(Operation *op) {
  return !includes(Axis::Data, getCommunicationAxis(op).value_or(Axis::None));
}
