// The model's own parameters that an adapter trains and saves: whole modules, and biases.

#include "Adapters.h"

#include <map>

using namespace mlir;
using namespace graft;

using Uses = SmallVector<OpOperand *>;

/// Ops of tied modules read one parameter, and each knows it by its own module's name.
static std::string getNameAt(const OpOperand &use, ParameterOp parameter) {
  StringRef name = parameter.getSymName();
  std::string own = (getModulePath(use.getOwner()) + "." + name.rsplit('.').second).str();
  ArrayAttr keys = parameter.getKeysAttr();
  return keys && llvm::is_contained(keys.getAsValueRange<StringAttr>(), own) ? own : name.str();
}

/// The uses of one of the model's parameters, by the name that they know it by.
static std::map<std::string, Uses> groupUses(ParameterOp parameter, ArrayRef<ReadOp> reads) {
  std::map<std::string, Uses> groups;
  if (parameter.getInitBound())
    return groups;
  // A saved module's file has all of its parameters, used or not.
  if (reads.empty())
    groups[parameter.getSymName().str()];
  for (ReadOp read : reads)
    for (OpOperand &use : read->getUses())
      groups[getNameAt(use, parameter)].push_back(&use);
  return groups;
}

SmallVector<std::string> graft::listParameterNames(ModuleOp module) {
  SmallVector<std::string> names;
  for (auto &[parameter, reads] : collectParameterReads(module))
    for (const auto &[name, uses] : groupUses(parameter, reads))
      names.push_back(name);
  return names;
}

/// The outermost saved module that has this parameter. Empty if there is none.
static StringRef findSavedModule(StringRef name, ArrayRef<TargetMatcher> saved) {
  for (size_t dot = name.find('.'); dot != StringRef::npos; dot = name.find('.', dot + 1))
    for (const TargetMatcher &matcher : saved)
      if (matcher.matches(name.take_front(dot)))
        return name.take_front(dot);
  return "";
}

static ParameterOp createCopy(ParameterOp original, StringRef name, StringRef key) {
  Builder builder(original);
  ParameterOp copy =
      createAdapterParameter(original.getLoc(), name, original.getTensorType().getShape());
  copy.setKeysAttr(builder.getStrArrayAttr({(kPeftPrefix + key).str()}));
  copy.setTransposed(original.getTransposed());
  copy.setPiecesAttr(original.getPiecesAttr());
  copy.setResized(original.getResized());
  copy.setNoDecay(original.getNoDecay());
  copy.setInitKeysAttr(original.getKeys().value_or(builder.getStrArrayAttr(original.getSymName())));
  copy->setDiscardableAttrs(original->getDiscardableAttrDictionary());
  return copy;
}

static void readInstead(ParameterOp copy, ArrayRef<OpOperand *> uses) {
  DenseMap<Operation *, Value> replacements;
  for (OpOperand *use : uses) {
    Operation *read = use->get().getDefiningOp();
    Value &replacement = replacements[read];
    ImplicitLocOpBuilder builder(read->getLoc(), read);
    if (!replacement)
      replacement = buildRead(builder, copy);
    use->set(replacement);
  }
}

LogicalResult graft::copyIntoAdapter(ModuleOp module, ArrayRef<TargetMatcher> saved,
                                     TrainedBiases biases, const DenseSet<StringRef> &targets) {
  // Null for a parameter that stays the model's.
  auto copyIfTrained = [&](ParameterOp original, StringRef name) -> ParameterOp {
    if (StringRef path = findSavedModule(name, saved); !path.empty())
      return createCopy(original, (path + ".modules_to_save" + name.substr(path.size())).str(),
                        name);
    auto [path, leaf] = name.rsplit('.');
    if (leaf != "bias" || biases == TrainedBiases::None || !original.getTrainable())
      return nullptr;
    if (targets.contains(path)) {
      std::string wrapped = (path + ".base_layer.bias").str();
      return createCopy(original, wrapped, wrapped);
    }
    return biases == TrainedBiases::All ? createCopy(original, name, name) : nullptr;
  };

  for (auto &[original, reads] : collectParameterReads(module)) {
    bool isCopied = false;
    for (const auto &[name, uses] : groupUses(original, reads)) {
      ParameterOp copy = copyIfTrained(original, name);
      if (!copy)
        continue;
      OpBuilder(original).insert(copy);
      // Quantization freezes a weight; anything else that is frozen is a buffer.
      if (!original.getTrainable() && isFloatTensor(original.getType()))
        return emitError(original.getLoc())
               << "cannot train and save '" << name << "', which the model keeps fixed";
      readInstead(copy, uses);
      isCopied = true;
    }
    if (isCopied && llvm::all_of(reads, [](ReadOp read) { return read->use_empty(); })) {
      for (ReadOp read : reads)
        read.erase();
      original.erase();
    }
  }
  return success();
}
