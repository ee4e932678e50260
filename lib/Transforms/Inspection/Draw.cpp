#include "Utils/StepModule.h"

#include "graft/Dialect/ForeignOps.h"

#include "mlir/Support/FileUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/ToolOutputFile.h"

#include <map>
#include <set>

namespace graft {
#define GEN_PASS_DEF_DRAWPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

static StringRef getDrawnPath(Operation *op) {
  if (auto name = op->getLoc()->findInstanceOf<NameLoc>())
    return name.getName();
  auto path = op->getAttrOfType<StringAttr>("module");
  return path ? path.getValue() : "";
}

/// A number stays with the list that it indexes: `model`, `layers.3`, `mlp`.
static SmallVector<std::string> splitPath(StringRef path) {
  SmallVector<std::string> levels;
  for (StringRef part : llvm::split(path, '.')) {
    if (!levels.empty() && !part.empty() && llvm::all_of(part, llvm::isDigit))
      levels.back() += ("." + part).str();
    else if (!part.empty())
      levels.push_back(part.str());
  }
  return levels;
}

/// As a string of Graphviz, which gives a meaning to backslashes and to HTML's entities.
static std::string quote(StringRef text) {
  std::string quoted = "\"";
  for (char letter : text) {
    if (letter == '\n')
      quoted += "\\n";
    else if (letter == '&')
      quoted += "&amp;";
    else if (letter == '"' || letter == '\\')
      quoted += {'\\', letter};
    else
      quoted += letter;
  }
  return quoted + '"';
}

static std::string describe(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << getInstructionName(op);
  if (auto slot = op->getAttrOfType<FlatSymbolRefAttr>("slot"))
    stream << " " << llvm::join(ArrayRef(splitPath(slot.getValue())).take_back(3), ".");
  if (auto type = dyn_cast_if_present<RankedTensorType>(
          op->getNumResults() > 0 ? op->getResult(0).getType() : Type())) {
    stream << "\n";
    for (int64_t size : type.getShape())
      stream << (ShapedType::isDynamic(size) ? "tokens" : std::to_string(size)) << " x ";
    if (auto quantized = dyn_cast<QuantizedType>(type.getElementType()))
      stream << stringifyQuantizedFormat(quantized.getFormat());
    else
      stream << type.getElementType();
  }
  return text;
}

namespace {

struct Node {
  size_t id;
  std::string label;
  int64_t stage;
  /// Zero for a node that is one op.
  int64_t collapsedOps = 0;
};

/// A function, or a module within one.
struct Subgraph {
  std::map<std::string, Subgraph> groups;
  std::vector<Node> nodes;
};

class Picture {
public:
  Picture(const Mesh &mesh, int64_t depth, StringRef only) : mesh(mesh), depth(depth), only(only) {}

  void add(FuncOp function, int64_t stage);
  bool isEmpty() const { return nodeCount == 0; }
  void print(raw_ostream &stream) const;

private:
  size_t addNode(Operation *op, StringRef function, int64_t stage);
  void print(const Subgraph &group, raw_ostream &stream, int64_t &clusters) const;
  void printColour(int64_t stage, raw_ostream &stream) const;

  /// The nodes on either side of a virtual stage.
  struct Ports {
    std::set<size_t> readers;
    std::optional<size_t> writer;
  };

  Mesh mesh;
  int64_t depth;
  StringRef only;
  Subgraph root;
  size_t nodeCount = 0;
  std::set<std::pair<size_t, size_t>> edges;
  /// By function and virtual stage.
  std::map<std::pair<StringRef, int64_t>, Ports> ports;
};

struct DrawPass : graft::impl::DrawPassBase<DrawPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override;
};

} // namespace

size_t Picture::addNode(Operation *op, StringRef function, int64_t stage) {
  SmallVector<std::string> levels = splitPath(getDrawnPath(op));
  bool isCollapsed = depth > 0 && std::ssize(levels) >= depth;
  Subgraph *group = &root.groups[("@" + function).str()];
  for (const std::string &level : ArrayRef(levels).take_front(isCollapsed ? depth - 1 : SIZE_MAX))
    group = &group->groups[level];
  if (!isCollapsed)
    return group->nodes.emplace_back(Node{nodeCount++, describe(op), stage}).id;

  const std::string &name = levels[depth - 1];
  for (Node &node : group->nodes) {
    if (node.collapsedOps > 0 && node.label == name && node.stage == stage) {
      ++node.collapsedOps;
      return node.id;
    }
  }
  return group->nodes.emplace_back(Node{nodeCount++, name, stage, /*collapsedOps=*/1}).id;
}

