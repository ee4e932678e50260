#include "graft/Runtime/MetricLog.h"

#include <cstring>
#include <numeric>
#include <utility>

namespace graft::runtime {
namespace {

constexpr int64_t kValueBytes = sizeof(float);
constexpr int64_t kCounterPlace = 1;
constexpr int64_t kFirstLossPlace = 2;

} // namespace

MetricLog::MetricLog(Backend &backend)
    : backend(backend), hostValues(kFirstLossPlace + kMaxLosses),
      values(backend.allocate(std::ssize(hostValues) * kValueBytes)) {}

void MetricLog::addLoss(const std::byte *loss) {
  if (losses == kMaxLosses)
    drain();
  backend.copyOnDevice(values.get() + (kFirstLossPlace + losses) * kValueBytes, loss, kValueBytes);
  ++losses;
}

void MetricLog::setGradNorm(const std::byte *norm) {
  backend.copyOnDevice(values.get(), norm, kValueBytes);
}

uint32_t *MetricLog::getCorrectCounter() const {
  return reinterpret_cast<uint32_t *>(values.get() + kCounterPlace * kValueBytes);
}

Metrics MetricLog::read() {
  drain();
  return std::exchange(drained, {});
}

void MetricLog::drain() {
  const std::span<float> used = std::span(hostValues).first(kFirstLossPlace + losses);
  backend.copyToHost(std::as_writable_bytes(used), values.get());
  drained.gradNorm = used.front();
  uint32_t count = 0;
  std::memcpy(&count, &used[kCounterPlace], sizeof count);
  drained.correctTokens += count - std::exchange(lastCount, count);
  drained.loss = std::accumulate(used.begin() + kFirstLossPlace, used.end(), drained.loss);
  losses = 0;
}

} // namespace graft::runtime
