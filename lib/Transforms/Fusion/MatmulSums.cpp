#include "MatmulSums.h"

using namespace mlir;
using namespace graft;

template <typename Op> static void readSingle(Op op, Value bias, MatmulSums &product) {
  product.sums.push_back({.inputs = {op.getInput()},
                          .weights = {op.getWeight()},
                          .bias = bias,
                          .addend = op.getAddend(),
                          .result = op.getResult()});
  if (op.getModuleAttr())
    product.modules.push_back(op.getModuleAttr());
}

static void readJoint(JointMatmulOp op, MatmulSums &product) {
  product.transposed = op.getTransposed();
  llvm::append_range(product.modules, op.getModules());
  int64_t first = 0;
  for (auto [index, count] : llvm::enumerate(op.getTerms())) {
    product.sums.push_back({.inputs = llvm::to_vector<2>(op.getInputs().slice(first, count)),
                            .weights = llvm::to_vector<2>(op.getWeights().slice(first, count)),
                            .bias = op.getBiasOf(index),
                            .addend = op.getAddendOf(index),
                            .scale = cast<FloatAttr>(op.getScales()[index]).getValueAsDouble(),
                            .result = op.getResult(index)});
    first += count;
  }
}

Value MatmulSums::getFirstInput(Operation *op) {
  return isa_and_present<LinearOp, MatmulOp, JointMatmulOp>(op) ? op->getOperand(0) : nullptr;
}

std::optional<MatmulSums> MatmulSums::of(Operation *op) {
  if (!getFirstInput(op))
    return std::nullopt;
  MatmulSums product;
  product.locations.push_back(op->getLoc());
  if (auto linear = dyn_cast<LinearOp>(op)) {
    product.transposed = true;
    readSingle(linear, linear.getBias(), product);
  } else if (auto matmul = dyn_cast<MatmulOp>(op)) {
    readSingle(matmul, /*bias=*/nullptr, product);
  } else {
    readJoint(cast<JointMatmulOp>(op), product);
  }
  return product;
}

void MatmulSums::appendNames(const MatmulSums &other) {
  llvm::append_range(modules, other.modules);
  llvm::append_range(locations, other.locations);
}

static bool isWithin(StringRef path, StringRef parent) {
  return path.consume_front(parent) && (path.empty() || path.front() == '.');
}

/// Named for the innermost module that has all the parts, since a program keeps only one name.
static Location joinLocations(Builder builder, ArrayRef<Location> parts) {
  std::optional<StringRef> parent;
  for (Location part : parts) {
    auto name = part->findInstanceOf<NameLoc>();
    if (name && !parent)
      parent = name.getName();
    while (name && !parent->empty() && !isWithin(name.getName(), *parent))
      parent = parent->contains('.') ? parent->rsplit('.').first : "";
  }
  if (!parent || parent->empty())
    return builder.getFusedLoc(parts);
  return NameLoc::get(builder.getStringAttr(*parent));
}

JointMatmulOp MatmulSums::build(Operation *place) const {
  SmallVector<Value> inputs, weights, biases, addends, results;
  SmallVector<int64_t> terms, biased, added;
  SmallVector<double> scales;
  for (const MatmulSum &sum : sums) {
    llvm::append_range(inputs, sum.inputs);
    llvm::append_range(weights, sum.weights);
    if (sum.bias) {
      biases.push_back(sum.bias);
      biased.push_back(std::ssize(results));
    }
    if (sum.addend) {
      addends.push_back(sum.addend);
      added.push_back(std::ssize(results));
    }
    terms.push_back(std::ssize(sum.inputs));
    scales.push_back(sum.scale);
    results.push_back(sum.result);
  }
  OpBuilder builder(place);
  auto joint = JointMatmulOp::create(builder, joinLocations(builder, locations),
                                     ValueRange(results).getTypes(), inputs, weights, biases,
                                     addends, transposed, terms, builder.getF64ArrayAttr(scales),
                                     biased, added, builder.getArrayAttr(modules));
  for (auto [old, replacement] : llvm::zip(results, joint.getSums()))
    old.replaceAllUsesWith(replacement);
  return joint;
}
