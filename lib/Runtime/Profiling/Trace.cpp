#include "Trace.h"

#include "IO/File.h"

#include <nlohmann/json.hpp>

namespace graft::runtime {
namespace {

using nlohmann::ordered_json;

constexpr size_t kMaxSteps = 3;
/// Shared out among the ranks.
constexpr size_t kMaxSpans = 100'000;

/// A damaged program can put any bytes into a name.
std::string format(const ordered_json &event) {
  return event.dump(-1, ' ', false, ordered_json::error_handler_t::replace);
}

std::string describeRank(const Program &program, int64_t rank) {
  const MeshPosition &place = program.position;
  const std::string name = "rank " + std::to_string(rank);
  const std::string context =
      program.mesh[Axis::Context] > 1 ? ", cp " + std::to_string(place[Axis::Context]) : "";
  return program.mesh.ranks() == 1
             ? name
             : name + " (tp " + std::to_string(place[Axis::Tensor]) + context + ", pp " +
                   std::to_string(place[Axis::Pipeline]) + ", dp " +
                   std::to_string(program.mesh.indexAlong(Axis::Data, place)) + ")";
}

} // namespace

Trace::Trace(const Program &program, World &world)
    : program(program), world(world), maxSpans(kMaxSpans / world.size()) {
  // Machines' clocks differ, so each rank counts from a moment at which all meet.
  world.max(0);
  origin = ExecutionListener::Clock::now();
}

void Trace::addInstruction(const Instruction &instruction, double flops, Period period) {
  if (steps.size() < kMaxSteps && instructions.size() < maxSpans)
    instructions.push_back({&instruction, flops, period});
}

void Trace::addCall(const Function &function, int64_t tokens, Period period) {
  if (steps.size() < kMaxSteps && calls.size() < maxSpans)
    calls.push_back({&function, tokens, period});
}

void Trace::addStep(int64_t step, Period period) {
  if (steps.size() < kMaxSteps)
    steps.push_back({step, period});
}

std::string Trace::formatEvents() const {
  // Viewers pair a process with the thread of its own number, and keep 0 for the idle task.
  const int64_t process = world.rank() + 1;
  std::string text = format({{"name", "process_name"},
                             {"ph", "M"},
                             {"pid", process},
                             {"args", {{"name", describeRank(program, world.rank())}}}});
  const auto add = [&](const char *category, const std::string &name, Period period,
                       const ordered_json &arguments) {
    using Microseconds = std::chrono::duration<double, std::micro>;
    text += ",\n" + format({{"name", name},
                            {"cat", category},
                            {"ph", "X"},
                            {"ts", Microseconds(period.start - origin).count()},
                            {"dur", Microseconds(period.end - period.start).count()},
                            {"pid", process},
                            {"tid", process},
                            {"args", arguments}});
  };
  for (const StepSpan &span : steps)
    add("step", "step " + std::to_string(span.step), span.period, {{"step", span.step}});
  for (const CallSpan &span : calls)
    add("function", span.function->name, span.period, {{"tokens", span.tokens}});
  for (const InstructionSpan &span : instructions)
    add("instruction", span.instruction->op, span.period,
        {{"module", span.instruction->location}, {"flops", span.flops}});
  return text;
}

void Trace::write(const std::string &path) const {
  std::string events = formatEvents();
  if (world.rank() != 0) {
    world.sendValue(0, events.size());
    world.send(0, std::as_bytes(std::span(events)));
    return;
  }
  StagedFile file(path);
  const auto append = [&](std::string_view text) { file.append(std::as_bytes(std::span(text))); };
  append("{\"traceEvents\": [\n");
  append(events);
  for (int64_t rank = 1; rank < world.size(); ++rank) {
    events.resize(world.receiveValue<size_t>(rank));
    world.receive(rank, std::as_writable_bytes(std::span(events)));
    append(",\n");
    append(events);
  }
  append("\n]}\n");
  file.commit();
}

} // namespace graft::runtime
