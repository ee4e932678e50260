#include "Context.h"

#include "Operands/Experts.h"
#include "Operands/Tables.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

namespace graft::runtime::cuda {
namespace {

constexpr int64_t kSegmentBytes = int64_t{4} << 20;
constexpr int64_t kCopyAlignment = 16;

/// Offsets, and random keys.
int64_t measureRows(int64_t capacity) {
  return (2 * capacity + 1) * static_cast<int64_t>(sizeof(int64_t));
}

bool isCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

int readAttribute(cudaDeviceAttr attribute, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, device), "cudaDeviceGetAttribute");
  return value;
}

HopperUse readHopperUse(const char *variable, HopperUse otherwise) {
  const char *text = std::getenv(variable);
  const std::string_view setting = text != nullptr ? text : "";
  if (setting.empty())
    return otherwise;
  if (setting == "never")
    return HopperUse::Never;
  if (setting == "auto")
    return HopperUse::WhereFaster;
  if (setting == "always")
    return HopperUse::Always;
  throw InputError(variable, " is '", setting, "', not auto, never or always");
}

HopperKernels chooseHopperKernels(int device) {
  const HopperUse both = readHopperUse("GRAFT_HOPPER_KERNELS", HopperUse::WhereFaster);
  const HopperKernels wanted{.attention = readHopperUse("GRAFT_HOPPER_ATTENTION", both),
                             .matmul = readHopperUse("GRAFT_HOPPER_MATMUL", both)};
  // Later GPUs have other instructions in their place.
  return readAttribute(cudaDevAttrComputeCapabilityMajor, device) == 9 ? wanted : HopperKernels{};
}

} // namespace

Context::Context(int device) {
  check(cudaSetDevice(device), "cudaSetDevice");
  multiprocessors = readAttribute(cudaDevAttrMultiProcessorCount, device);
  hopperKernels = chooseHopperKernels(device);
  stream = createStream();
  drained = createEvent();
  ring = allocatePinned(std::ssize(segments) * kSegmentBytes);
  for (Segment &segment : segments)
    segment.copied = createEvent();
  landing = allocatePinned(sizeof(Fault) + kSegmentBytes);
  fault = allocate(sizeof(Fault));
  check(cudaMemsetAsync(fault.get(), 0, sizeof(Fault), getStream()), "cudaMemsetAsync");
}

int64_t Context::getOwnBytes() const {
  return int64_t{sizeof(Fault)} + constantBytes + std::ssize(cachedRows) * measureRows(rowCapacity);
}

cudaStream_t Context::getStream() {
  if (DeferredWork *work = std::exchange(deferred, nullptr))
    work->flush(stream.get());
  return stream.get();
}

void Context::defer(DeferredWork &work) {
  if (deferred != &work)
    getStream();
  deferred = &work;
}

DeviceBytes Context::allocate(int64_t bytes) const {
  void *memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<int64_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    throw Error("cannot allocate ", bytes, " bytes of device memory; ", free, " are free");
  }
  check(status, "cudaMalloc");
  return DeviceBytes(static_cast<std::byte *>(memory));
}

unsigned *Context::allocateCounters(int count) {
  const std::vector<unsigned> zeros(count);
  return reinterpret_cast<unsigned *>(keep(std::as_bytes(std::span(zeros))));
}

std::byte *Context::keep(std::span<const std::byte> bytes) {
  constantBytes += std::ssize(bytes);
  if (!hasDevice())
    return nullptr;
  std::byte *memory = constants.emplace_back(allocate(std::ssize(bytes))).get();
  upload(memory, bytes);
  return memory;
}

void Context::upload(std::byte *destination, std::span<const std::byte> source) {
  // Each replay would send whatever the ring holds by then.
  if (isCapturing(stream.get()))
    throw Error("an upload cannot be part of a CUDA graph");
  while (!source.empty()) {
    if (segments[currentSegment].usedBytes == kSegmentBytes) {
      check(cudaEventRecord(segments[currentSegment].copied.get(), getStream()), "cudaEventRecord");
      currentSegment = (currentSegment + 1) % segments.size();
      waitFor(segments[currentSegment].copied.get());
      segments[currentSegment].usedBytes = 0;
    }
    int64_t &used = segments[currentSegment].usedBytes;
    const int64_t bytes = std::min(std::ssize(source), kSegmentBytes - used);
    std::byte *staged = ring.get() + currentSegment * kSegmentBytes + used;
    std::memcpy(staged, source.data(), bytes);
    check(cudaMemcpyAsync(destination, staged, bytes, cudaMemcpyHostToDevice, getStream()),
          "cudaMemcpyAsync");
    used += roundUp(bytes, kCopyAlignment);
    destination += bytes;
    source = source.subspan(bytes);
  }
}

