#include "Profile.h"

#include <algorithm>
#include <cctype>
#include <iomanip>
#include <sstream>

namespace graft::runtime {
namespace {

/// Variadic ops take hundreds.
constexpr size_t kMaxOperandsShown = 4;
/// Modules with less of a step's time than this get no line of their own.
constexpr double kMinModuleShare = 0.001;

template <typename Operand>
std::string formatTypes(const std::vector<Operand> &operands, const Program &program) {
  std::string text;
  for (size_t index = 0; index < std::min(operands.size(), kMaxOperandsShown); ++index) {
    const std::optional<BufferId> buffer = operands[index];
    text += (index == 0 ? "" : ", ") + (buffer ? program.typeOf(*buffer).str() : "none");
  }
  return operands.size() > kMaxOperandsShown ? text + ", ..." : text;
}

/// The module that `location` names and those above it, outermost first. Numbers become `*`.
std::vector<std::string> listModules(const std::string &location) {
  std::vector<std::string> paths;
  std::istringstream parts(location.empty() ? "(no module)" : location);
  for (std::string part; std::getline(parts, part, '.');) {
    if (!part.empty() && part.find_first_not_of("0123456789") == std::string::npos)
      part = "*";
    // A name must not break a line, or give orders to a terminal.
    std::ranges::replace_if(part, [](unsigned char letter) { return std::iscntrl(letter); }, ' ');
    paths.push_back(paths.empty() ? part : paths.back() + "." + part);
  }
  return paths;
}

/// Costs under labels. Each includes those below it.
class CostTree {
public:
  void add(const std::vector<std::string> &labels, const Measurement &cost) {
    size_t node = 0;
    for (const std::string &label : labels) {
      const auto [child, isNew] = nodes[node].children.try_emplace(label, nodes.size());
      node = child->second;
      if (isNew)
        nodes.push_back({label});
      nodes[node].cost += cost;
    }
  }

  /// Calls `visit(label, cost, repeatsChild)` for each, slowest first among siblings. It returns
  /// whether it showed the label, and those below are then indented further.
  template <typename Visit>
  void forEach(const Visit &visit, size_t node = 0, const std::string &indent = "") const {
    std::vector<size_t> children;
    for (const auto &[label, child] : nodes[node].children)
      children.push_back(child);
    std::ranges::sort(children, {}, [&](size_t child) {
      return std::pair(-nodes[child].cost.seconds, std::string_view(nodes[child].label));
    });
    for (const size_t child : children) {
      const Node &entry = nodes[child];
      const bool repeatsChild =
          entry.children.size() == 1 &&
          nodes[entry.children.begin()->second].cost.calls == entry.cost.calls;
      const bool isShown = visit(indent + entry.label, entry.cost, repeatsChild);
      forEach(visit, child, isShown ? indent + "  " : indent);
    }
  }

private:
  struct Node {
    std::string label;
    Measurement cost = {};
    std::map<std::string, size_t> children = {};
  };

  std::vector<Node> nodes = {Node{}};
};

double percentOf(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

class StepTable {
public:
  StepTable(const Measurement &steps, double flopsPerSecond)
      : steps(steps), flopsPerSecond(flopsPerSecond) {
    text << std::fixed;
  }

  void addHeading(std::string_view title) {
    text << "\n   ms/step   share     GFLOP  of limit  " << title << '\n';
  }

  void addLine(const std::string &label, const Measurement &cost) {
    const auto count = static_cast<double>(steps.calls);
    text << std::setprecision(2) << std::setw(10) << 1e3 * cost.seconds / count
         << std::setprecision(1) << std::setw(7) << percentOf(cost.seconds, steps.seconds) << '%';
    if (cost.flops > 0)
      text << std::setprecision(3) << std::setw(10) << 1e-9 * cost.flops / count
           << std::setprecision(1) << std::setw(9)
           << percentOf(cost.flops / flopsPerSecond, cost.seconds) << '%';
    else
      text << std::setw(10) << '-' << std::setw(10) << '-';
    text << "  " << label << '\n';
  }

  std::string str() const { return text.str(); }

private:
  Measurement steps;
  double flopsPerSecond;
  std::ostringstream text;
};

} // namespace

Measurement &Measurement::operator+=(const Measurement &other) {
  calls += other.calls;
  seconds += other.seconds;
  flops += other.flops;
  return *this;
}

void Profile::clear() {
  costs.clear();
  steps = {};
}

Measurement Profile::sumInstructions() const {
  Measurement sum;
  for (const auto &[instruction, cost] : costs)
    sum += cost;
  return sum;
}

ElementType Profile::findMatmulType() const {
  double narrowFlops = 0;
  for (const auto &[instruction, cost] : costs)
    if (cost.flops > 0 &&
        program.typeOf(instruction->inputs.front().value()).element == ElementType::BF16)
      narrowFlops += cost.flops;
  return 2 * narrowFlops > sumInstructions().flops ? ElementType::BF16 : ElementType::F32;
}

std::string Profile::formatByTypes() const {
  CostTree tree;
  for (const auto &[instruction, cost] : costs)
    tree.add({instruction->op, formatTypes(instruction->inputs, program) + " -> " +
                                   formatTypes(instruction->outputs, program)},
             cost);
  const double totalSeconds = sumInstructions().seconds;
  std::ostringstream table;
  table << std::fixed << "  seconds   share    calls  op\n";
  tree.forEach([&](const std::string &label, const Measurement &cost, bool) {
    table << std::setprecision(3) << std::setw(9) << cost.seconds << std::setprecision(1)
          << std::setw(7) << percentOf(cost.seconds, totalSeconds) << '%' << std::setw(9)
          << cost.calls << "  " << label << '\n';
    return true;
  });
  return table.str();
}

std::string Profile::formatSteps(double flopsPerSecond) const {
  CostTree byOp;
  CostTree byModule;
  for (const auto &[instruction, cost] : costs) {
    byOp.add({instruction->op}, cost);
    byModule.add(listModules(instruction->location), cost);
  }
  const Measurement instructions = sumInstructions();

  StepTable table(steps, flopsPerSecond);
  table.addHeading("op");
  byOp.forEach([&](const std::string &label, const Measurement &cost, bool) {
    table.addLine(label, cost);
    return true;
  });
  table.addLine("(between ops)", {.seconds = steps.seconds - instructions.seconds});
  table.addHeading("module");
  byModule.forEach([&](const std::string &label, const Measurement &cost, bool repeatsChild) {
    const bool isShown = !repeatsChild && cost.seconds >= kMinModuleShare * steps.seconds;
    if (isShown)
      table.addLine(label, cost);
    return isShown;
  });
  table.addHeading("total");
  table.addLine("whole step", {.seconds = steps.seconds, .flops = instructions.flops});
  return table.str();
}

} // namespace graft::runtime
