#include "Traffic.h"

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
      if (instruction.starts)
        addCollective(instruction, *instruction.starts);
      else if (isOffloadCopy(instruction))
        add("offload", program.typeOf(instruction.outputs.front()), 1);
    }
  }

  std::map<std::string, Traffic> traffic;

private:
  void add(const std::string &axis, const TensorType &type, double share) {
    Traffic &sum = traffic[axis];
    if (type.hasTokenDim())
      sum.perToken += share * type.staticElements() * elementBytes(type.element) *
                      type.extent.factor / type.extent.shares / program.mesh[Axis::Context];
    else
      (isOnceAStep ? sum.perStep : sum.perMicroBatch) += share * type.bytes(0);
  }

  bool isOffloadCopy(const Instruction &instruction) const {
    const auto isOffloaded = [&](std::optional<BufferId> id) {
      return id && program.buffers[*id].isOffloaded();
    };
    return !instruction.outputs.empty() && (isOffloaded(instruction.outputs.front()) ||
                                            std::ranges::any_of(instruction.inputs, isOffloaded));
  }

  void addCollective(const Instruction &instruction, const CollectiveStart &start) {
    const double ranks = std::ssize(start.ranks);
    const double share = (start.kind == CollectiveKind::AllReduce ? 2 : 1) * (ranks - 1) / ranks;
    for (size_t index = 0; index < instruction.inputs.size(); ++index) {
      const BufferId whole = start.kind == CollectiveKind::AllGather
                                 ? instruction.outputs[index]
                                 : instruction.inputs[index].value();
      add(stringifyAxis(start.axis), program.typeOf(whole), share);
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
