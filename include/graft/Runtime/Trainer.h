// Training steps and evaluation over a data set.

#ifndef GRAFT_RUNTIME_TRAINER_H
#define GRAFT_RUNTIME_TRAINER_H

#include "graft/Runtime/Executor.h"
#include "graft/Runtime/LearningRate.h"

namespace graft::runtime {

struct TrainingOptions {
  int64_t globalBatchSize = 8;
  double epochs = 1;
  /// If positive, the length of the run, whatever `epochs` is.
  int64_t maxSteps = 0;
  Schedule schedule;
  bool shuffle = true;
  uint64_t seed = 42;
};

/// The objective's sums over some sequences, and the counts that they are divided by.
struct Loss {
  double sum = 0;
  /// In the order of the objective's metrics.
  std::array<double, kMaxMetrics> metricSums{};
  /// Those of them that were measured. Evaluation may lack some of those of training.
  std::bitset<kMaxMetrics> measured{};
  ExpertLoad expertLoad{};
  int64_t tokens = 0;
  int64_t supervisedTokens = 0;
  int64_t sequences = 0;
  /// That of `sum`.
  Normalizer normalizer = Normalizer::SupervisedTokens;

  int64_t count(Normalizer what) const;
  /// NaN if the count is zero: 0 would pass for a perfect model.
  double mean() const;
  /// Likewise, of the metric at `index` of `objective`.
  double meanOf(const Objective &objective, size_t index) const;
};

struct StepResult {
  /// From 1.
  int64_t step = 0;
  /// Before the update.
  Loss loss;
  /// Before clipping.
  double gradNorm = 0;
  double learningRate = 0;
  /// Whether the gradient was dropped for not being finite.
  bool skipped = false;
};

/// With the weights and moments, all that a run needs to go on: row order and dropout follow from
/// the step.
struct Progress {
  int64_t steps = 0;
  /// The steps that changed the weights.
  int32_t updates = 0;
  /// How many of the latest updates were skipped.
  int64_t skipsInARow = 0;
};

/// A step is `accumulateGradients`, then `applyGradients`. Neither allocates, and the device is
/// waited for once, at the end. On a mesh, all ranks take each step together, and get the same
/// results.
class Trainer {
public:
  /// `executor` and `dataset` must outlive this.
  Trainer(Executor &executor, const Dataset &dataset, const TrainingOptions &options);

  int64_t getTotalSteps() const { return totalSteps; }
  const Progress &getProgress() const { return progress; }
  void continueFrom(const Progress &earlier) { progress = earlier; }

  /// Leaves the gradient of the next step's mean loss in the parameters' state.
  void accumulateGradients();
  /// Ends the step. If its normalizer is zero, it changes neither weights nor optimizer state.
  StepResult applyGradients();
  /// Throws `Error` if training has left a model whose loss is not finite, as the last update can
  /// without any step showing it. It evaluates one row of that update's step.
  void checkResult();

private:
  Executor &executor;
  const Dataset &dataset;
  TrainingOptions options;
  RowOrder order;
  Packer packer;
  int64_t totalSteps;
  /// Of the step under way. Its sum is still on the device.
  Loss loss;
  Progress progress;
};

Loss evaluate(Executor &executor, const Dataset &dataset);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_TRAINER_H
