#include "Liveness.h"

#include "graft/Support/Layout.h"

#include <algorithm>

namespace graft::runtime::planning {
namespace {

bool isResult(Port port) {
  return port == Port::Loss || port == Port::GradNorm || port == Port::Output ||
         port == Port::InputGradient;
}

/// A value lives from the write to an offset until the last read before the next such write.
class Tracer {
public:
  explicit Tracer(const Program &program) : program(program) {}

  Liveness trace(const std::vector<const Function *> &functions) && {
    // The host may fill in arguments as early, and fetch results as late, as it likes.
    liveness.moments.push_back({functions.front()});
    for (const Function *each : functions) {
      for (const auto &[column, buffer] : each->columns)
        write(buffer, nullptr);
      for (const auto &[port, buffer] : each->ports)
        if (!isResult(port))
          write(buffer, nullptr);
    }
    std::vector<size_t> results;
    for (const Function *each : functions) {
      function = each;
      for (const Instruction &instruction : function->instructions)
        visit(instruction);
      for (const auto &[port, buffer] : function->ports)
        if (const std::optional<size_t> value = find(buffer); value && isResult(port))
          results.push_back(*value);
    }
    liveness.moments.push_back({functions.back()});
    extend(results);
    sumLiveBytes();
    return std::move(liveness);
  }

private:
  int64_t now() const { return std::ssize(liveness.moments) - 1; }

  std::optional<size_t> find(std::optional<BufferId> id) const {
    if (!id || program.buffers[*id].arena != Arena::Activations)
      return std::nullopt;
    const auto found = latestByOffset.find(program.buffers[*id].offsetBytes);
    return found != latestByOffset.end() ? std::optional(found->second) : std::nullopt;
  }

  void read(std::optional<BufferId> id) {
    if (const std::optional<size_t> value = find(id)) {
      liveness.buffers[*value].last = now();
      touched.push_back(*value);
    }
  }

  void write(BufferId id, const Instruction *writer) {
    if (program.buffers[id].arena != Arena::Activations)
      return;
    // In place, the two values are one buffer.
    if (const std::optional<size_t> old = find(id))
      liveness.buffers[*old].last = std::min(liveness.buffers[*old].last, now() - 1);
    latestByOffset[program.buffers[id].offsetBytes] = liveness.buffers.size();
    touched.push_back(liveness.buffers.size());
    liveness.buffers.push_back(
        {writer, roundUp(program.bytesOf(id), kBufferAlignment), now(), now()});
  }

  void extend(const std::vector<size_t> &values) {
    for (const size_t value : values)
      liveness.buffers[value].last = now();
  }

  void visit(const Instruction &instruction) {
    liveness.moments.push_back({function, &instruction});
    const size_t firstTouched = touched.size();
    for (const std::optional<BufferId> &input : instruction.inputs)
      read(input);
    for (const BufferId output : instruction.outputs)
      write(output, &instruction);

    if (instruction.body)
      visitBody(instruction, firstTouched);
    else if (instruction.starts)
      inFlight[instruction.starts->id] = listTouchedFrom(firstTouched);
    else if (instruction.ends)
      extend(inFlight[*instruction.ends]);
  }

  /// What enters or leaves the loop is needed by every tile.
  void visitBody(const Instruction &loop, size_t firstTouched) {
    const size_t firstInside = liveness.buffers.size();
    for (const BufferId argument : loop.body->arguments)
      write(argument, &loop);
    for (const Instruction &instruction : loop.body->instructions)
      visit(instruction);
    liveness.moments.push_back({function, &loop});
    std::vector<size_t> outside = listTouchedFrom(firstTouched);
    std::erase_if(outside, [&](size_t value) { return value >= firstInside; });
    extend(outside);
    for (const BufferId result : loop.body->results)
      read(result);
  }

  std::vector<size_t> listTouchedFrom(size_t first) const {
    return {touched.begin() + static_cast<ptrdiff_t>(first), touched.end()};
  }

  void sumLiveBytes() {
    std::vector<int64_t> changes(liveness.moments.size() + 1);
    for (const LiveBuffer &buffer : liveness.buffers) {
      changes[buffer.first] += buffer.bytes;
      changes[buffer.last + 1] -= buffer.bytes;
    }
    int64_t live = 0;
    for (size_t index = 0; index < liveness.moments.size(); ++index)
      liveness.moments[index].liveBytes = live += changes[index];
    liveness.peak = std::ranges::max_element(liveness.moments, {}, &Moment::liveBytes) -
                    liveness.moments.begin();
  }

  const Program &program;
  const Function *function = nullptr;
  Liveness liveness;
  /// These hold indices into `liveness.buffers`.
  std::map<int64_t, size_t> latestByOffset;
  std::vector<size_t> touched;
  std::map<int64_t, std::vector<size_t>> inFlight;
};

void addVirtualStage(BusiestPhase &phase, Liveness liveness, int64_t slots) {
  phase.liveBytes += slots * liveness.getPeakBytes();
  for (const LiveBuffer &buffer : liveness.listLiveAtPeak())
    if (buffer.writer != nullptr && buffer.writer->starts)
      phase.communicationBytes += slots * buffer.bytes;
  if (phase.liveness.moments.empty() || liveness.getPeakBytes() > phase.liveness.getPeakBytes()) {
    phase.liveness = std::move(liveness);
    phase.microBatchesInFlight = slots;
  }
}

BusiestPhase traceVirtualStages(const Program &program, const std::vector<FunctionKind> &kinds) {
  const PipelineSchedule schedule = program.getSchedule(kinds.front() == FunctionKind::Forward);
  BusiestPhase phase;
  for (int64_t chunk = 0; chunk < program.mesh.chunks; ++chunk) {
    std::vector<const Function *> functions;
    functions.reserve(kinds.size());
    for (const FunctionKind kind : kinds)
      functions.push_back(&program.functions.at({kind, chunk}));
    addVirtualStage(phase, Tracer(program).trace(functions), program.countAreas(schedule, chunk));
  }
  return phase;
}

} // namespace

std::vector<LiveBuffer> Liveness::listLiveAtPeak() const {
  std::vector<LiveBuffer> live = buffers;
  std::erase_if(live, [&](const LiveBuffer &it) { return it.first > peak || it.last < peak; });
  return live;
}

BusiestPhase findBusiestPhase(const Program &program) {
  using enum FunctionKind;
  std::vector<BusiestPhase> phases;
  if (program.canTrain())
    phases.push_back(traceVirtualStages(program, {Forward, Backward}));
  phases.push_back(traceVirtualStages(program, {Evaluate}));
  for (const FunctionKind kind : {Prepare, Reduce, Update})
    if (const auto found = program.functions.find(kind); found != program.functions.end())
      addVirtualStage(phases.emplace_back(), Tracer(program).trace({&found->second}), /*slots=*/1);
  return std::move(*std::ranges::max_element(phases, {}, &BusiestPhase::liveBytes));
}

} // namespace graft::runtime::planning
