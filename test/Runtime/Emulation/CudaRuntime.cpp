// Stand-ins for the calls of the CUDA runtime.

#include "Graphs.h"
#include "Machine.h"
#include "Memory.h"
#include "Pages.h"
#include "Scheduler.h"
#include "Signals.h"
#include "Streams.h"

#include <cstring>
#include <map>
#include <utility>
#include <vector>

using namespace graft::runtime::cuda::emulation;

struct CUevent_st { // NOLINT(readability-identifier-naming): the name is CUDA's.
  int device;
  Mark mark;
};

namespace {

constexpr cudaError_t kViolated = cudaErrorLaunchFailure;
constexpr size_t kMaxParameterBytes = 4096;

thread_local cudaError_t lastError = cudaSuccess;

/// A failure that a correct program can meet, and that does not stick.
cudaError_t refuse(cudaError_t status) { return lastError = status; }

cudaError_t toStatus(bool isClean) { return isClean ? cudaSuccess : kViolated; }

cudaError_t answer(const char *call, const std::function<cudaError_t()> &body) {
  cudaError_t status = cudaSuccess;
  const bool isClean =
      serve(call, [&] { status = deviceCount() == 0 ? cudaErrorInsufficientDriver : body(); });
  if (!isClean)
    return kViolated;
  return status == cudaSuccess || status == cudaErrorNotReady ? status : refuse(status);
}

cudaError_t perform(const char *call, const std::function<void()> &body) {
  return answer(call, [&] {
    body();
    return cudaSuccess;
  });
}

bool poll(const Mark &mark) {
  requireNoCaptureInThread();
  return mark.poll();
}

Mark findEnd(cudaStream_t stream) {
  Queue &queue = findQueue(stream);
  queue.requireNoCapture("a query, a wait or an event");
  return queue.end();
}

cudaError_t query(const char *call, const std::function<Mark()> &findMark) {
  const cudaError_t status =
      answer(call, [&] { return poll(findMark()) ? cudaSuccess : cudaErrorNotReady; });
  if (status == cudaErrorNotReady)
    yieldToPeers();
  return status;
}

cudaError_t synchronize(const char *call, cudaStream_t stream) {
  return toStatus(serveUntil(call, [&] { return poll(findEnd(stream)); }));
}

/// Freeing waits for the device.
cudaError_t freeMemory(const char *call, void *memory, bool isPinned) {
  if (!memory)
    return perform(call, [] {});
  return toStatus(serve(call, requireNoCaptureInThread) && serveUntil(call, pollDevice) &&
                  serve(call, [&] { release(memory, isPinned); }));
}

bool isDevice(int device) { return device >= 0 && device < deviceCount(); }

int findAttribute(cudaDeviceAttr attribute) {
  switch (attribute) {
  case cudaDevAttrComputeCapabilityMajor:
    return computeCapability() / 10;
  case cudaDevAttrComputeCapabilityMinor:
    return computeCapability() % 10;
  case cudaDevAttrMultiProcessorCount:
    return multiprocessorCount();
  case cudaDevAttrMaxThreadsPerBlock:
    return kMaxBlockThreads;
  case cudaDevAttrMaxSharedMemoryPerBlock:
    return kMaxPlainSharedBytes;
  case cudaDevAttrMaxSharedMemoryPerBlockOptin:
    return maxSharedBytes();
  default:
    throw graft::runtime::Error("attribute ", attribute, " is not emulated");
  }
}

/// What `cudaFuncSetAttribute` allowed the kernel on the current device.
size_t &allowedSharedBytes(const void *kernel) {
  static auto &allowed = *new std::map<std::pair<int, const void *>, size_t>;
  return allowed.try_emplace({currentDevice(), kernel}, kMaxPlainSharedBytes).first->second;
}

void checkShape(const Grid &grid) {
  const auto fits = [](dim3 shape, dim3 limit) {
    return shape.x > 0 && shape.y > 0 && shape.z > 0 && shape.x <= limit.x && shape.y <= limit.y &&
           shape.z <= limit.z;
  };
  const dim3 threads = grid.threads;
  require(fits(threads, {kMaxBlockThreads, kMaxBlockThreads, 64}) &&
              threads.x * threads.y * threads.z <= kMaxBlockThreads,
          "a block cannot have ", threads.x, " x ", threads.y, " x ", threads.z, " threads");
  require(fits(grid.blocks, {0x7fffffff, 0xffff, 0xffff}), "a grid cannot have ", grid.blocks.x,
          " x ", grid.blocks.y, " x ", grid.blocks.z, " blocks");
  require(grid.clusterBlocks == 1 ||
              (isHopperOrNewer() && grid.clusterBlocks == kMaxClusterBlocks &&
               grid.blocks.x % grid.clusterBlocks == 0),
          "this grid cannot have clusters of ", grid.clusterBlocks, " blocks");
  require(grid.sharedBytes <= allowedSharedBytes(grid.kernel), "the kernel is allowed ",
          allowedSharedBytes(grid.kernel), " bytes of shared memory, not ", grid.sharedBytes);
}

void checkParameters(std::span<const Parameter> parameters) {
  size_t bytes = 0;
  for (const Parameter &parameter : parameters) {
    bytes = roundUp(bytes, parameter.alignment) + parameter.bytes;
    const std::optional<int> place = findPlace(parameter.address);
    require(!parameter.address || place == currentDevice() || place == kPinned, "argument ",
            &parameter - parameters.data(), " does not point to the device's memory");
  }
  require(bytes <= kMaxParameterBytes, "a kernel cannot have ", bytes, " bytes of parameters");
}

/// `count` runs of `width` bytes, in both the source and the destination of a copy.
struct Runs {
  size_t width;
  size_t count;

