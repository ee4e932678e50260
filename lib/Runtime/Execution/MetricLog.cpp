#include "graft/Runtime/MetricLog.h"

#include <utility>

namespace graft::runtime {

static constexpr int64_t kValueBytes = sizeof(float);

MetricLog::MetricLog(Backend &backend)
    : backend(backend), hostValues(1 + kMaxValues),
      values(backend.allocate(std::ssize(hostValues) * kValueBytes)) {
  sums.reserve(kMaxValues);
}

void MetricLog::add(double &sum, const std::byte *value) {
  if (std::ssize(sums) == kMaxValues)
    drain();
  sums.push_back(&sum);
  backend.copyOnDevice(values.get() + std::ssize(sums) * kValueBytes, value, kValueBytes);
}

void MetricLog::setGradNorm(const std::byte *norm) {
  backend.copyOnDevice(values.get(), norm, kValueBytes);
}

Metrics MetricLog::read() {
  drain();
  return std::exchange(drained, {});
}

void MetricLog::drain() {
  const std::span<float> used = std::span(hostValues).first(1 + sums.size());
  backend.copyToHost(std::as_writable_bytes(used), values.get());
  drained.gradNorm = used.front();
  for (size_t index = 0; index < sums.size(); ++index)
    *sums[index] += used[1 + index];
  sums.clear();
}

} // namespace graft::runtime
