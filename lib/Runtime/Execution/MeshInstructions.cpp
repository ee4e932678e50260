#include "MeshInstructions.h"

#include "ActionKernel.h"
#include "AllToAll.h"

#include "graft/Runtime/Error.h"

#include <algorithm>

namespace graft::runtime {
namespace {

/// Whether the ranks' `part`s, end to end, make `whole`.
bool arePartsOf(const TensorType &part, const TensorType &whole, const CollectiveRequest &request,
                const Mesh &mesh) {
  const int64_t ranks = std::ssize(request.ranks);
  if (part.hasTokenDim() || whole.hasTokenDim())
    return isShareOf(part, whole) && request.axis == Axis::Tensor && ranks == mesh[Axis::Tensor];
  const bool isPacked = part.element == ElementType::U8 && isQuantized(whole.element);
  return (isPacked || (part.element == whole.element && !isQuantized(part.element))) &&
         part.bytes(0) * ranks >= whole.bytes(0);
}

CollectiveOperand makeOperand(const Tensor &input, const Tensor &output,
                              const CollectiveRequest &request, const Mesh &mesh) {
  const bool gathers = request.kind == CollectiveKind::AllGather;
  const TensorType &part = gathers ? input.type : output.type;
  const TensorType &whole = gathers ? output.type : input.type;
  const bool fits = request.kind == CollectiveKind::AllReduce
                        ? part == whole && !whole.extent.isShare()
                        : arePartsOf(part, whole, request, mesh);
  if (!fits)
    throw InputError("among ", request.ranks.size(), " ranks, ", input.type.str(), " can't give ",
                     output.type.str());

  const bool perToken = whole.hasTokenDim();
  if (gathers) {
    const int64_t bytes =
        perToken ? whole.staticElements() * elementBytes(whole.element) : whole.bytes(0);
    return {ElementType::U8, input.data, output.data, perToken, bytes, part.bytes(0)};
  }
  if (whole.element != ElementType::F32 && whole.element != ElementType::BF16)
    throw InputError("only f32 and bf16 can be summed, not ", whole.str());
  return {whole.element,          input.data,           output.data, perToken,
          whole.staticElements(), part.staticElements()};
}

/// A transport may write a gather's parts whole, so its output needs room past its end.
void addRoomForParts(const Instruction &start, const CollectiveRequest &collective,
                     const Program &program, const Function &function,
                     std::vector<Tensor> &outputs) {
  for (size_t index = 0; index < collective.operands.size(); ++index) {
    const CollectiveOperand &operand = collective.operands[index];
    const int64_t bytes = std::ssize(collective.ranks) * collective.partBytes(operand, 0);
    const Buffer &buffer = program.buffers[start.outputs[index]];
    if (bytes <= program.bytesOf(buffer))
      continue;
    if (buffer.arena != Arena::Activations || buffer.offsetBytes + bytes > function.activationBytes)
      throw InputError("output ", index, " needs room for ", bytes, " bytes in the activations");
    outputs[index].type = {ElementType::U8, {bytes}};
  }
}

void checkOutputsApart(const KernelRequest &request, std::span<const Tensor> outputs,
                       const Program &program) {
  const auto overlap = [&](const Tensor &lhs, const Tensor &rhs) {
    const auto endOf = [&](const Tensor &tensor) {
      return tensor.data + tensor.type.bytes(program.tokenCapacity);
    };
    return std::less()(lhs.data, endOf(rhs)) && std::less()(rhs.data, endOf(lhs));
  };
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Tensor &output = outputs[index];
    const auto meetsOutput = [&](const std::optional<Tensor> &other) {
      return other && overlap(output, *other);
    };
    if (std::ranges::any_of(request.inputs, meetsOutput) ||
        std::ranges::any_of(outputs.first(index),
                            [&](const Tensor &other) { return overlap(output, other); }))
      throw InputError("output ", index, " overlaps another operand");
  }
}

} // namespace

