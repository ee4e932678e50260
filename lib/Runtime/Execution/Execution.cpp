// Calls a rank's functions: kernel by kernel, in replayed stretches, and in a pipeline's order.

#include "IO/ErrorPlace.h"

#include "graft/Runtime/Executor.h"

#include <algorithm>

namespace graft::runtime {
namespace {

using Clock = ExecutionListener::Clock;

Port portOf(const PipelineTransfer &transfer) {
  if (transfer.pass.backward)
    return transfer.sends ? Port::InputGradient : Port::OutputGradient;
  return transfer.sends ? Port::Output : Port::Input;
}

} // namespace

template <typename T>
void Executor::setArgument(const Instance &instance, Port port, std::span<const T> values) {
  backend.copyToDevice(addressOf(instance, port), std::as_bytes(values));
}

void Executor::prepare() { callIfPresent(FunctionKind::Prepare); }

void Executor::evaluate(MicroBatches &batches) {
  runPipeline(FunctionKind::Evaluate, batches, /*lossScale=*/0);
}

void Executor::forwardAndBackward(MicroBatches &batches, float lossScale) {
  runPipeline(FunctionKind::Forward, batches, lossScale);
}

void Executor::reduce() { callIfPresent(FunctionKind::Reduce); }

void Executor::update(float learningRate, int32_t updateNumber) {
  Instance &instance = instances.at(FunctionKind::Update).front();
  setArgument<float>(instance, Port::LearningRate, {&learningRate, 1});
  setArgument<int32_t>(instance, Port::Step, {&updateNumber, 1});
  call(instance);
  metrics.setGradNorm(addressOf(instance, Port::GradNorm));
}

void Executor::launch(Instance &instance, size_t index, const Rows &rows) {
  const Extent &extent = instance.function->instructions[index].extent;
  try {
    instance.launches[index].kernel->run(extents.rowsOf(extent, rows), workspace.get());
  } catch (...) {
    rethrowAt(instance.function->describeInstruction(index));
  }
}

void Executor::finishLaunch(const Instance &instance, size_t index) {
  try {
    if (communicator != nullptr)
      communicator->progress();
    if (listener != nullptr)
      backend.synchronize();
  } catch (...) {
    rethrowAt(instance.function->describeInstruction(index));
  }
  world.noteProgress();
}

void Executor::call(Instance &instance, const Rows &rows, size_t begin, size_t end) {
  if (listener != nullptr) {
    callTimed(instance, rows, begin, end);
    return;
  }
  size_t next = begin;
  const auto launchUpTo = [&](size_t stop) {
    for (; next < stop; ++next) {
      launch(instance, next, rows);
      finishLaunch(instance, next);
    }
  };
  const auto firstFrom = [&](size_t index) {
    return std::ranges::lower_bound(instance.stretches, index, {}, &Stretch::begin);
  };
  for (const Stretch &stretch : std::span(firstFrom(begin), firstFrom(replays ? end : begin))) {
    launchUpTo(stretch.begin);
    const auto launchAll = [&] {
      for (size_t index = stretch.begin; index < stretch.end; ++index)
        launch(instance, index, rows);
    };
    // By reference, since a copy would allocate.
    stretch.replayer->run(extents.rowsOf(stretch.extent, rows), std::cref(launchAll));
    for (; next < stretch.end; ++next)
      finishLaunch(instance, next);
  }
  launchUpTo(end);
}

void Executor::callTimed(Instance &instance, const Rows &rows, size_t begin, size_t end) {
  const Function &function = *instance.function;
  backend.synchronize();
  const Clock::time_point callStart = Clock::now();
  for (size_t index = begin; index < end; ++index) {
    const Clock::time_point start = Clock::now();
    launch(instance, index, rows);
    finishLaunch(instance, index);
    const Instruction &instruction = function.instructions[index];
    listener->onInstruction(instance.kind, instruction, extents.scopeOf(instruction.extent, rows),
                            {start, Clock::now()});
  }
  listener->onCall(function, rows, {callStart, Clock::now()});
}

void Executor::callIfPresent(FunctionKind kind) {
  if (const auto found = instances.find(kind); found != instances.end())
    call(found->second.front());
}

/// Under dual-batch overlap, each micro-batch of the schedule stands for a pair.
void Executor::runPipeline(FunctionKind forwardKind, MicroBatches &batches, float lossScale) {
  const int64_t atOnce = program.mesh.microBatchesAtOnce();
  const auto firstOf = [&](const PipelinePass &pass) { return pass.microBatch * atOnce; };
  const auto slotsOf = [&](const PipelinePass &pass) {
    const FunctionKind kind = pass.backward ? FunctionKind::Backward : forwardKind;
    return std::span(instances.at({kind, pass.chunk}))
        .subspan(pass.slot * atOnce, std::min(atOnce, batches.count() - firstOf(pass)));
  };
  const auto startAll = [&](const PipelineAction &action) {
    communicator->beginGroup();
    for (const PipelineTransfer &transfer : action.transfers())
      for (int64_t next = firstOf(transfer.pass); Instance &instance : slotsOf(transfer.pass))
        startTransfer(instance, portOf(transfer), batches.rowsOf(next++));
    communicator->endGroup();
  };
  const auto waitFor = [&](const PipelineAction &action) {
    for (const PipelineTransfer &transfer : action.transfers())
      for (const Instance &instance : slotsOf(transfer.pass))
        instance.transfers.at(portOf(transfer))->wait();
  };
  const PipelineSchedule &schedule =
      forwardKind == FunctionKind::Forward ? trainingSchedule : evaluationSchedule;
  schedule.forEachAction(ceilDiv(batches.count(), atOnce), [&](const PipelineAction &action) {
    switch (action.kind) {
    case PipelineAction::Kind::Call:
      runPass(slotsOf(action.pass), batches, firstOf(action.pass), lossScale);
      break;
    case PipelineAction::Kind::Start:
      startAll(action);
      // This cannot deadlock, since both ends start a transfer after the same tick.
      if (!overlapsTransfers)
        waitFor(action);
      break;
    case PipelineAction::Kind::Wait:
      if (overlapsTransfers)
        waitFor(action);
      break;
    }
  });
}

void Executor::runPass(std::span<Instance> slots, MicroBatches &batches, int64_t first,
                       float lossScale) {
  const std::map<Port, BufferId> &ports = slots.front().function->ports;
  for (int64_t next = first; const Instance &instance : slots) {
    if (ports.contains(Port::LossScale))
      setArgument<float>(instance, Port::LossScale, {&lossScale, 1});
    if (instance.function->columns.empty())
      continue;
    const MicroBatch batch = batches.read(next++);
    for (const auto &[column, buffer] : instance.function->columns)
      backend.copyToDevice(addressOf(buffer, instance.areaOffsetBytes),
                           std::as_bytes(extents.takeOwn(batch.column(column))));
  }

  // The second of a pair lags by one turn, as Turns.h shows.
  const std::vector<size_t> &turns = slots.front().turns;
  for (size_t round = 0; round < turns.size(); ++round)
    for (size_t slot = 0; slot < slots.size() && slot <= round; ++slot)
      if (const size_t turn = round - slot; turn + 1 < turns.size())
        call(slots[slot], batches.rowsOf(first + static_cast<int64_t>(slot)), turns[turn],
             turns[turn + 1]);

  // Copied now, since the backward pass may reuse its buffer.
  if (ports.contains(Port::Loss))
    for (const Instance &instance : slots)
      metrics.addLoss(addressOf(instance, Port::Loss));
}

void Executor::startTransfer(Instance &instance, Port port, const Rows &rows) {
  const TensorType &type = program.typeOf(instance.function->ports.at(port));
  instance.transfers.at(port)->start(countBytes(type, extents.rangeOf(type.extent, rows).size()));
}

} // namespace graft::runtime