void Picture::add(FuncOp function, int64_t stage) {
  VirtualStageName name = parseVirtualStageName(function.getName());
  Ports &virtualStage = ports[{name.function, name.chunk * mesh[Axis::Pipeline] + stage}];
  // What the neighbouring virtual stage sends is the first argument of @backward, and otherwise the
  // last.
  ArrayRef<BlockArgument> arguments = function.getArguments();
  ArrayRef<BlockArgument> received =
      name.function == kBackward ? arguments.take_front() : arguments.take_back();

  DenseMap<Operation *, size_t> nodes;
  for (Operation &op : function.front().without_terminator()) {
    StringRef path = getDrawnPath(&op);
    bool isWanted = only.empty() || (path.consume_front(only) && (path.empty() || path[0] == '.'));
    if (!isWanted || isa<ConstantOp>(op))
      continue;
    size_t node = nodes[&op] = addNode(&op, name.function, stage);
    for (Value operand : op.getOperands()) {
      auto producer = nodes.find(operand.getDefiningOp());
      if (producer != nodes.end() && producer->second != node)
        edges.emplace(producer->second, node);
      if (llvm::is_contained(received, operand))
        virtualStage.readers.insert(node);
    }
  }
  for (Value sent : function.front().getTerminator()->getOperands().take_front())
    if (auto producer = nodes.find(sent.getDefiningOp()); producer != nodes.end())
      virtualStage.writer = producer->second;
}

void Picture::printColour(int64_t stage, raw_ostream &stream) const {
  // Hue, saturation and value. The first stage is blue.
  double hue =
      std::fmod(0.6 + static_cast<double>(stage) / static_cast<double>(mesh[Axis::Pipeline]), 1);
  stream << "fillcolor=\"" << llvm::format("%.3f", hue) << " 0.3 1\"";
}

void Picture::print(const Subgraph &group, raw_ostream &stream, int64_t &clusters) const {
  for (const Node &node : group.nodes) {
    std::string label = node.label;
    if (node.collapsedOps > 0)
      label += "\n" + std::to_string(node.collapsedOps) + (node.collapsedOps == 1 ? " op" : " ops");
    stream << "n" << node.id << " [label=" << quote(label) << ", ";
    printColour(node.stage, stream);
    stream << "]\n";
  }
  for (const auto &[name, inner] : group.groups) {
    stream << "subgraph cluster" << clusters++ << " {\nlabel=" << quote(name) << "\n";
    print(inner, stream, clusters);
    stream << "}\n";
  }
}

void Picture::print(raw_ostream &stream) const {
  stream << "digraph step {\n"
         << "graph [fontname=sans, labeljust=l, style=rounded, color=gray, newrank=true]\n"
         << "node [fontname=sans, shape=box, style=\"filled,rounded\"]\n";
  int64_t clusters = 0;
  print(root, stream, clusters);
  for (int64_t stage = 0; mesh[Axis::Pipeline] > 1 && stage < mesh[Axis::Pipeline]; ++stage) {
    stream << "stage" << stage << " [label=\"stage " << stage << "\", ";
    printColour(stage, stream);
    stream << "]\n";
  }

  for (auto [from, to] : edges)
    stream << "n" << from << " -> n" << to << "\n";
  for (const auto &[key, virtualStage] : ports) {
    auto next = ports.find({key.first, key.second + (key.first == kBackward ? -1 : 1)});
    if (virtualStage.writer && next != ports.end())
      for (size_t reader : next->second.readers)
        stream << "n" << *virtualStage.writer << " -> n" << reader << " [style=dashed]\n";
  }
  stream << "}\n";
}

LogicalResult DrawPass::run(ModuleOp module) {
  markAllAnalysesPreserved();
  if (depth < 0)
    return emitModuleError(module) << "the depth must not be negative, but is " << depth.getValue();
  Picture picture(getMesh(module), depth, only);
  for (ModuleOp rank : getRankModules(module)) {
    // Tensor-parallel ranks have the same ops.
    if (getMesh(rank).indexAlong(kStageAxes, getPosition(rank)) != 0)
      continue;
    for (FuncOp function : rank.getOps<FuncOp>()) {
      StringRef name = parseVirtualStageName(function.getName()).function;
      bool isWanted = functions.empty() ? name == kForward || name == kBackward
                                        : llvm::is_contained(functions, name);
      if (isWanted && !function.isExternal())
        picture.add(function, getPosition(rank)[Axis::Pipeline]);
    }
  }
  if (picture.isEmpty())
    return emitModuleError(module)
           << "there is no op to draw; check `functions` and `only`, and that the IR was written "
           << "with --mlir-print-debuginfo, which keeps the modules' paths";

  std::string error;
  std::unique_ptr<llvm::ToolOutputFile> file = openOutputFile(output, &error);
  if (!file)
    return emitModuleError(module) << error;
  picture.print(file->os());
  file->os().flush();
  if (std::error_code code = file->os().error()) {
    file->os().clear_error();
    return emitModuleError(module) << "cannot write " << output << ": " << code.message();
  }
  file->keep();
  return success();
}
