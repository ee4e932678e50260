// Device memory and pinned memory.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_MEMORY_H
#define GRAFT_TEST_RUNTIME_EMULATION_MEMORY_H

#include <cstddef>
#include <cstdint>
#include <optional>

namespace graft::runtime::cuda::emulation {

/// A place is a device's number, or this.
inline constexpr int kPinned = -1;

/// Opens device memory to the calling thread. At other times touching it faults, if the processor
/// has protection keys.
class DeviceAccess {
public:
  DeviceAccess();
  ~DeviceAccess();
};

bool isDeviceMemoryProtected();

/// Poisoned, and aligned to 256 bytes.
void *allocate(size_t bytes, int place);
void release(void *memory, bool isPinned);
/// Counts bytes that a library holds on a device, with no memory behind them. Negative to free.
void charge(int64_t bytes, int device);
size_t allocatedBytes(int place);

/// Nothing for ordinary host memory. The end of an allocation counts as part of it.
std::optional<int> findPlace(const void *address);
/// Requires that the bytes lie in one allocation of `place`.
void requireInside(const void *address, size_t bytes, int place, const char *what);
bool overlap(const void *first, size_t firstBytes, const void *second, size_t secondBytes);

/// Whether nothing was written just outside an allocation, where it would not have faulted.
bool areMarginsIntact();
void restoreMargins();

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_MEMORY_H
