// Sets a rank up: its memory and its kernels. Execution.cpp runs them.

#include "graft/Runtime/Executor.h"

#include "ActionKernel.h"
#include "Distributed/Groups.h"
#include "IO/ErrorPlace.h"
#include "MeshInstructions.h"
#include "OffloadInstructions.h"
#include "TileLoop.h"
#include "Turns.h"

#include <algorithm>

namespace graft::runtime {
namespace {

/// Replaying fewer launches than this would save nothing.
constexpr size_t kMinStretch = 4;
/// A communicator is heard only between stretches, and keeps the host from running far ahead.
constexpr size_t kMaxStretchOnMesh = 32;

Backend::Memory allocate(Backend &backend, int64_t bytes, std::string_view purpose) {
  try {
    return bytes == 0 ? nullptr : backend.allocate(bytes);
  } catch (...) {
    rethrowAt(purpose);
  }
}

/// A share of the tokens and the context have rows of their own. The rank's tell every other
/// extent.
Extent findRowsToReplayOn(const Instruction &instruction) {
  return instruction.extent.hasRows() ? instruction.extent : Extent();
}

void checkInside(const Program &program, BufferId buffer, int64_t offsetBytes, int64_t bytes) {
  if (offsetBytes < 0 || bytes > program.bytesOf(buffer) - offsetBytes)
    throw InputError(program.path, ": a copy of ", bytes, " bytes at ", offsetBytes,
                     " goes outside buffer ", buffer);
}

} // namespace

Executor::Executor(const Program &program, Backend &backend, Communicator *communicator,
                   const std::string &offloadFolder)
    : program(program), backend(backend), communicator(communicator),
      world(communicator != nullptr ? communicator->getWorld() : singleProcess()),
      trainingSchedule(program.getSchedule(/*training=*/true)),
      evaluationSchedule(program.getSchedule(/*training=*/false)),
      extents(program.position[Axis::Tensor], program.tokenCapacity,
              program.position[Axis::Context], program.mesh[Axis::Context]),
      metrics(backend), expertLoad(program, backend) {
  // First, so that the check of free memory counts the transport's buffers.
  if (communicator != nullptr)
    communicator->connect(listGroups(program));
  if (communicator != nullptr && program.mesh[Axis::Tensor] > 1)
    tensorGroup =
        communicator->createExchange(ranksAlong(Axis::Tensor, program.mesh, program.position));

  placeInstances();
  checkMemory();
  state = allocate(backend, program.stateBytes, "the weights and optimizer state");
  activations = allocate(backend, activationBytes, "the activations");
  if (offloadedBytes != 0)
    offloaded = backend.allocateOffloaded(offloadedBytes, offloadFolder);
  for (auto &[id, slots] : instances)
    for (Instance &instance : slots) {
      createKernels(instance);
      createStretches(instance);
      createTransfers(instance);
    }
  workspace = allocate(backend, workspaceBytes, "the kernels' workspace");
  for (const Constant &constant : program.constants)
    storeBytes(constant.buffer, 0, std::as_bytes(std::span(constant.values)));
}

void Executor::store(BufferId buffer, const ElementReader &read) {
  const Buffer &place = program.buffers[buffer];
  if (!place.isOffloaded()) {
    backend.store(tensorOf(buffer), read);
    return;
  }
  // By way of the activations, which have room for a weight that is ever fetched.
  if (program.bytesOf(buffer) > activationBytes)
    throw InputError("it is offloaded, but larger than the activations");
  backend.store({place.type, activations.get()}, read);
  const std::unique_ptr<Copy> copy = offloaded->createCopy(OffloadedMemory::Direction::Offload,
                                                           activations.get(), place.offsetBytes);
  copy->start(program.bytesOf(buffer));
  copy->wait();
}

void Executor::storeBytes(BufferId buffer, int64_t offsetBytes, std::span<const std::byte> bytes) {
  checkInside(program, buffer, offsetBytes, std::ssize(bytes));
  if (const Buffer &place = program.buffers[buffer]; place.isOffloaded())
    offloaded->write(place.offsetBytes + offsetBytes, bytes);
  else
    backend.copyToDevice(addressOf(buffer) + offsetBytes, bytes);
}

std::vector<std::byte> Executor::fetch(BufferId buffer) const {
  std::vector<std::byte> bytes(program.bytesOf(buffer));
  fetchBytes(buffer, 0, bytes);
  return bytes;
}

void Executor::fetchBytes(BufferId buffer, int64_t offsetBytes, std::span<std::byte> bytes) const {
  checkInside(program, buffer, offsetBytes, std::ssize(bytes));
  if (const Buffer &place = program.buffers[buffer]; place.isOffloaded())
    offloaded->read(place.offsetBytes + offsetBytes, bytes);
  else
    backend.copyToHost(bytes, addressOf(buffer) + offsetBytes);
}

void Executor::finish() {
  backend.synchronize();
  activations.reset();
  workspace.reset();
}

/// The workspace comes on top, but only the kernels know its size, and they need the arenas.
void Executor::checkMemory() const {
  const std::optional<int64_t> freeBytes = backend.getFreeBytes();
  const int64_t neededBytes = program.stateBytes + activationBytes;
  if (freeBytes && neededBytes > *freeBytes)
    throw Error("too little device memory: the job needs at least ", neededBytes, " bytes (",
                program.stateBytes, " for the weights and optimizer state, ", activationBytes,
                " for the activations), but ", *freeBytes, " are free");
}

/// Training, evaluation and the other functions never run at the same time, so all start at 0.
void Executor::placeInstances() {
  using enum FunctionKind;
  const int64_t weightBytes = roundUp(program.offloadedWeightBytes, kBufferAlignment);
  offloadedBytes = weightBytes + program.offloadedActivationBytes;
  for (const FunctionKind kind : {Prepare, Reduce, Update})
    if (const auto found = program.functions.find(kind); found != program.functions.end()) {
      instances[kind].push_back({kind, &found->second, 0, weightBytes});
      activationBytes = std::max(activationBytes, found->second.activationBytes);
    }
  placeVirtualStages(evaluationSchedule, {Evaluate});
  if (program.canTrain())
    placeVirtualStages(trainingSchedule, {Forward, Backward});
}

void Executor::placeVirtualStages(const PipelineSchedule &schedule,
                                  std::initializer_list<FunctionKind> kinds) {
  constexpr int64_t kMaxOffsetBytes = int64_t{1} << 60;
  int64_t end = 0;
  int64_t offloadedEnd = program.offloadedWeightBytes;
  for (int64_t chunk = 0; chunk < program.mesh.chunks; ++chunk)
    for (int64_t slot = 0; slot < program.countAreas(schedule, chunk); ++slot) {
      const int64_t offsetBytes = roundUp(end, kBufferAlignment);
      const int64_t offloadedOffsetBytes = roundUp(offloadedEnd, kBufferAlignment);
      offloadedEnd = offloadedOffsetBytes + program.offloadedActivationBytes;
      if (std::max(offsetBytes, offloadedOffsetBytes) > kMaxOffsetBytes)
        throw InputError(program.path, ": the activations are too large");
      for (const FunctionKind kind : kinds) {
        const Function &function = program.functions.at({kind, chunk});
        instances[{kind, chunk}].push_back({kind, &function, offsetBytes, offloadedOffsetBytes});
        end = offsetBytes + function.activationBytes;
      }
    }
  activationBytes = std::max(activationBytes, end);
  offloadedBytes = std::max(offloadedBytes, offloadedEnd);
}

KernelRequest Executor::makeRequest(const Instruction &instruction,
                                    const Instance &instance) const {
  KernelRequest request{
      instruction.op, {}, {}, instruction.attributes.get(), program.tokenCapacity};
  request.tensorGroup = instruction.exchanges ? tensorGroup.get() : nullptr;
  request.location = instruction.location;
  for (const std::optional<BufferId> &input : instruction.inputs)
    request.inputs.push_back(input ? std::optional(tensorOf(*input, instance.areaOffsetBytes))
                                   : std::nullopt);
  for (const BufferId output : instruction.outputs)
    request.outputs.push_back(tensorOf(output, instance.areaOffsetBytes));
  return request;
}

std::unique_ptr<Kernel> Executor::createMetric(size_t metric, const KernelRequest &request) {
  const std::optional<Tensor> value = request.inputs.size() == 1 ? request.inputs[0] : std::nullopt;
  if (!value || value->type != TensorType{ElementType::F32, {}} || !request.outputs.empty())
    throw InputError("expected one f32 scalar, and no output");
  return kernelOf(
      [this, metric, data = value->data](int64_t) { metrics.addToMetric(metric, data); });
}

void Executor::createKernels(Instance &instance) {
  const Function &function = *instance.function;
  std::shared_ptr<ExpertExchange> &experts = expertExchanges[instance.areaOffsetBytes];
  if (!experts)
    experts = std::make_shared<ExpertExchange>(program, backend, communicator);
  MeshInstructions meshInstructions(program, function, backend, communicator, *experts);
  OffloadInstructions offloadInstructions(
      program, offloaded.get(),
      {activations.get() + instance.areaOffsetBytes, instance.offloadedOffsetBytes});
  const auto createLaunch = [&](const Instruction &instruction) -> Launch {
    if (instruction.body)
      return {createTileLoop(instruction, backend, [&](const Instruction &inner) {
        return makeRequest(inner, instance);
      })};
    if (std::unique_ptr<Kernel> kernel = offloadInstructions.createKernel(instruction))
      return {std::move(kernel)};
    KernelRequest request = makeRequest(instruction, instance);
    if (std::unique_ptr<Kernel> kernel = meshInstructions.createKernel(instruction, request))
      return {std::move(kernel)};
    if (instruction.metric)
      return {createMetric(*instruction.metric, request)};
    return {createKernelOn(backend, instruction.extent, std::move(request)),
            /*isReplayable=*/!instruction.exchanges};
  };

  for (const Instruction &instruction : function.instructions) {
    Launch launch;
    try {
      launch = createLaunch(instruction);
      if (expertLoad.counts(instruction))
        launch = {
            expertLoad.watch(instruction, std::move(launch.kernel),
                             addressOf(instruction.outputs.back(), instance.areaOffsetBytes))};
      if (instruction.extent.kind == ExtentKind::Received)
        launch = {experts->onReceivedRows(instruction.extent, std::move(launch.kernel))};
      if (&instruction == &function.instructions.back()) {
        meshInstructions.finish();
        offloadInstructions.finish();
      }
    } catch (...) {
      rethrowAt(program.path, ": ", function.describeInstruction(instance.launches.size()));
    }
    workspaceBytes = std::max(workspaceBytes, launch.kernel->workspaceBytes());
    instance.launches.push_back(std::move(launch));
    world.noteProgress();
  }
  instance.turns = findTurns(program, function);
}

void Executor::createStretches(Instance &instance) {
  const std::vector<Launch> &launches = instance.launches;
  const std::vector<Instruction> &instructions = instance.function->instructions;
  const size_t maxSize = communicator != nullptr ? kMaxStretchOnMesh : launches.size();
  size_t begin = 0;
  while (begin < launches.size()) {
    const Extent extent = findRowsToReplayOn(instructions[begin]);
    size_t end = begin;
    while (end < std::min(begin + maxSize, launches.size()) && launches[end].isReplayable &&
           findRowsToReplayOn(instructions[end]) == extent &&
           (end == begin || !std::ranges::binary_search(instance.turns, end)))
      ++end;
    if (end - begin >= kMinStretch)
      if (std::unique_ptr<Replayer> replayer = backend.createReplayer())
        instance.stretches.push_back({begin, end, extent, std::move(replayer)});
    begin = std::max(end, begin + 1);
  }
}

void Executor::createTransfers(Instance &instance) {
  for (const auto &[port, buffer] : instance.function->ports) {
    const std::optional<int64_t> peer = findPeer(port, program);
    if (!peer)
      continue;
    if (communicator == nullptr)
      throw Error("a pipeline needs a communicator");
    instance.transfers[port] = communicator->createTransfer(
        {.sends = port == Port::Output || port == Port::InputGradient,
         .peer = *peer,
         .data = addressOf(buffer, instance.areaOffsetBytes),
         .maxBytes = program.bytesOf(buffer),
         .ranks = ranksAlong(Axis::Pipeline, program.mesh, program.position)});
  }
}

Tensor Executor::tensorOf(BufferId buffer, int64_t areaOffsetBytes) const {
  return {program.typeOf(buffer), addressOf(buffer, areaOffsetBytes)};
}

std::byte *Executor::addressOf(BufferId buffer, int64_t areaOffsetBytes) const {
  const Buffer &place = program.buffers[buffer];
  if (place.isOffloaded())
    throw InputError("buffer ", buffer, " is offloaded, so only a copy can use it");
  return (place.arena == Arena::State ? state.get() : activations.get() + areaOffsetBytes) +
         place.offsetBytes;
}

std::byte *Executor::addressOf(const Instance &instance, Port port) const {
  return addressOf(instance.function->ports.at(port), instance.areaOffsetBytes);
}

} // namespace graft::runtime
