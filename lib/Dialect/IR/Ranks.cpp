#include "graft/Dialect/Ranks.h"

#include "mlir/IR/OpImplementation.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace graft;

static constexpr StringLiteral kChunks = "chunks";
static constexpr StringLiteral kDualBatch = "dual_batch";

llvm::hash_code graft::hash_value(const Mesh &mesh) {
  llvm::hash_code hash = llvm::hash_combine(mesh.chunks, mesh.dualBatch);
  for (const MeshAxis &entry : kMeshAxes)
    hash = llvm::hash_combine(hash, mesh[entry.axis]);
  return hash;
}

LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError, Mesh mesh) {
  const std::string fault = mesh.findFault();
  return fault.empty() ? success() : emitError() << fault;
}

Attribute MeshAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  Mesh mesh;
  Axis named = Axis::None;
  auto parseEntry = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual())
      return failure();
    if (name == kChunks)
      return parser.parseInteger(mesh.chunks);
    if (name == kDualBatch)
      return parser.parseInteger(mesh.dualBatch);
    std::optional<Axis> axis = symbolizeAxis(name);
    if (!axis || named - *axis != named)
      return parser.emitError(loc) << "'" << name << "' is not an axis of the mesh, or is repeated";
    int64_t size = 0;
    if (parser.parseInteger(size))
      return failure();
    named = named | *axis;
    mesh = mesh.with(*axis, size);
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseEntry))
    return nullptr;
  return parser.getChecked<MeshAttr>(start, parser.getContext(), mesh);
}

void MeshAttr::print(AsmPrinter &printer) const {
  const Mesh mesh = getMesh();
  SmallVector<std::string> entries;
  for (const auto &[axis, size] : mesh.listAxes())
    entries.push_back((stringifyAxis(axis) + " = " + Twine(size)).str());
  if (mesh.chunks != 1)
    entries.push_back((kChunks + " = " + Twine(mesh.chunks)).str());
  if (mesh.dualBatch)
    entries.push_back((kDualBatch + " = true").str());
  printer << "<" << llvm::join(entries, ", ") << ">";
}

Mesh graft::getMesh(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto mesh = dyn_cast_or_null<MeshAttr>(op->getDiscardableAttr(kMeshAttr)))
      return mesh.getMesh();
  return {};
}

LogicalResult graft::setMesh(ModuleOp module, const Mesh &mesh) {
  MLIRContext *context = module.getContext();
  auto attribute =
      MeshAttr::getChecked([&] { return emitError(UnknownLoc::get(context)); }, context, mesh);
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

static StringRef getIndexAttribute(Axis axis) {
  return std::ranges::find(kMeshAxes, axis, &MeshAxis::axis)->indexAttribute;
}

MeshPosition graft::getPosition(ModuleOp rank) {
  MeshPosition position;
  for (const MeshAxis &entry : kMeshAxes)
    if (auto index = dyn_cast_or_null<IntegerAttr>(rank->getDiscardableAttr(entry.indexAttribute)))
      position[entry.axis] = index.getInt();
  return position;
}

void graft::setIndexAlong(Axis axis, ModuleOp rank, int64_t index) {
  rank->setDiscardableAttr(getIndexAttribute(axis), Builder(rank).getI64IntegerAttr(index));
}

bool graft::needsLocalizing(ModuleOp module) {
  return getMesh(module)[Axis::Tensor] > 1 &&
         !getRankModules(module).front()->hasAttr(getIndexAttribute(Axis::Tensor));
}

std::string graft::getVirtualStageName(StringRef function, int64_t chunk) {
  return chunk == 0 ? function.str() : (function + "." + Twine(chunk)).str();
}

VirtualStageName graft::parseVirtualStageName(StringRef name) {
  auto [function, suffix] = name.rsplit('.');
  int64_t chunk = 0;
  if (suffix.getAsInteger(10, chunk) || chunk < 1 || getVirtualStageName(function, chunk) != name)
    return {.function = name, .chunk = 0};
  return {.function = function, .chunk = chunk};
}

std::optional<Axis> graft::getCommunicationAxis(Operation *op) {
  auto communicating = dyn_cast<CommunicatingOpInterface>(op);
  Axis axis = communicating ? communicating.getCommunicationAxis() : Axis::None;
  return axis == Axis::None ? std::nullopt : std::optional(axis);
}

bool graft::involvesOtherModules(Operation *op) {
  return !includes(Axis::All - kProgramAxes, getCommunicationAxis(op).value_or(Axis::None));
}
