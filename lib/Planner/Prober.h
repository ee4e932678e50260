#ifndef GRAFT_LIB_PLANNER_PROBER_H
#define GRAFT_LIB_PLANNER_PROBER_H

#include "Task.h"

#include "graft/Planner/Planner.h"
#include "graft/Transforms/ModelShape.h"
#include "graft/Transforms/Statistics.h"

#include <deque>

namespace graft::planner {

/// Ends a search whose cause of failure has been emitted as a diagnostic.
struct CompilationFailed : std::exception {};

/// What all candidates are compiled from.
struct Source {
  mlir::ModuleOp graph;
  /// Each candidate overwrites its axes and settings.
  TrainPipelineOptions &options;
  const TrainPipelineHooks &hooks;
  /// Whether to build each candidate's kernels, to learn its needs.
  bool measures = true;
};

/// Compiles candidates and measures their needs, each once. Throws `CompilationFailed`, or the
/// runtime's errors.
class Prober {
public:
  Prober(const Source &source, Task task) : source(source), task(std::move(task)) {}

  /// The result lasts as long as this.
  const Probe &probe(const Candidate &candidate);
  bool fits(const Probe &probe) const;
  /// Emits the warnings, remarks and statistics of the choice's compilation.
  Plan finish(Choice choice);

  const Task &getTask() const { return task; }
  /// Known from the first probe on.
  const ModelShape &getShape() const { return *shape; }
  /// For a question about another task on the same graph.
  Prober withTask(Task other) const { return {source, std::move(other)}; }

private:
  struct Compiled {
    Candidate candidate;
    mlir::OwningOpRef<mlir::ModuleOp> module = {};
    std::string program = {};
    std::vector<mlir::Diagnostic> diagnostics = {};
    StatisticsReport statistics = {};
  };

  Compiled compile(const Candidate &candidate);
  mlir::LogicalResult runPasses(Compiled &compiled);
  void suggestMeshes(Compiled &compiled) const;
  void emitDiagnostics(Compiled &compiled);
  int countThreads(const Mesh &mesh) const;

  Source source;
  Task task;
  std::optional<ModelShape> shape;
  std::deque<Probe> probes;
  /// Programs can be large, so only the likeliest choice keeps its own: the last that fitted.
  std::optional<Compiled> kept;
};

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_PROBER_H
