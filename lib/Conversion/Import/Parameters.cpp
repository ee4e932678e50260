#include "Parameters.h"
#include "Element.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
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

LogicalResult Parameters::nameArguments(Block &body, ArrayRef<std::string> names) {
  const auto weights = llvm::filter_to_vector(body.getArguments(), [](BlockArgument argument) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    return type && isa<FloatType>(type.getElementType());
  });
  if (!names.empty() && names.size() != weights.size())
    return body.getParentOp()->emitError() << "names has " << names.size() << " entries, but "
                                           << weights.size() << " arguments are weights";
  llvm::StringSet<> taken = {"", "forward"};
  for (auto [index, weight] : llvm::enumerate(weights)) {
    const std::string name = names.empty() ? getOwnName(weight) : names[index];
    if (!taken.insert(name).second)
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
  return declare(name, resource.getType());
}

void Parameters::nameLayer(Operation *layer, Value weight) {
  auto read = weight.getDefiningOp<ReadOp>();
  if (!read)
    return;
  const auto [owner, leaf] = read.getSlot().rsplit('.');
  const bool isMainWeight = llvm::is_contained({"weight", "kernel", "embedding"}, leaf);
  std::string path(isMainWeight ? owner : read.getSlot());
  // A module has one adapter, which could not serve both a table and the head that is tied to it.
  const std::pair use(read.getSlot(), layer->getName());
  while (modules.try_emplace(path, use).first->second != use)
    path += "_tied";
  auto name = StringAttr::get(layer->getContext(), path);
  layer->setInherentAttr(StringAttr::get(layer->getContext(), "module"), name);
  layer->setLoc(NameLoc::get(name, layer->getLoc()));
}

void Parameters::freeze(Value value) {
  if (auto read = value.getDefiningOp<ReadOp>())
    freeze(read.getSlot());
}

bool Parameters::freeze(StringRef name) {
  ParameterOp parameter = declarations.lookup(name);
  if (parameter)
    parameter.setTrainable(false);
  return parameter != nullptr;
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
