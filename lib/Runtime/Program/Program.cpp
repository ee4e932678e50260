#include "graft/Runtime/Program.h"

#include "FileLayout.h"

namespace graft::runtime {

Axis Parameter::getShardAxis() const {
  return expertsSplit ? Axis::Shard - Axis::Expert : Axis::Shard;
}

DataPlace Parameter::findPlace(const Mesh &mesh, const MeshPosition &position) const {
  return {mesh.indexAlong(getShardAxis(), position), position[Axis::Expert]};
}

std::vector<MeshPosition> ParameterPart::listHolders(const Mesh &mesh) const {
  constexpr Axis kShared = Axis::All - kProgramAxes;
  std::vector<MeshPosition> holders(mesh[kShared]);
  for (int64_t index = 0; index < std::ssize(holders); ++index)
    holders[index] = mesh.positionAlong(kShared, index, position);
  return holders;
}

std::vector<int64_t> WholeParameter::storedShape() const {
  return FileLayout::of(common()).arrange(type.shape);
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
  return FileLayout::of(parameter).arrange(wholeType(parameter).shape);
}

int64_t Program::countElements(bool trainable) const {
  int64_t count = 0;
  for (const WholeParameter &parameter : wholeParameters)
    if (parameter.common().trainable == trainable)
      count += parameter.type.staticElements();
  return count;
}

} // namespace graft::runtime
