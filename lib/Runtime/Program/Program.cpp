#include "graft/Runtime/Program.h"

#include <algorithm>

namespace graft::runtime {
namespace {

std::vector<int64_t> shapeInFiles(const Parameter &parameter, std::vector<int64_t> shape) {
  if (parameter.transposed)
    std::ranges::reverse(shape);
  return shape;
}

} // namespace

std::vector<int64_t> WholeParameter::storedShape() const {
  return shapeInFiles(common(), type.shape);
}

std::string Function::describeInstruction(size_t index) const {
  const Instruction &instruction = instructions[index];
  return instruction.op + (instruction.location.empty() ? "" : " at " + instruction.location) +
         " (" + name + ", instruction " + std::to_string(index) + ")";
}

const TensorType &Program::wholeType(const Parameter &parameter) const {
  if (parameter.whole)
    return *parameter.whole;
  return parameter.gathered ? *parameter.gathered : typeOf(parameter.buffer);
}

std::vector<int64_t> Program::storedShape(const Parameter &parameter) const {
  return shapeInFiles(parameter, wholeType(parameter).shape);
}

int64_t Program::countElements(bool trainable) const {
  int64_t count = 0;
  for (const WholeParameter &parameter : wholeParameters)
    if (parameter.common().trainable == trainable)
      count += parameter.type.staticElements();
  return count;
}

} // namespace graft::runtime
