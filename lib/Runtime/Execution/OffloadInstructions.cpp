#include "OffloadInstructions.h"

#include "ActionKernel.h"

#include "graft/Runtime/Error.h"

namespace graft::runtime {

using Direction = OffloadedMemory::Direction;

std::unique_ptr<Kernel> OffloadInstructions::createKernel(const Instruction &instruction) {
  if (instruction.op == "offload")
    return createCopy(instruction, Direction::Offload);
  if (instruction.op == "fetch")
    return createCopy(instruction, Direction::Fetch);
  if (instruction.op == "await")
    return createAwait(instruction);
  return nullptr;
}

void OffloadInstructions::finish() const {
  if (!inFlight.empty())
    throw InputError("the copy to buffer ", inFlight.begin()->first, " is never awaited");
}

std::unique_ptr<Kernel> OffloadInstructions::createCopy(const Instruction &instruction,
                                                        Direction direction) {
  const std::optional<BufferId> input =
      instruction.inputs.size() == 1 ? instruction.inputs.front() : std::nullopt;
  if (!input || instruction.outputs.size() != 1)
    throw InputError("expected one input and one output");
  const Buffer &source = program.buffers[*input];
  const Buffer &destination = program.buffers[instruction.outputs.front()];
  const Buffer &near = direction == Direction::Offload ? source : destination;
  const Buffer &far = direction == Direction::Offload ? destination : source;
  const bool fetchesWeight = direction == Direction::Fetch && far.arena == Arena::OffloadedWeights;
  if (near.arena != Arena::Activations || near.type != far.type ||
      (far.arena != Arena::OffloadedActivations && !fetchesWeight))
    throw InputError("expected an activation, and an offloaded buffer of its type");

  std::unique_ptr<Copy> copy =
      memory->createCopy(direction, areas.activations + near.offsetBytes,
                         far.offsetBytes + (fetchesWeight ? 0 : areas.offloadedOffsetBytes));
  if (!inFlight.emplace(instruction.outputs.front(), copy.get()).second)
    throw InputError("a copy to its output is already in flight");
  return kernelOf([copy = std::move(copy), &type = near.type, &shard = shard](int64_t tokens) {
    copy->start(shard.countBytes(type, tokens));
  });
}

std::unique_ptr<Kernel> OffloadInstructions::createAwait(const Instruction &instruction) {
  const std::optional<BufferId> destination =
      instruction.inputs.size() == 2 ? instruction.inputs.front() : std::nullopt;
  if (!destination || !inFlight.contains(*destination) || !instruction.outputs.empty())
    throw InputError("expected the output and the input of a copy that is in flight");
  return kernelOf([copy = inFlight.extract(*destination).mapped()](int64_t) { copy->wait(); });
}

} // namespace graft::runtime