  size_t extent(size_t pitch) const { return count == 0 ? 0 : (count - 1) * pitch + width; }
};

/// Returns whether it is pageable memory.
bool checkSide(const void *address, size_t pitch, Runs runs, bool isOnDevice, const char *what) {
  require(pitch >= runs.width, "the pitch of ", what, " is less than its width");
  if (!isOnDevice && !findPlace(address))
    return true;
  requireInside(address, runs.extent(pitch), isOnDevice ? currentDevice() : kPinned, what);
  return false;
}

cudaError_t copy(const char *call, void *destination, size_t destinationPitch, const void *source,
                 size_t sourcePitch, Runs runs, cudaMemcpyKind kind, cudaStream_t stream) {
  bool isToPageable = false;
  const cudaError_t status = perform(call, [&] {
    require(kind != cudaMemcpyDefault && kind != cudaMemcpyHostToHost, "the kind is not emulated");
    Queue &queue = findCurrentQueue(stream);
    isToPageable = checkSide(destination, destinationPitch, runs, kind != cudaMemcpyDeviceToHost,
                             "the destination");
    const auto *from = static_cast<const std::byte *>(source);
    // Pageable memory is read during the call, and pinned memory when the copy runs.
    std::vector<std::byte> staged;
    if (checkSide(source, sourcePitch, runs, kind != cudaMemcpyHostToDevice, "the source"))
      staged.assign(from, from + runs.extent(sourcePitch));
    if (isToPageable || !staged.empty())
      queue.requireNoCapture("a copy of pageable memory");

    queue.add([=, staged = std::move(staged)] {
      for (size_t run = 0; run < runs.count && runs.width > 0; ++run) {
        std::byte *output = static_cast<std::byte *>(destination) + run * destinationPitch;
        const std::byte *input = (staged.empty() ? from : staged.data()) + run * sourcePitch;
        require(!overlap(output, runs.width, input, runs.width), "a copy overlaps its source");
        std::memcpy(output, input, runs.width);
      }
    });
  });
  return status == cudaSuccess && isToPageable ? synchronize(call, stream) : status;
}

} // namespace

cudaError_t graft::runtime::cuda::emulation::launchGrid(Grid grid,
                                                        std::span<const Parameter> parameters,
                                                        cudaStream_t stream) {
  return perform("cudaLaunchKernel", [&] {
    try {
      checkShape(grid);
      checkParameters(parameters);
    } catch (const Error &error) {
      throw Error(error.what(), ", in the kernel at ", describeCode(grid.kernel));
    }
    catchKernelFaults();
    findCurrentQueue(stream).add([grid = std::move(grid)] { runGrid(grid); });
  });
}

// Errors and devices.

const char *cudaGetErrorString(cudaError_t error) {
  switch (error) {
  case cudaSuccess:
    return "no error";
  case cudaErrorInsufficientDriver:
    return "CUDA driver version is insufficient for CUDA runtime version";
  case cudaErrorInvalidDevice:
    return "invalid device ordinal";
  case cudaErrorMemoryAllocation:
    return "out of memory";
  case cudaErrorNotReady:
    return "device not ready";
  case kViolated:
    return violation().c_str();
  default:
    return "unrecognized error code";
  }
}

cudaError_t cudaGetLastError() {
  return serve(__func__, [] {}) ? std::exchange(lastError, cudaSuccess) : kViolated;
}

/// Unlike CUDA's, it leaves memory and handles to their owners.
cudaError_t cudaDeviceReset() {
  serveAlways([] {
    discardAllWork();
    restoreMargins();
    forgetViolation();
  });
  return lastError = cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
  return toStatus(serve(__func__, [&] { *driverVersion = deviceCount() ? CUDART_VERSION : 0; }));
}

