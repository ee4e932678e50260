#include "Softmax.h"

namespace graft::runtime::cpu {

Softmax::Softmax(KernelBuilder &builder, const TablePart &vocabulary, const LossFormula &formula,
                 int64_t maxRows)
    : vocabulary(vocabulary), formula(formula),
      logitBuffer(builder.perThread<float>(vocabulary.rows)),
      // Only a cap's derivative needs the logits beside their weights.
      weightBuffer(formula.softcap != 0 ? builder.perThread<float>(vocabulary.rows) : logitBuffer) {
  if (vocabulary.isSplit)
    exchange.emplace(builder, maxRows);
}

/// Calls `body(row)` in parallel.
template <typename Body>
void Softmax::forEachSupervised(const SoftmaxArguments &arguments, std::byte *workspace,
                                const Body &body) const {
  int64_t classes = vocabulary.rows;
  forEachRow(std::ssize(arguments.labels), classes, [&](int64_t index) {
    if (arguments.labels[index] < 0)
      return;
    const float *logits =
        readLogits(formula, arguments.logits + index * classes, classes, logitBuffer.in(workspace));
    Elements gradient = arguments.gradient + index * classes;
    body(Row{index, logits, gradient ? gradient.target(weightBuffer.in(workspace)) : nullptr});
  });
}

Measure Softmax::measure(const float *logits, int32_t label, float *weights) const {
  Measure part = kEmptyMeasure;
  extendMeasure(part, formula, {vocabulary.first, vocabulary.rows}, label, logits, weights);
  return part;
}

/// The row's weights must be relative to the whole's largest logit.
void Softmax::finish(const SoftmaxArguments &arguments, const Row &row,
                     const Measure &whole) const {
  double logTotal = std::log(whole.total);
  if (arguments.outcomes)
    arguments.outcomes[row.index] = {
        static_cast<float>(formula.lossOf(whole, logTotal, vocabulary.entries)), whole.isCorrect()};
  if (!row.weights)
    return;

  int32_t label = arguments.labels[row.index];
  LogitSlope slope = formula.slopeOf(whole, logTotal, vocabulary.entries, arguments.factor);
  simd().logitGradient(slope, row.weights, row.logits, row.weights, vocabulary.rows);
  if (vocabulary.holds(label))
    row.weights[label - vocabulary.first] =
        slope.at(static_cast<float>(std::exp(whole.labelLogit - whole.largest)),
                 static_cast<float>(whole.labelLogit), /*isLabel=*/true);
  (arguments.gradient + row.index * vocabulary.rows).write(row.weights, vocabulary.rows);
}

void Softmax::run(const SoftmaxArguments &arguments, std::byte *workspace) const {
  std::span<const int32_t> labels = arguments.labels;
  int64_t count = std::ssize(labels);
  for (int64_t index = 0; index < count; ++index) {
    if (labels[index] < 0 && arguments.outcomes)
      arguments.outcomes[index] = {};
    if (labels[index] < 0 && arguments.gradient)
      (arguments.gradient + index * vocabulary.rows).clear(vocabulary.rows);
  }
  if (!exchange) {
    forEachSupervised(arguments, workspace, [&](const Row &row) {
      finish(arguments, row, measure(row.logits, labels[row.index], row.weights));
    });
    return;
  }

  forEachSupervised(arguments, workspace, [&](const Row &row) {
    exchange->offer(row.index, measure(row.logits, labels[row.index], nullptr), workspace);
  });
  exchange->trade(count, workspace);
  forEachSupervised(arguments, workspace, [&](const Row &row) {
    const Measure whole = exchange->wholeOf(row.index, count, workspace);
    if (row.weights)
      simd().weighLogits(row.logits, static_cast<float>(whole.largest), row.weights,
                         vocabulary.rows);
    finish(arguments, row, whole);
  });
}

std::span<const int32_t> checkedLabels(const Operand &labels, const Rows &rows,
                                       const TablePart &vocabulary) {
  std::span<const int32_t> values(labels.as<int32_t>(), rows.tokens());
  for (int32_t label : values)
    if (label >= vocabulary.entries)
      refuseLabel(label, vocabulary.entries);
  return values;
}

void sumOutcomes(std::span<const TokenOutcome> outcomes, const Operand &loss,
                 uint32_t *correctTokens) {
  double total = 0;
  for (const TokenOutcome &outcome : outcomes) {
    total += outcome.loss;
    if (correctTokens && outcome.isCorrect)
      ++*correctTokens;
  }
  *loss.as<float>() = static_cast<float>(total);
}

} // namespace graft::runtime::cpu
