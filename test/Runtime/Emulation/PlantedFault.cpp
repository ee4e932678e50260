#include "PlantedFault.h"

#include "Launch.h"

#include <cstdlib>
#include <string_view>
#include <unordered_map>

namespace graft::runtime::cuda::emulation {

SecondTileFault *SecondTileFault::ofThread() {
  static const char *const fault = std::getenv("GRAFT_EMULATED_FAULT");
  if (fault == nullptr)
    return nullptr;
  if (std::string_view(fault) != "second-tile")
    failKernel("GRAFT_EMULATED_FAULT is set, but not to 'second-tile'");
  // Each thread of the running cluster has a `BackgroundWork` of its own.
  static auto &byThread = *new std::unordered_map<const BackgroundWork *, SecondTileFault>;
  return &byThread[&backgroundWork()];
}

void SecondTileFault::noteMatmuls() {
  if (stage == Stage::StoringFirstTile)
    stage = Stage::SecondTile;
}

bool SecondTileFault::noteStore() {
  if (stage == Stage::FirstTile)
    stage = Stage::StoringFirstTile;
  if (stage != Stage::SecondTile)
    return false;
  stage = Stage::Past;
  return true;
}

} // namespace graft::runtime::cuda::emulation