cudaError_t cudaGetDeviceCount(int *count) {
  return perform(__func__, [&] { *count = deviceCount(); });
}

cudaError_t cudaGetDevice(int *device) {
  return perform(__func__, [&] { *device = currentDevice(); });
}

cudaError_t cudaSetDevice(int device) {
  return answer(__func__, [&] {
    if (!isDevice(device))
      return cudaErrorInvalidDevice;
    currentDevice() = device;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int device) {
  return answer(__func__, [&] {
    *value = findAttribute(attr);
    return isDevice(device) ? cudaSuccess : cudaErrorInvalidDevice;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int device) {
  return answer(__func__, [&] {
    *prop = {};
    std::strcpy(prop->name, "Emulated GPU");
    const int number = firstDevice() + device;
    std::memcpy(prop->uuid.bytes, &number, sizeof(number));
    prop->major = findAttribute(cudaDevAttrComputeCapabilityMajor);
    prop->minor = findAttribute(cudaDevAttrComputeCapabilityMinor);
    prop->totalGlobalMem = deviceBytes();
    prop->warpSize = kLanes;
    prop->multiProcessorCount = multiprocessorCount();
    prop->maxThreadsPerBlock = kMaxBlockThreads;
    prop->sharedMemPerBlock = kMaxPlainSharedBytes;
    prop->sharedMemPerBlockOptin = maxSharedBytes();
    return isDevice(device) ? cudaSuccess : cudaErrorInvalidDevice;
  });
}

cudaError_t cudaFuncSetAttribute(const void *func, cudaFuncAttribute attr, int value) {
  return perform(__func__, [&] {
    require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize, "the attribute is not emulated");
    require(value >= 0 && value <= maxSharedBytes(), "a block cannot have ", value,
            " bytes of shared memory");
    allowedSharedBytes(func) = value;
  });
}

cudaError_t cudaDeviceSynchronize() { return toStatus(serveUntil(__func__, pollDevice)); }

// Memory.

cudaError_t cudaMalloc(void **devPtr, size_t size) {
  return answer(__func__, [&] {
    requireNoCaptureInThread();
    if (size > deviceBytes() || allocatedBytes(currentDevice()) + size > deviceBytes())
      return cudaErrorMemoryAllocation;
    catchKernelFaults();
    *devPtr = size == 0 ? nullptr : allocate(size, currentDevice());
    return cudaSuccess;
  });
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
  return perform(__func__, [&] {
    requireNoCaptureInThread();
    *ptr = size == 0 ? nullptr : allocate(size, kPinned);
  });
}

cudaError_t cudaFree(void *devPtr) { return freeMemory(__func__, devPtr, false); }
cudaError_t cudaFreeHost(void *ptr) { return freeMemory(__func__, ptr, true); }

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  return perform(__func__, [&] {
    *total = deviceBytes();
    *free = *total - std::min(*total, allocatedBytes(currentDevice()));
  });
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return copy(__func__, dst, count, src, count, {count, 1}, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return copy(__func__, dst, dpitch, src, spitch, {width, height}, kind, stream);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
  return perform(__func__, [&] {
    requireInside(devPtr, count, currentDevice(), "the destination");
    if (count > 0)
      findCurrentQueue(stream).add([=] { std::memset(devPtr, value, count); });
  });
}

// Streams and events.

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority) {
  return perform(__func__, [&] {
    require(flags == cudaStreamNonBlocking, "only non-blocking streams are emulated");
    *pStream = createQueue();
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return perform(__func__, [&] {
    require(stream, "the default stream cannot be destroyed");
    findQueue(stream).requireNoCapture("destruction");
    findQueue(stream).isDestroyed = true;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return query(__func__, [&] { return findEnd(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return synchronize(__func__, stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return perform(__func__, [&] {
    findQueue(stream).addWait(event->mark);
    // Left alone, the event's work would always follow what `stream` already holds, and could not
    // show that it forgot to wait for that. Waits come in pairs, so the period is odd.
    static uint64_t waits = 0;
    if (++waits % 3 == 0)
      event->mark.advance();
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  return perform(__func__, [&] { *event = new CUevent_st{currentDevice(), {}}; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  serveAlways([&] { delete event; });
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return perform(__func__, [&] {
    Queue &queue = findQueue(stream);
    require(event->device == queue.device, "the event and the stream are of different devices");
    event->mark = findEnd(stream);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return query(__func__, [&] { return event->mark; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return toStatus(serveUntil(__func__, [&] { return poll(event->mark); }));
}
