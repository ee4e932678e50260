#include "Machine.h"

#include "Memory.h"

#include <unistd.h>

#include <cstdlib>
#include <mutex>

namespace graft::runtime::cuda::emulation {
namespace {

std::mutex turn;

/// Never destroyed, like the harness's other state: static objects may still call CUDA at exit.
std::string &firstViolation() {
  static auto &text = *new std::string;
  return text;
}

double readSetting(const char *name, double otherwise) {
  const char *text = std::getenv(name);
  if (!text)
    return otherwise;
  char *end = nullptr;
  const double value = std::strtod(text, &end);
  require(end != text && *end == '\0' && value >= 0, name, " is '", text,
          "', which is not a number of at least 0");
  return value;
}

} // namespace

int deviceCount() { return static_cast<int>(readSetting("GRAFT_EMULATED_DEVICES", 8)); }
int firstDevice() { return static_cast<int>(readSetting("GRAFT_EMULATED_FIRST_DEVICE", 0)); }
size_t deviceBytes() { return static_cast<size_t>(readSetting("GRAFT_EMULATED_MEMORY", 0x1p32)); }
int computeCapability() { return static_cast<int>(readSetting("GRAFT_EMULATED_SM", 80)); }
double deadlockSeconds() { return readSetting("GRAFT_EMULATED_DEADLOCK_SECONDS", 120); }

int multiprocessorCount() {
  const auto count = static_cast<int>(readSetting("GRAFT_EMULATED_MULTIPROCESSORS", 4));
  require(count >= kMaxClusterBlocks, "GRAFT_EMULATED_MULTIPROCESSORS is ", count,
          ", but a cluster needs ", kMaxClusterBlocks);
  return count;
}

int &currentDevice() {
  thread_local int device = 0;
  return device;
}

void serveAlways(const std::function<void()> &body) {
  const std::scoped_lock lock(turn);
  const DeviceAccess access;
  body();
}

bool serve(const char *call, const std::function<void()> &body) {
  bool isClean = false;
  serveAlways([&] {
    if (!violation().empty())
      return;
    try {
      body();
      isClean = true;
    } catch (const std::exception &error) {
      firstViolation() = Error(error.what(), " (found by the harness in ", call, ")").what();
    }
  });
  return isClean;
}

bool serveUntil(const char *call, const std::function<bool()> &isDone) {
  bool done = false;
  while (serve(call, [&] { done = isDone(); })) {
    if (done)
      return true;
    yieldToPeers();
  }
  return false;
}

void yieldToPeers() { usleep(200); }

const std::string &violation() { return firstViolation(); }
void forgetViolation() { firstViolation().clear(); }

} // namespace graft::runtime::cuda::emulation
