#include "MeshLinking.h"

#include <algorithm>

namespace graft::runtime {
namespace {

class Linker {
public:
  Linker(const std::vector<Program> &programs, const JsonValue &document)
      : programs(programs), mesh(programs.front().mesh), document(document) {}

  void checkAgreement() const {
    const Program &first = programs.front();
    for (const Program &program : programs)
      if (program.tokenCapacity != first.tokenCapacity || program.canTrain() != first.canTrain())
        document.fail("the ranks must agree on token_capacity, and on whether they train");
  }

  /// Returns the last virtual stage that sends no gradient back.
  int64_t checkPorts() const {
    using enum FunctionKind;
    int64_t firstWithGradient = 0;
    for (int64_t virtualStage = 1; virtualStage < mesh[Axis::Pipeline] * mesh.chunks;
         ++virtualStage) {
      const bool sendsGradient =
          portType(virtualStage, 0, Backward, Port::InputGradient).has_value();
      if (!sendsGradient && firstWithGradient != virtualStage - 1)
        document.fail("virtual stage ", virtualStage,
                      " has no input_gradient, but an earlier virtual stage has");
      if (!sendsGradient)
        firstWithGradient = virtualStage;
      for (int64_t index = 0; index < mesh[kStageAxes]; ++index) {
        checkCut(virtualStage, index, Evaluate, Port::Output, Port::Input);
        checkCut(virtualStage, index, Forward, Port::Output, Port::Input);
        checkCut(virtualStage, index, Backward, Port::OutputGradient, Port::InputGradient);
        if (portType(virtualStage, index, Backward, Port::InputGradient).has_value() !=
            sendsGradient)
          document.fail("only some ranks of virtual stage ", virtualStage,
                        " have an input_gradient");
      }
    }
    return firstWithGradient;
  }

  std::vector<WholeParameter> collectParameters() const {
    std::vector<WholeParameter> wholes;
    std::map<std::string, size_t> indexByName;
    for (const Program &program : programs)
      for (const Parameter &parameter : program.parameters) {
        const auto [entry, isNew] = indexByName.emplace(parameter.name, wholes.size());
        if (isNew)
          wholes.push_back({program.wholeType(parameter), {}});
        WholeParameter &whole = wholes[entry->second];
        whole.parts.push_back({mesh.positionAlong(Axis::All - kProgramAxes, 0, program.position),
                               parameter, program.typeOf(parameter.buffer)});
        const Parameter &common = whole.common();
        if (whole.type != program.wholeType(parameter) || common.keys != parameter.keys ||
            common.trainable != parameter.trainable || common.transposed != parameter.transposed ||
            common.stacking != parameter.stacking || common.pieces != parameter.pieces ||
            common.initBound != parameter.initBound ||
            common.roundingSeed != parameter.roundingSeed)
          document.fail("the ranks disagree on what ", parameter.name, " is");
      }
    for (const WholeParameter &whole : wholes)
      checkCovered(whole);
    return wholes;
  }

private:
  std::optional<TensorType> portType(int64_t virtualStage, int64_t pipeline, FunctionKind kind,
                                     Port port) const {
    MeshPosition position = mesh.positionAlong(kStageAxes, pipeline);
    position[Axis::Pipeline] = virtualStage % mesh[Axis::Pipeline];
    const Program &program = programs[mesh.indexAlong(kProgramAxes, position)];
    const auto function = program.functions.find({kind, virtualStage / mesh[Axis::Pipeline]});
    if (function == program.functions.end() || !function->second.ports.contains(port))
      return std::nullopt;
    return program.typeOf(function->second.ports.at(port));
  }

  /// The cut before `virtualStage`.
  void checkCut(int64_t virtualStage, int64_t pipeline, FunctionKind kind, Port before,
                Port after) const {
    const std::optional<TensorType> lhs = portType(virtualStage - 1, pipeline, kind, before);
    const std::optional<TensorType> rhs = portType(virtualStage, pipeline, kind, after);
    if (lhs != rhs)
      document.fail("a port between virtual stages ", virtualStage - 1, " and ", virtualStage,
                    " joins ", lhs ? lhs->str() : "nothing", " to ", rhs ? rhs->str() : "nothing");
  }

  /// Splits along different dims cover a tensor only if those of one dim do.
  void checkCovered(const WholeParameter &whole) const {
    std::map<int64_t, std::vector<Interval>> intervalsByDim;
    for (const ParameterPart &part : whole.parts) {
      const std::optional<Split> &split = part.parameter.split;
      if (!split)
        return;
      std::ranges::copy(split->intervals, std::back_inserter(intervalsByDim[split->dim]));
    }
    for (auto &[dim, intervals] : intervalsByDim) {
      std::ranges::sort(intervals, {}, &Interval::begin);
      int64_t covered = 0;
      for (const Interval &interval : intervals)
        if (interval.begin <= covered)
          covered = std::max(covered, interval.end);
      if (covered == whole.type.shape[dim])
        return;
    }
    document.fail("the ranks' parts do not cover ", whole.common().name);
  }

  const std::vector<Program> &programs;
  Mesh mesh;
  const JsonValue &document;
};

/// A limit may be known only to the stage that looks up the table.
std::optional<int64_t> tightest(const std::vector<Program> &programs,
                                std::optional<int64_t> Program::*member) {
  std::optional<int64_t> least;
  for (const Program &program : programs)
    if (const std::optional<int64_t> limit = program.*member)
      least = std::min(*limit, least.value_or(*limit));
  return least;
}

} // namespace

void linkRankPrograms(std::vector<Program> &programs, int64_t index, const JsonValue &document) {
  const Linker linker(programs, document);
  linker.checkAgreement();
  const int64_t firstVirtualStageWithGradient = linker.checkPorts();
  programs[index].wholeParameters = linker.collectParameters();
  for (Program &program : programs) {
    program.firstVirtualStageWithGradient = firstVirtualStageWithGradient;
    program.vocabulary = tightest(programs, &Program::vocabulary);
    program.maxPositions = tightest(programs, &Program::maxPositions);
  }
}

} // namespace graft::runtime
