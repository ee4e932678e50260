#include "graft/Runtime/World.h"

#include "graft/Runtime/Error.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace graft::runtime {
namespace {

class SingleProcess final : public World {
public:
  int64_t rank() const override { return 0; }
  int64_t size() const override { return 1; }
  void send(int64_t to, std::span<const std::byte>) override { throw Error("no rank ", to); }
  void receive(int64_t from, std::span<std::byte>) override { throw Error("no rank ", from); }
  void noteProgress() override {}
  [[noreturn]] void fail(std::exception_ptr error) override { std::rethrow_exception(error); }
};

} // namespace

World &singleProcess() {
  static SingleProcess world;
  return world;
}

bool isOneOfSeveralRanks() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"},
                             [](const char *name) {
                               const char *size = std::getenv(name);
                               return size != nullptr && std::strtol(size, nullptr, 10) > 1;
                             });
}

} // namespace graft::runtime