std::unique_ptr<Kernel> MeshInstructions::createKernel(const Instruction &instruction,
                                                       const KernelRequest &request) {
  if (instruction.starts)
    return createStart(instruction, request);
  if (instruction.ends)
    return createWait(*instruction.ends);
  if (request.op == "shard_tokens")
    return createShardTokens(request);
  if (request.op == "count_received")
    return experts.createCount(request);
  return nullptr;
}

void MeshInstructions::finish() const {
  if (!inFlight.empty())
    throw InputError("collective ", inFlight.begin()->first, " is never waited for");
}

std::unique_ptr<Collective> MeshInstructions::createCollective(const Instruction &instruction,
                                                               const KernelRequest &request) const {
  const CollectiveStart &start = instruction.starts.value();
  if (start.kind == CollectiveKind::AllToAll) {
    checkOutputsApart(request, request.outputs, program);
    if (start.axis == Axis::Expert)
      return experts.createAllToAll(start, request);
    return createAllToAll(start, request, program, backend, *communicator);
  }
  CollectiveRequest collective{
      start.kind, start.axis, start.ranks, {}, instruction.extent.capacity(program.tokenCapacity)};
  const size_t count = request.inputs.size();
  if (count == 0 || request.outputs.size() < count || request.outputs.size() > count + 1)
    throw InputError("expected an output for each input, and at most one more");
  for (size_t index = 0; index < count; ++index) {
    const std::optional<Tensor> &input = request.inputs[index];
    if (!input)
      throw InputError("input ", index, " is missing");
    collective.operands.push_back(
        makeOperand(*input, request.outputs[index], collective, program.mesh));
  }
  const bool isStaged = request.outputs.size() > count;
  const int64_t stagingBytes = isStaged ? request.outputs.back().type.bytes(0) : 0;
  if (stagingBytes < collective.stagingBytes())
    throw InputError("it needs ", collective.stagingBytes(), " bytes of staging, but has ",
                     stagingBytes);
  collective.staging = isStaged ? request.outputs.back().data : nullptr;
  std::vector<Tensor> outputs = request.outputs;
  if (collective.kind == CollectiveKind::AllGather)
    addRoomForParts(instruction, collective, program, function, outputs);
  checkOutputsApart(request, outputs, program);
  return communicator->createCollective(collective);
}

std::unique_ptr<Kernel> MeshInstructions::createStart(const Instruction &instruction,
                                                      const KernelRequest &request) {
  if (communicator == nullptr)
    throw InputError("a collective needs a mesh");
  std::unique_ptr<Collective> created = createCollective(instruction, request);
  const int64_t id = instruction.starts.value().id;
  if (!inFlight.emplace(id, created.get()).second)
    throw InputError("collective ", id, " is already in flight");
  return kernelOf([created = std::move(created)](int64_t length) { created->start(length); });
}

std::unique_ptr<Kernel> MeshInstructions::createWait(int64_t id) {
  const auto started = inFlight.extract(id);
  if (started.empty())
    throw InputError("collective ", id, " is not in flight");
  return kernelOf([collective = started.mapped()](int64_t) { collective->wait(); });
}

std::unique_ptr<Kernel> MeshInstructions::createShardTokens(const KernelRequest &request) const {
  const std::optional<Tensor> input = request.inputs.size() == 1 ? request.inputs[0] : std::nullopt;
  if (!input || request.outputs.size() != 1 || !isShareOf(request.outputs[0].type, input->type))
    throw InputError("expected one input of all tokens, and its shard as the output");
  checkOutputsApart(request, request.outputs, program);
  const int64_t tokenBytes = input->type.staticElements() * elementBytes(input->type.element);
  return kernelOf([&backend = backend, &program = program, source = input->data,
                   destination = request.outputs[0].data, tokenBytes](int64_t length) {
    const Interval range =
        findShare(length, program.position[Axis::Tensor], program.mesh[Axis::Tensor]);
    backend.copyOnDevice(destination, source + range.begin * tokenBytes, range.size() * tokenBytes);
  });
}

} // namespace graft::runtime
