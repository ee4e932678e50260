#include "MergedMatrix.h"

#include "Execution/LoneKernel.h"

#include <cmath>

namespace graft::runtime {

static constexpr int64_t kPanelElements = int64_t{1} << 20;
/// As in training, it keeps a row of zeros from giving 0 / 0.
static constexpr double kSmallestSquaredNorm = 1e-30;

LowRankUpdate readLowRankUpdate(const AdapterUpdate &update, const std::vector<int64_t> &shape,
                                int64_t rank, const FactorReader &read) {
  LowRankUpdate values{rank, read(update.left, {shape[0], rank}),
                       read(update.right, {rank, shape[1]}), /*magnitudes=*/{}, update.normDim};
  for (float &value : values.left)
    value *= static_cast<float>(update.scale);
  if (update.magnitude)
    values.magnitudes = read(*update.magnitude, {shape[1 - update.normDim]});
  return values;
}

MergedMatrix::MergedMatrix(Backend &backend, ElementReader base, const std::vector<int64_t> &shape,
                           LowRankUpdate update)
    : backend(backend), base(std::move(base)), rows(shape[0]), columns(shape[1]),
      panelRows(std::clamp(kPanelElements / columns, int64_t{1}, rows)), update(std::move(update)),
      left(allocateTensor(backend, {ElementType::F32, {kTokenDim, this->update.rank}}, panelRows)),
      right(allocateTensor(backend, {ElementType::F32, {this->update.rank, columns}})),
      sum(allocateTensor(backend, {ElementType::F32, {kTokenDim, columns}}, panelRows)) {
  backend.copyToDevice(right.data, std::as_bytes(std::span(this->update.right)));
  if (!this->update.magnitudes.empty())
    findGains();
}

void MergedMatrix::computePanel(int64_t firstRow) {
  const int64_t count = std::min(panelRows, rows - firstRow);
  panelStart = firstRow * columns;
  panel.resize(count * columns);
  base(panelStart, panel);
  backend.copyToDevice(sum.data, std::as_bytes(std::span(panel)));
  const std::span factors =
      std::span(update.left).subspan(firstRow * update.rank, count * update.rank);
  backend.copyToDevice(left.data, std::as_bytes(factors));
  runAlone(backend, {"matmul", {left, right, sum}, {sum}}, count);
  backend.copyToHost(std::as_writable_bytes(std::span(panel)), sum.data);
}

void MergedMatrix::findGains() {
  std::vector<double> squares(update.magnitudes.size(), kSmallestSquaredNorm);
  for (int64_t row = 0; row < rows; row += panelRows) {
    computePanel(row);
    int64_t element = panelStart;
    for (const double value : panel)
      squares[gainIndexOf(element++)] += value * value;
  }
  for (size_t index = 0; index < squares.size(); ++index)
    gains.push_back(static_cast<float>(update.magnitudes[index] / std::sqrt(squares[index])));
}

void MergedMatrix::read(int64_t first, std::span<float> values) {
  for (float &value : values) {
    if (first < panelStart || first >= panelStart + std::ssize(panel))
      computePanel(first / columns);
    value = panel[first - panelStart] * (gains.empty() ? 1 : gains[gainIndexOf(first)]);
    ++first;
  }
}

} // namespace graft::runtime
