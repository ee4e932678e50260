#include "Parameters.h"
#include "Element.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace graft::importing {

/// JAX locates an argument by its place in a tree: `params['layers'][0]` is `params.layers.0`.
static std::string getOwnName(BlockArgument argument) {
  SmallVector<StringRef> parts;
  if (auto named = dyn_cast<NameLoc>(argument.getLoc()))
    llvm::SplitString(named.getName(), parts, "[]'.");
  return parts.empty() ? "arg" + std::to_string(argument.getArgNumber()) : llvm::join(parts, ".");
}

LogicalResult Parameters::nameArguments(Block &body, ArrayRef<std::string> given) {
  const auto weights = llvm::filter_to_vector(body.getArguments(), [](BlockArgument argument) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    return type && isa<FloatType>(type.getElementType());
  });
  if (!given.empty() && given.size() != weights.size())
    return body.getParentOp()->emitError() << "names has " << given.size() << " entries, but "
                                           << weights.size() << " arguments are weights";
  for (auto [index, weight] : llvm::enumerate(weights)) {
    const std::string name = given.empty() ? getOwnName(weight) : given[index];
    if (!names.insert(name).second)
      return body.getParentOp()->emitError()
             << "argument " << weight.getArgNumber() << " cannot be named '" << name
             << "', since that name is empty or taken; the option names gives others";
    arguments[weight] = name;
  }
  return success();
}

Value Parameters::declare(StringRef name, ShapedType type) {
  if (!type.hasStaticShape())
    refuse("uses the weight '" + name + "', whose shape is dynamic");
  ImplicitLocOpBuilder &builder = layers.at("");
  auto read = cast<ReadOp>(layers.parameter(name, type.getShape()).getDefiningOp());
  // A declaration is inserted just before the function.
  auto [entry, isNew] = declarations.try_emplace(
      name, cast<ParameterOp>(builder.getBlock()->getParentOp()->getPrevNode()));
  // Biases and norms are usually told by their names, which may say nothing here.
  if (isNew && llvm::count_if(type.getShape(), [](int64_t size) { return size != 1; }) < 2)
    entry->second.setNoDecay(true);
  return read;
}

Value Parameters::read(BlockArgument argument) {
  if (!arguments.contains(argument))
    refuse("uses argument " + Twine(argument.getArgNumber()) +
           ", which is neither the token ids nor a tensor of floats");
  return declare(arguments.at(argument), cast<ShapedType>(argument.getType()));
}

Value Parameters::read(DenseResourceElementsAttr resource) {
  const StringRef name = resource.getRawHandle().getKey();
  if (name == "forward" || resources.try_emplace(name, resource).first->second != resource)
    refuse("is the resource '" + name + "', whose name stands for something else too");
  names.insert(name);
  return declare(name, resource.getType());
}

