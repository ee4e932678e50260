#ifndef GRAFT_LIB_RUNTIME_PROFILING_PROFILE_H
#define GRAFT_LIB_RUNTIME_PROFILING_PROFILE_H

#include "graft/Runtime/Program.h"

#include <unordered_map>

namespace graft::runtime {

struct Measurement {
  int64_t calls = 0;
  double seconds = 0;
  /// Only the necessary ones.
  double flops = 0;

  Measurement &operator+=(const Measurement &other);
};

/// Sums the costs of a program's instructions, and sets them out in tables, slowest first.
class Profile {
public:
  explicit Profile(const Program &program) : program(program) {}

  void add(const Instruction &instruction, const Measurement &cost) { costs[&instruction] += cost; }
  /// Its seconds include what lies between the instructions.
  void addStep(double seconds) { steps += {1, seconds}; }
  void clear();

  /// The type in which most of the FLOPs were computed.
  ElementType findMatmulType() const;
  /// All calls by op, and within an op by operand types.
  std::string formatByTypes() const;
  /// The mean step by op and by module, against the limit that `flopsPerSecond` sets.
  std::string formatSteps(double flopsPerSecond) const;
  int64_t countSteps() const { return steps.calls; }

private:
  Measurement sumInstructions() const;

  const Program &program;
  std::unordered_map<const Instruction *, Measurement> costs;
  Measurement steps;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_PROFILING_PROFILE_H
