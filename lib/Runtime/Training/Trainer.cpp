#include "graft/Runtime/Trainer.h"

#include "Data/RandomStreams.h"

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
  for (const int64_t row : rows) {
    loss.tokens += dataset.length(row);
    loss.supervisedTokens += dataset.supervisedTokens(row);
  }
}

Packer createPacker(const Program &program, const Dataset &dataset, const RowOrder &order) {
  return {dataset, program.tokenCapacity, order.maxRowsPerStep(), program.mesh,
          program.position.dp};
}

/// Tensor-parallel ranks all have the same loss, so only the first of them counts.
void sumOverRanks(const Executor &executor, Loss &loss) {
  World &world = executor.getWorld();
  loss.sum = world.reduce(executor.getProgram().position.tp == 0 ? loss.sum : 0, std::plus());
  loss.correctTokens = world.reduce(loss.correctTokens, std::plus());
}

void addMetrics(const Metrics &metrics, Loss &loss) {
  loss.sum += metrics.loss;
  loss.correctTokens += metrics.correctTokens;
}

double averageOver(int64_t tokens, double sum) {
  return tokens == 0 ? std::numeric_limits<double>::quiet_NaN() : sum / static_cast<double>(tokens);
}

} // namespace

double Loss::mean() const { return averageOver(supervisedTokens, sum); }

double Loss::accuracy() const {
  return averageOver(supervisedTokens, static_cast<double>(correctTokens));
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
  loss = {};
  countTokens(dataset, rows, loss);
  if (loss.supervisedTokens == 0)
    return;

  // One divisor for the whole step, so that how its rows are packed does not weight them.
  const auto lossScale = static_cast<float>(1 / static_cast<double>(loss.supervisedTokens));
  packer.pack(rows, deriveKey(options.seed, RandomStream::Dropout, step));
  executor.forwardAndBackward(packer, lossScale);
  executor.reduce();
}

StepResult Trainer::applyGradients() {
  StepResult result;
  result.step = ++progress.steps;
  result.loss = loss;
  result.learningRate = options.schedule.rateAt(result.step, totalSteps);
  if (loss.supervisedTokens == 0)
    return result;

  executor.update(static_cast<float>(result.learningRate), progress.updates + 1);
  executor.prepare();
  const Metrics metrics = executor.readMetrics();
  addMetrics(metrics, result.loss);
  sumOverRanks(executor, result.loss);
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
  addMetrics(executor.readMetrics(), after);
  sumOverRanks(executor, after);
  if (!std::isfinite(after.sum))
    throw Error("nothing was saved, since the loss is not finite after step ", step,
                "; try a lower learning rate");
}

Loss evaluate(Executor &executor, const Dataset &dataset) {
  RowOrder order(dataset.rowCount(), kEvaluationRowsPackedTogether, std::nullopt);
  Packer packer = createPacker(executor.getProgram(), dataset, order);
  Loss loss;
  for (int64_t group = 1; group <= order.stepsPerEpoch(); ++group) {
    const std::span<const int64_t> rows = order.rowsOf(group);
    countTokens(dataset, rows, loss);
    packer.pack(rows);
    executor.evaluate(packer);
    // Each group is waited for, so that no single wait grows with the data set.
    addMetrics(executor.readMetrics(), loss);
  }
  sumOverRanks(executor, loss);
  return loss;
}

} // namespace graft::runtime
