#include "Traffic.h"

#include "Distributed/Groups.h"

#include <nlohmann/json.hpp>

namespace graft::runtime::planning {
namespace {

class TrafficCounter {
public:
  explicit TrafficCounter(const Program &program) : program(program) {}

  void add(FunctionKind kind, const Function &function) {
    using enum FunctionKind;
    isOnceAStep = kind == Prepare || kind == Reduce || kind == Update;
    for (const auto &[port, buffer] : function.ports)
      if (port == Port::Output || port == Port::InputGradient)
        add("pp", program.typeOf(buffer), 1);
    for (const Instruction &instruction : function.instructions) {
      if (instruction.op == "start")
        addCollective(instruction);
      else if (instruction.op == "offload" || instruction.op == "fetch")
        add("offload", program.typeOf(instruction.outputs.front()), 1);
    }
  }

  std::map<std::string, Traffic> traffic;

private:
  void add(const std::string &axis, const TensorType &type, double share) {
    Traffic &sum = traffic[axis];
    if (type.hasTokenDim())
      sum.perToken += share * type.staticElements() * elementBytes(type.element) /
                      (type.isTokenShard() ? program.mesh.tp : 1);
    else
      (isOnceAStep ? sum.perStep : sum.perMicroBatch) += share * type.bytes(0);
  }

  void addCollective(const Instruction &start) {
    const Group group = findGroup(start, program);
    const std::string axis = stringifyAxis(group.axis);
    const auto kind = start.attributes->at("kind").get<std::string>();
    const double ranks = std::ssize(group.ranks);
    const double share = (kind == "all_reduce" ? 2 : 1) * (ranks - 1) / ranks;
    for (size_t index = 0; index < start.inputs.size(); ++index) {
      const BufferId whole =
          kind == "all_gather" ? start.outputs[index] : start.inputs[index].value();
      add(axis, program.typeOf(whole), share);
    }
  }

  const Program &program;
  bool isOnceAStep = false;
};

} // namespace

std::map<std::string, Traffic> countTraffic(const Program &program) {
  TrafficCounter counter(program);
  for (const auto &[id, function] : program.functions)
    if (program.isInStep(id.kind))
      counter.add(id.kind, function);
  return std::move(counter.traffic);
}

} // namespace graft::runtime::planning
