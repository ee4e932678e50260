// What the harness's own tests share.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_TESTGPU_H
#define GRAFT_TEST_RUNTIME_EMULATION_TESTGPU_H

#include "Device.h"
#include "Handles.h"

namespace graft::runtime::cuda {

using Floats = std::vector<float>;

/// A stream on the current device, with memory that lives as long.
class Gpu {
public:
  cudaStream_t stream() const { return ownStream.get(); }

  float *allocate(size_t count) {
    void *memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(float)), "cudaMalloc");
    allocations.emplace_back(static_cast<std::byte *>(memory));
    return static_cast<float *>(memory);
  }

  float *upload(const Floats &values) {
    float *memory = allocate(values.size());
    check(cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(float),
                          cudaMemcpyHostToDevice, stream()),
          "cudaMemcpyAsync");
    return memory;
  }

  Floats download(const float *memory, size_t count) const {
    Floats values(count);
    check(cudaMemcpyAsync(values.data(), memory, count * sizeof(float), cudaMemcpyDeviceToHost,
                          stream()),
          "cudaMemcpyAsync");
    return values;
  }

private:
  Stream ownStream = createStream();
  std::vector<DeviceBytes> allocations;
};

/// The message of the `Error` that `work` must throw. The devices are usable again afterwards.
inline std::string failureOf(const std::function<void()> &work) {
  try {
    work();
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  } catch (const Error &error) {
    cudaDeviceReset();
    return error.what();
  }
  return "no failure";
}

} // namespace graft::runtime::cuda

#endif // GRAFT_TEST_RUNTIME_EMULATION_TESTGPU_H