/// The parameter whose elements `value` only rearranges. Null if there is none.
static ReadOp findViewed(Value value) {
  while (isa_and_present<ReshapeOp, TransposeOp, SliceOp, BroadcastOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp<ReadOp>();
}

void Parameters::nameLayer(Operation *layer, Value weight) {
  auto read = weight.getDefiningOp<ReadOp>();
  if (!read) {
    if (ReadOp viewed = findViewed(weight); viewed && !isa<EmbeddingOp>(layer))
      unadaptable.insert(viewed.getSlot());
    return;
  }
  const auto [owner, leaf] = read.getSlot().rsplit('.');
  const bool isMainWeight =
      !owner.empty() && llvm::is_contained({"weight", "kernel", "embedding"}, leaf);
  std::string path(isMainWeight ? owner : read.getSlot());
  // A module has one adapter, which could not serve both a table and the head that is tied to it.
  const std::pair use(read.getSlot(), layer->getName());
  auto isOtherWeight = [&](StringRef name) {
    return name != read.getSlot() && names.contains(name);
  };
  while (isOtherWeight(path + ".weight") || modules.try_emplace(path, use).first->second != use)
    path += "_tied";
  pathsOfWeights[read.getSlot()].insert(StringAttr::get(layer->getContext(), path));
  auto name = StringAttr::get(layer->getContext(), path);
  layer->setInherentAttr(StringAttr::get(layer->getContext(), "module"), name);
  layer->setLoc(NameLoc::get(name, layer->getLoc()));
}

void Parameters::noteTableOfPositions(Value table) {
  if (ReadOp read = findViewed(table); read && resources.contains(read.getSlot()))
    undecided.insert(read.getSlot());
}

void Parameters::freeze(Value value) {
  if (ReadOp read = findViewed(value))
    setTrained(read.getSlot(), false);
}

bool Parameters::setTrained(StringRef name, bool isTrained) {
  ParameterOp parameter = declarations.lookup(name);
  if (!parameter)
    return false;
  parameter.setTrainable(isTrained);
  undecided.remove(name);
  return true;
}

/// Checkpoints, adapters and merges find a module's weight as `PATH.weight`, so that becomes its
/// name. Its own name stays the first of its keys, under which files hold it.
static void nameAfterModules(ParameterOp parameter, ArrayRef<StringAttr> paths) {
  MLIRContext *context = parameter.getContext();
  SetVector<Attribute> keys;
  keys.insert(parameter.getSymNameAttr());
  for (StringAttr path : paths)
    keys.insert(StringAttr::get(context, path.getValue() + ".weight"));
  parameter.setKeysAttr(ArrayAttr::get(context, keys.getArrayRef()));
  parameter.setSymName((paths.front().getValue() + ".weight").str());
}

LogicalResult Parameters::finish(ModuleOp graph) {
  Location nowhere = UnknownLoc::get(graph.getContext());
  if (!undecided.empty())
    return emitError(nowhere) << "a resource that is read by position may be a weight or a fixed "
                              << "table; name each of these in the option trained or frozen: "
                              << llvm::join(undecided, ",");
  if (!unadaptable.empty())
    emitWarning(nowhere) << "matmuls reshape or slice " << unadaptable.size() << " of the weights, "
                         << "such as '" << unadaptable.front() << "'; those get no adapter, and "
                         << "are not quantized";
  for (const auto &[name, paths] : pathsOfWeights)
    nameAfterModules(declarations.at(name), paths.getArrayRef());
  graph.walk([&](ReadOp read) { read.setSlot(declarations[read.getSlot()].getSymName()); });
  return success();
}

llvm::Error Parameters::saveResources(StringRef path) const {
  llvm::json::Object entries;
  size_t end = 0;
  for (auto [name, resource] : resources) {
    Type element = resource.getType().getElementType();
    if (!isa<Float32Type, Float16Type, BFloat16Type>(element))
      return llvm::createStringError("the resource '" + name + "' is not f32, f16 or bf16");
    const size_t bytes = resource.getNumElements() * element.getIntOrFloatBitWidth() / 8;
    if (resource.getData().size() != bytes)
      return llvm::createStringError("the resource '" + name + "' has " +
                                     Twine(resource.getData().size()) + " of its " + Twine(bytes) +
                                     " bytes; print the function without eliding its resources");
    entries[name] =
        llvm::json::Object{{"dtype", element.isF32() ? "F32" : (element.isF16() ? "F16" : "BF16")},
                           {"shape", llvm::json::Array(resource.getType().getShape())},
                           {"data_offsets", {end, end + bytes}}};
    end += bytes;
  }
  std::string header;
  llvm::raw_string_ostream(header) << llvm::json::Value(std::move(entries));
  header.resize(llvm::alignTo(header.size(), sizeof(uint64_t)), ' ');
  return llvm::writeToOutput(path, [&](raw_ostream &file) {
    llvm::support::endian::write<uint64_t>(file, header.size(), llvm::endianness::little);
    file << header;
    for (auto [name, resource] : resources)
      file.write(resource.getData().data(), resource.getData().size());
    return llvm::Error::success();
  });
}

} // namespace graft::importing
