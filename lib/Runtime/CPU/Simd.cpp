// Chooses the instruction set.

#include "Simd.h"

#include "Matmul/Gemm.h"
#include "PairLoops.h"
#include "X86Features.h"
#include "graft/Runtime/Error.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace graft::runtime::cpu {

namespace baseline {
void install(Simd &table);
} // namespace baseline
namespace avx2 {
void install(Simd &table);
} // namespace avx2
namespace avx512 {
void install(Simd &table);
} // namespace avx512
namespace avx512_bf16 {
void install(PairLoops &table);
} // namespace avx512_bf16
namespace amx {
void install(PairLoops &table);
} // namespace amx

namespace {
enum class Level : uint8_t { Baseline, Avx2, Avx512, Avx512BFloat16, Amx };
} // namespace

static Level readLimit() {
  constexpr std::array<std::string_view, 5> kNames = {"baseline", "avx2", "avx512", "avx512_bf16",
                                                      "amx"};
  const char *setting = std::getenv("GRAFT_SIMD");
  if (!setting || *setting == '\0')
    return Level::Amx;
  const auto *found = std::ranges::find(kNames, setting);
  if (found == kNames.end())
    throw InputError("GRAFT_SIMD is '", setting,
                     "', but must be amx, avx512_bf16, avx512, avx2 or baseline");
  return static_cast<Level>(found - kNames.begin());
}

static Simd chooseTable() {
  [[maybe_unused]] const Level limit = readLimit();
  Simd table{};
#ifdef __x86_64__
  if (hasAvx512() && limit >= Level::Avx512) {
    avx512::install(table);
    if (limit >= Level::Avx512BFloat16 && hasBFloat16Matmuls()) {
      static PairLoops loops{};
      const bool usesAmx = limit >= Level::Amx && enableAmx();
      (usesAmx ? amx::install : avx512_bf16::install)(loops);
      table.name = usesAmx ? "amx" : "avx512_bf16";
      table.pairs = &loops;
    }
    return table;
  }
  if (hasAvx2() && limit >= Level::Avx2) {
    avx2::install(table);
    return table;
  }
#endif
  baseline::install(table);
  return table;
}

const Simd &simd() {
  static const Simd table = chooseTable();
  return table;
}

const PairLoops *pairLoopsFor(ElementType type) {
  return type == ElementType::BF16 ? simd().pairs : nullptr;
}

} // namespace graft::runtime::cpu
