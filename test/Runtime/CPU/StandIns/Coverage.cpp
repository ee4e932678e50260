// Fails a run that is not on the instruction set that `GRAFT_SIMD` names, or whose cases never
// reach one of its loops for bf16 matmuls.

#include "PairLoops.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <map>

namespace graft::runtime::cpu::emulated {
namespace {

class Coverage : public testing::Environment {
  void SetUp() override {
    const char *named = std::getenv("GRAFT_SIMD");
    ASSERT_STREQ(simd().name, named) << "GRAFT_SIMD must be avx512, avx512_bf16 or amx";
    if (std::string_view(named) == "avx512")
      return;
    // The table itself is not constant.
    table = const_cast<PairLoops *>(pairLoopsFor(ElementType::BF16));
    ASSERT_NE(table, nullptr);
    ASSERT_EQ(table->isMatrixUnit, std::string_view(named) == "amx");
    watch<&PairLoops::multiply>("multiply");
    watch<&PairLoops::multiplyStrip>("multiplyStrip");
    watch<&PairLoops::copySlice>("copySlice");
    watch<&PairLoops::interleaveRows>("interleaveRows");
    watch<&PairLoops::expandNibbles>("expandNibbles");
    watch<&PairLoops::pairRows>("pairRows");
    watch<&PairLoops::pairColumns>("pairColumns");
  }

  void TearDown() override {
    // A filter that picks cases, rather than leave some out, need not reach everything.
    if (!GTEST_FLAG_GET(filter).starts_with("*-"))
      return;
    for (const auto &[name, wasCalled] : calls)
      EXPECT_TRUE(wasCalled) << "no case reached PairLoops::" << name;
  }

  template <auto Entry> void watch(std::string_view name) {
    static const auto loop = table->*Entry;
    static std::atomic<bool> &wasCalled = calls[name];
    table->*Entry = []<typename... Arguments>(Arguments... arguments) {
      wasCalled.store(true, std::memory_order_relaxed);
      loop(arguments...);
    };
  }

  PairLoops *table = nullptr;
  std::map<std::string_view, std::atomic<bool>> calls;
};

[[maybe_unused]] const testing::Environment *const kCoverage =
    testing::AddGlobalTestEnvironment(new Coverage);

} // namespace
} // namespace graft::runtime::cpu::emulated
