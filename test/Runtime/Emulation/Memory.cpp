#include "Memory.h"

#include "Machine.h"
#include "Pages.h"

#include <sys/mman.h>

#include <map>
#include <memory>

namespace graft::runtime::cuda::emulation {
namespace {

constexpr size_t kAlignment = 256;

/// Negative without protection keys.
int protectionKey() {
  static const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS); // NOLINT(*-identifier-naming)
  return key;
}

struct Allocation {
  Allocation(size_t bytes, int place)
      : pages(bytes + kAlignment + GuardedBytes::kMargin), guarded(pages, bytes, kAlignment),
        place(place) {}

  Pages pages;
  GuardedBytes guarded;
  int place;
};

/// From the highest address down.
auto &allocations() {
  static auto &all = *new std::map<const void *, std::unique_ptr<Allocation>, std::greater<>>;
  return all;
}

auto &charges() {
  static auto &byDevice = *new std::map<int, int64_t>;
  return byDevice;
}

const Allocation *findAllocation(const void *address) {
  const auto below = allocations().lower_bound(address);
  if (below == allocations().end() || !below->second->guarded.contains(address, 0))
    return nullptr;
  return below->second.get();
}

} // namespace

bool isDeviceMemoryProtected() { return protectionKey() >= 0; }

DeviceAccess::DeviceAccess() {
  if (isDeviceMemoryProtected())
    pkey_set(protectionKey(), 0);
}

DeviceAccess::~DeviceAccess() {
  if (isDeviceMemoryProtected())
    pkey_set(protectionKey(), PKEY_DISABLE_ACCESS);
}

void *allocate(size_t bytes, int place) {
  auto allocation = std::make_unique<Allocation>(bytes, place);
  const std::span<std::byte> pages = allocation->pages.bytes();
  if (place != kPinned && isDeviceMemoryProtected())
    require(pkey_mprotect(pages.data(), pages.size(), PROT_READ | PROT_WRITE, protectionKey()) == 0,
            "cannot protect device memory");
  void *memory = allocation->guarded.bytes().data();
  allocations().emplace(memory, std::move(allocation));
  return memory;
}

void release(void *memory, bool isPinned) {
  const auto found = allocations().find(memory);
  require(found != allocations().end() && (found->second->place == kPinned) == isPinned,
          "the pointer is not an allocation of ", isPinned ? "pinned" : "device", " memory");
  allocations().erase(found);
}

void charge(int64_t bytes, int device) { charges()[device] += bytes; }

size_t allocatedBytes(int place) {
  size_t bytes = charges()[place];
  for (const auto &[address, allocation] : allocations())
    if (allocation->place == place)
      bytes += allocation->guarded.bytes().size();
  return bytes;
}

std::optional<int> findPlace(const void *address) {
  const Allocation *allocation = findAllocation(address);
  return allocation ? std::optional(allocation->place) : std::nullopt;
}

void requireInside(const void *address, size_t bytes, int place, const char *what) {
  if (bytes == 0)
    return;
  const Allocation *allocation = findAllocation(address);
  require(allocation && allocation->place == place, what, " is not in ",
          place == kPinned ? "pinned memory" : "the device's memory");
  const std::span<std::byte> all = allocation->guarded.bytes();
  require(allocation->guarded.contains(address, bytes), what, " is out of bounds: ", bytes,
          " bytes at offset ", static_cast<const std::byte *>(address) - all.data(),
          " of an allocation of ", all.size());
}

bool overlap(const void *first, size_t firstBytes, const void *second, size_t secondBytes) {
  const auto a = reinterpret_cast<uintptr_t>(first);
  const auto b = reinterpret_cast<uintptr_t>(second);
  return std::max(a, b) < std::min(a + firstBytes, b + secondBytes);
}

bool areMarginsIntact() {
  for (const auto &[address, allocation] : allocations())
    if (!allocation->guarded.hasIntactMargins())
      return false;
  return true;
}

void restoreMargins() {
  for (const auto &[address, allocation] : allocations())
    allocation->guarded.restoreMargins();
}

} // namespace graft::runtime::cuda::emulation
