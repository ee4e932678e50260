// The back ends, by name.

#ifndef GRAFT_RUNTIME_DEVICE_H
#define GRAFT_RUNTIME_DEVICE_H

#include "graft/Runtime/Communicator.h"

namespace graft::runtime {

/// What a machine offers of one kind of device.
struct DeviceDescription {
  /// Such as `NVIDIA H100 80GB HBM3`.
  std::string name;
  /// Such as `avx512` or `sm_90`.
  std::string instructionSet;
  /// Whether bf16 matmuls are faster than fp32 ones. They run either way.
  bool hasBFloat16 = false;
  /// The cores that a rank computes on by default.
  int threads = 1;
  /// The usable GPUs.
  int gpus = 0;
  /// That of the smallest of them.
  int64_t gpuMemoryBytes = 0;
};

struct DeviceOptions {
  /// 0 takes the description's.
  int threads = 0;
  /// This process among the job's ranks on this machine.
  int localRank = 0;
  int localRanks = 1;
  /// Its back end then only makes kernels, to learn their needs. That takes no real device.
  bool onlyPlans = false;
};

/// What one rank computes on. Must outlive all that it gives out.
class Device {
public:
  virtual ~Device() = default;

  virtual Backend &getBackend() = 0;
  /// Null if the back end's memory is the host's, which any transport can move.
  virtual std::unique_ptr<Communicator> createCommunicator(World &world) = 0;
};

/// A kind of device.
class Platform {
public:
  virtual ~Platform() = default;

  /// `cpu` or `cuda`.
  virtual std::string_view getName() const = 0;
  /// The ops that have a kernel, sorted. Needs no device.
  virtual std::vector<std::string_view> kernelNames() const = 0;

  /// Both throw `InputError` with the reason if there is no usable device, or too few.
  virtual DeviceDescription describe() const = 0;
  virtual std::unique_ptr<Device> open(const DeviceOptions &options = {}) const = 0;
};

/// `name` is `cpu`, `cuda`, or `auto` for a GPU if there is a usable one. Throws `InputError` if
/// the back end is unknown, was not built or does not load.
const Platform &findPlatform(std::string_view name);

} // namespace graft::runtime

/// The one symbol that a plugin exports.
extern "C" [[gnu::visibility("default")]] const graft::runtime::Platform *graftPlatform();

#endif // GRAFT_RUNTIME_DEVICE_H
