#ifndef GRAFT_RUNTIME_METRICLOG_H
#define GRAFT_RUNTIME_METRICLOG_H

#include "graft/Runtime/ExpertLoad.h"
#include "graft/Support/Objective.h"

#include <bitset>

namespace graft::runtime {

/// Sums over one rank's micro-batches.
struct Metrics {
  double loss = 0;
  /// In the order of the objective's metrics.
  std::array<double, kMaxMetrics> declared{};
  /// Those of them that anything was added to.
  std::bitset<kMaxMetrics> measured;
  ExpertLoad expertLoad;
  /// Of the latest update, before clipping.
  float gradNorm = 0;
};

/// Keeps a step's results in the back end's memory, so that one copy reads them all.
class MetricLog {
public:
  /// With more values than this between two reads, it has to wait for the device to make room.
  static constexpr int64_t kMaxValues = 8191;

  explicit MetricLog(Backend &backend);

  /// Each takes an f32 in the back end's memory, in order with the kernels.
  void addLoss(const std::byte *value) { add(drained.loss, value); }
  void addToMetric(size_t metric, const std::byte *value) {
    drained.measured.set(metric);
    add(drained.declared[metric], value);
  }
  void setGradNorm(const std::byte *norm);

  /// Waits for the device. The sums then start again from 0.
  Metrics read();

private:
  void add(double &sum, const std::byte *value);
  void drain();

  Backend &backend;
  /// The norm, and then the values.
  std::vector<float> hostValues;
  Backend::Memory values;
  /// For each value so far, the member of `drained` that it belongs to.
  std::vector<double *> sums;
  Metrics drained;
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_METRICLOG_H