/// A copy to memory that is not pinned would block, with no deadline.
void Context::download(std::span<std::byte> destination, const std::byte *source) {
  std::byte *staged = landing.get() + sizeof(Fault);
  while (!destination.empty()) {
    const int64_t bytes = std::min(std::ssize(destination), kSegmentBytes);
    check(cudaMemcpyAsync(staged, source, bytes, cudaMemcpyDeviceToHost, getStream()),
          "cudaMemcpyAsync");
    synchronize();
    std::memcpy(destination.data(), staged, bytes);
    source += bytes;
    destination = destination.subspan(bytes);
  }
}

void Context::reserveRows(int64_t tokenCapacity) {
  if (tokenCapacity <= rowCapacity)
    return;
  rowCapacity = tokenCapacity;
  if (!hasDevice())
    return;
  waitForStream();
  for (CachedRows &cached : cachedRows) {
    cached = {};
    cached.offsets.reserve(rowCapacity + 1);
    cached.randomKeys.reserve(rowCapacity);
    cached.memory = allocate(measureRows(rowCapacity));
  }
}

DeviceRows Context::uploadRows(const Rows &rows) {
  if (rows.count() > rowCapacity)
    throw InputError("there are more rows than the ", rowCapacity, " tokens of a micro-batch");
  const auto holdsRows = [&](const CachedRows &cached) {
    return std::ranges::equal(cached.offsets, rows.offsets) &&
           std::ranges::equal(cached.randomKeys, rows.randomKeys);
  };
  // Rows replace those of as many tokens, so that a graph finds them where it was captured.
  const auto isAsLong = [&](const CachedRows &cached) {
    return !cached.offsets.empty() && cached.offsets.back() == rows.tokens();
  };
  if (!isAsLong(cachedRows[latestRows]))
    latestRows = (latestRows + 1) % cachedRows.size();

  CachedRows &cached = cachedRows[latestRows];
  std::byte *offsets = cached.memory.get();
  std::byte *keys = offsets + (rowCapacity + 1) * sizeof(int64_t);
  if (!holdsRows(cached)) {
    upload(offsets, std::as_bytes(rows.offsets));
    upload(keys, std::as_bytes(rows.randomKeys));
    cached.offsets.assign(rows.offsets.begin(), rows.offsets.end());
    cached.randomKeys.assign(rows.randomKeys.begin(), rows.randomKeys.end());
  }
  return {reinterpret_cast<const int64_t *>(offsets), reinterpret_cast<const uint64_t *>(keys),
          rows.count()};
}

void Context::waitFor(cudaEvent_t event) const {
  cudaError_t status = cudaErrorNotReady;
  while ((status = cudaEventQuery(event)) == cudaErrorNotReady) {
    if (whileWaiting)
      whileWaiting();
    std::this_thread::yield();
  }
  check(status, "a kernel or copy");
}

void Context::waitForStream() {
  check(cudaEventRecord(drained.get(), getStream()), "cudaEventRecord");
  waitFor(drained.get());
}

void Context::synchronize() {
  check(cudaMemcpyAsync(landing.get(), fault.get(), sizeof(Fault), cudaMemcpyDeviceToHost,
                        getStream()),
        "cudaMemcpyAsync");
  waitForStream();
  Fault found{};
  std::memcpy(&found, landing.get(), sizeof(Fault));
  if (found.kind == Fault::None)
    return;
  check(cudaMemsetAsync(fault.get(), 0, sizeof(Fault), getStream()), "cudaMemsetAsync");
  if (found.kind == Fault::Index)
    refuseIndex(found.value, found.entries);
  if (found.kind == Fault::Offsets)
    refuseOffsets(found.entries);
  refuseLabel(found.value, found.entries);
}

} // namespace graft::runtime::cuda
