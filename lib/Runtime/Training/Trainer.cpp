#include "graft/Runtime/Trainer.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Random.h"

#include <cmath>
#include <limits>

namespace graft::runtime {
namespace {

/// Enough to fill micro-batches well. It is fixed, so that no option changes a held-out loss.
constexpr int64_t kEvaluationRowsPackedTogether = 256;

int64_t countSteps(const TrainingOptions &options, int64_t stepsPerEpoch) {
  if (options.maxSteps > 0)
    return options.maxSteps;
  const double steps = std::ceil(options.epochs * static_cast<double>(stepsPerEpoch));
  if (steps > std::numeric_limits<int32_t>::max())
    throw InputError(options.epochs, " epochs make too many steps");
  return static_cast<int64_t>(steps);
}

void countTokens(const Dataset &dataset, std::span<const int64_t> rows, Loss &loss) {
  loss.sequences += std::ssize(rows);
  for (const int64_t row : rows) {
    loss.tokens += dataset.length(row);
    loss.supervisedTokens += dataset.supervisedTokens(row);
  }
}

Packer createPacker(const Program &program, const Dataset &dataset, const RowOrder &order) {
  return {dataset, program.microBatchCapacity(), order.maxRowsPerStep(), program.mesh,
          program.dataIndex()};
}

Metrics addUp(Metrics sums, const Metrics &more) {
  sums.loss += more.loss;
  std::ranges::transform(sums.declared, more.declared, sums.declared.begin(), std::plus());
  sums.measured |= more.measured;
  sums.expertLoad = sums.expertLoad.join(more.expertLoad);
  return sums;
}

/// Tensor-parallel ranks all have the same loss, so only the first of them counts. Of a metric,
/// every rank has a partial sum.
void sumOverRanks(const Executor &executor, Metrics own, Loss &loss) {
  if (executor.getProgram().position[Axis::Tensor] != 0)
    own.loss = 0;
  const Metrics all = executor.getWorld().reduce(own, addUp);
  loss.sum = all.loss;
  loss.metricSums = all.declared;
  loss.measured = all.measured;
  loss.expertLoad = all.expertLoad;
}

double averageOver(int64_t count, double sum) {
  return count == 0 ? std::numeric_limits<double>::quiet_NaN() : sum / static_cast<double>(count);
}

} // namespace

int64_t Loss::count(Normalizer what) const {
  switch (what) {
  case Normalizer::SupervisedTokens:
    return supervisedTokens;
  case Normalizer::Tokens:
    return tokens;
  case Normalizer::Sequences:
    break;
  }
  return sequences;
}

double Loss::mean() const { return averageOver(count(normalizer), sum); }

double Loss::meanOf(const Objective &objective, size_t index) const {
  return averageOver(count(objective.metrics[index].normalizer), metricSums[index]);
}

Trainer::Trainer(Executor &executor, const Dataset &dataset, const TrainingOptions &options)
    : executor(executor), dataset(dataset), options(options),
      order(dataset.rowCount(), options.globalBatchSize,
            options.shuffle ? std::optional(options.seed) : std::nullopt),
      packer(createPacker(executor.getProgram(), dataset, order)),
      totalSteps(countSteps(options, order.stepsPerEpoch())) {}

void Trainer::accumulateGradients() {
  const int64_t step = progress.steps + 1;
  const std::span<const int64_t> rows = order.rowsOf(step);
  loss = {.normalizer = executor.getProgram().objective.normalizer};
  countTokens(dataset, rows, loss);
  if (loss.count(loss.normalizer) == 0)
    return;

  // One divisor for the whole step, so that how its rows are packed does not weight them.
  const auto lossScale = static_cast<float>(1 / static_cast<double>(loss.count(loss.normalizer)));
  packer.pack(rows, deriveKey(options.seed, RandomStream::Dropout, step));
  executor.forwardAndBackward(packer, lossScale);
  executor.reduce();
}

StepResult Trainer::applyGradients() {
  StepResult result;
  result.step = ++progress.steps;
  result.loss = loss;
  result.learningRate = options.schedule.rateAt(result.step, totalSteps);
  if (loss.count(loss.normalizer) == 0)
    return result;

  executor.update(static_cast<float>(result.learningRate), progress.updates + 1);
  executor.prepare();
  Metrics metrics = executor.readMetrics();
  metrics.expertLoad = executor.readExpertLoad();
  sumOverRanks(executor, metrics, result.loss);
  result.gradNorm = metrics.gradNorm;
  // The norm is the same on all ranks, so they agree.
  result.skipped = !std::isfinite(result.gradNorm);
  if (result.skipped) {
    ++progress.skipsInARow;
  } else {
    ++progress.updates;
    progress.skipsInARow = 0;
  }
  return result;
}

void Trainer::checkResult() {
  if (progress.updates == 0 && progress.skipsInARow > 0)
    throw Error("nothing was saved, since the gradient was not finite in any step");
  if (progress.updates == 0)
    return;
  const int64_t step = progress.steps - progress.skipsInARow;
  const std::span<const int64_t> rows = order.rowsOf(step);
  const auto row = std::ranges::find_if(
      rows, [&](int64_t candidate) { return dataset.supervisedTokens(candidate) > 0; });
  if (row == rows.end())
    return;
  packer.pack(std::span(row, 1));
  executor.evaluate(packer);
  Loss after;
  sumOverRanks(executor, executor.readMetrics(), after);
  if (!std::isfinite(after.sum))
    throw Error("nothing was saved, since the loss is not finite after step ", step,
                "; try a lower learning rate");
}

Loss evaluate(Executor &executor, const Dataset &dataset) {
  RowOrder order(dataset.rowCount(), kEvaluationRowsPackedTogether, std::nullopt);
  Packer packer = createPacker(executor.getProgram(), dataset, order);
  Loss loss{.normalizer = executor.getProgram().objective.normalizer};
  Metrics sums;
  for (int64_t group = 1; group <= order.stepsPerEpoch(); ++group) {
    const std::span<const int64_t> rows = order.rowsOf(group);
    countTokens(dataset, rows, loss);
    packer.pack(rows);
    executor.evaluate(packer);
    // Each group is waited for, so that no single wait grows with the data set.
    sums = addUp(sums, executor.readMetrics());
  }
  sumOverRanks(executor, sums, loss);
  return loss;
}

} // namespace graft::runtime
