// NCCL's stand-in catches broken rules, sums as NCCL may, and takes memory when NCCL does.

#include "Emulation/TestGpu.h"

#include <gmock/gmock.h>
#include <nccl.h>

#include <cstdlib>
#include <future>
#include <set>

namespace graft::runtime::cuda {
namespace {

using testing::ContainsRegex;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr size_t kMiB = size_t{1} << 20;
constexpr int kChannels = 2;

class Variable {
public:
  Variable(const char *name, const char *value) : name(name) { setenv(name, value, 1); }
  ~Variable() { unsetenv(name); }

private:
  const char *name;
};

/// Each has a thread.
class Rank {
public:
  Rank(const ncclUniqueId &id, int size, int index) : size(size), index(index), comm(join(id)) {}

  ncclComm_t join(const ncclUniqueId &id) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    config.maxCTAs = kChannels;
    ncclComm_t joined = nullptr;
    const ncclResult_t result = ncclCommInitRankConfig(&joined, size, id, index, &config);
    communicators.emplace_back(joined);
    complete(result, joined);
    return joined;
  }

  static void complete(ncclResult_t result, ncclComm_t called) {
    while (result == ncclInProgress)
      ncclCommGetAsyncError(called, &result);
    if (result != ncclSuccess)
      throw Error(ncclGetErrorString(result), ": ", ncclGetLastError(called));
  }
  void complete(ncclResult_t result) const { complete(result, comm); }

  void allReduce(float *data, size_t count, ncclDataType_t type = ncclFloat,
                 ncclRedOp_t op = ncclSum) const {
    complete(ncclAllReduce(data, data, count, type, op, comm, gpu.stream()));
  }

  void inGroup(const std::function<void()> &calls) const {
    complete(ncclGroupStart());
    try {
      calls();
    } catch (const Error &) {
      ncclGroupEnd();
      throw;
    }
    complete(ncclGroupEnd());
  }

  const int size;
  const int index;
  Gpu gpu;
  /// After `gpu`, whose memory cannot be freed while an exchange waits.
  std::vector<Owner<ncclComm_t, ncclCommAbort>> communicators;
  ncclComm_t comm;
};

ncclUniqueId createId() {
  ncclUniqueId id;
  EXPECT_EQ(ncclGetUniqueId(&id), ncclSuccess);
  return id;
}

using Work = std::function<void(Rank &)>;

void runRanks(const Work &work, const std::vector<int> &devices = {0, 1}) {
  const ncclUniqueId id = createId();
  std::vector<std::future<void>> ranks;
  ranks.reserve(devices.size());
  for (int index = 0; index < std::ssize(devices); ++index)
    ranks.push_back(std::async(std::launch::async, [&, index] {
      check(cudaSetDevice(devices[index]), "cudaSetDevice");
      Rank rank(id, static_cast<int>(devices.size()), index);
      work(rank);
    }));
  for (std::future<void> &rank : ranks)
    rank.get();
}

/// `work` gets eight floats, and its calls are waited for.
std::string failureOfRanks(const std::function<void(Rank &, float *)> &work) {
  return failureOf([&] {
    runRanks([&](Rank &rank) {
      work(rank, rank.gpu.upload(Floats(8, 1)));
      check(cudaStreamSynchronize(rank.gpu.stream()), "cudaStreamSynchronize");
    });
  });
}

// Results.

TEST(HarnessNccl, GathersMoreThanASocketHolds) {
  constexpr size_t kCount = 200'000;
  Floats expected(kCount, 0);
  expected.resize(2 * kCount, 1);
  runRanks([&](Rank &rank) {
    const float *mine = rank.gpu.upload(Floats(kCount, static_cast<float>(rank.index)));
    float *all = rank.gpu.allocate(2 * kCount);
    rank.complete(ncclAllGather(mine, all, kCount, ncclFloat, rank.comm, rank.gpu.stream()));
    EXPECT_EQ(rank.gpu.download(all, 2 * kCount), expected);
  });
}

TEST(HarnessNccl, RunsEachCollectiveInPlace) {
  runRanks([](Rank &rank) {
    const float scale = rank.index == 0 ? 1 : 10;
    float *data = rank.gpu.upload({scale, 2 * scale});
    float *own = data + rank.index;
    rank.complete(
        ncclReduceScatter(data, own, 1, ncclFloat, ncclSum, rank.comm, rank.gpu.stream()));
    rank.complete(ncclAllGather(own, data, 1, ncclFloat, rank.comm, rank.gpu.stream()));
    EXPECT_THAT(rank.gpu.download(data, 2), ElementsAre(11, 22));
    rank.allReduce(data, 2);
    EXPECT_THAT(rank.gpu.download(data, 2), ElementsAre(22, 44));
  });
}

/// The all-reduce of three ranks' `values`, each repeated. All ranks must get the same.
Floats sumOn(const std::vector<int> &devices, const Floats &values,
             ncclDataType_t type = ncclFloat) {
  constexpr size_t kCount = 256;
  std::vector<Floats> sums(devices.size());
  runRanks(
      [&](Rank &rank) {
        // A float's upper half is its bf16, so lower halves of zero sum to a float again.
        float *data = rank.gpu.upload(Floats(kCount, values[rank.index]));
        rank.allReduce(data, type == ncclFloat ? kCount : 2 * kCount, type);
        sums[rank.index] = rank.gpu.download(data, kCount);
      },
      devices);
  EXPECT_THAT(sums, Each(sums.front()));
  return sums.front();
}

std::set<float> distinct(const Floats &values) { return {values.begin(), values.end()}; }

TEST(HarnessNccl, SumsInAnOrderOfEachCommunicatorsOwn) {
  // The ones count only if they are added first.
  const Floats values = {0x1p24, 1, 1};
  const Floats sums = sumOn({0, 1, 2}, values);
  EXPECT_THAT(distinct(sums), ElementsAre(0x1p24, 0x1p24 + 2));
  EXPECT_EQ(sumOn({0, 1, 2}, values), sums);
  EXPECT_NE(sumOn({3, 4, 5}, values), sums);
}

TEST(HarnessNccl, RoundsBFloat16AtEveryHop) {
  EXPECT_THAT(distinct(sumOn({0, 1, 2}, {256, 1, 1}, ncclBfloat16)), ElementsAre(256, 258));
}

TEST(HarnessNccl, SumsWithNvlsInFloat32ButNotRepeatably) {
  const Variable hopper("GRAFT_EMULATED_SM", "90");
  const auto sum = [] { return sumOn({0, 1, 2}, {0x1p24, 1, 1}); };
  EXPECT_THAT(sumOn({0, 1, 2}, {256, 1, 1}, ncclBfloat16), Each(258));
  EXPECT_NE(sum(), sum());
  const Variable withoutNvls("NCCL_NVLS_ENABLE", "0");
  EXPECT_EQ(sum(), sum());
}

// Rules.

TEST(HarnessNccl, CatchesRanksThatDisagree) {
  EXPECT_EQ(failureOfRanks([](Rank &rank, float *data) { rank.allReduce(data, 2); }), "no failure");
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) { rank.allReduce(data, 1 + rank.index); }),
              ContainsRegex("all-reduce of . elements .* meets .* all-reduce of . elements"));
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                rank.allReduce(data, 2, rank.index == 0 ? ncclFloat : ncclBfloat16);
              }),
              testing::AllOf(HasSubstr("of type 7"), HasSubstr("of type 9")));
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                rank.allReduce(data, 2, ncclFloat, rank.index == 0 ? ncclSum : ncclMax);
              }),
              testing::AllOf(HasSubstr("with op 0"), HasSubstr("with op 2")));
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                if (rank.index == 0)
                  rank.allReduce(data, 2);
                else
                  rank.complete(
                      ncclAllGather(data, data + 2, 2, ncclFloat, rank.comm, rank.gpu.stream()));
              }),
              testing::AllOf(HasSubstr("'s all-reduce of"), HasSubstr("'s all-gather of")));
}

TEST(HarnessNccl, CatchesGroupsThatDiffer) {
  const auto reduceTwo = [](bool isSwappedOnOne, bool isGroupedOnBoth) {
    return failureOfRanks([=](Rank &rank, float *data) {
      const size_t first = isSwappedOnOne && rank.index == 1 ? 2 : 1;
      const auto calls = [&] {
        rank.allReduce(data, first);
        rank.allReduce(data + 4, 3 - first);
      };
      if (isGroupedOnBoth || rank.index == 0)
        rank.inGroup(calls);
      else
        calls();
    });
  };
  EXPECT_EQ(reduceTwo(false, true), "no failure");
  EXPECT_THAT(reduceTwo(true, true), HasSubstr(" meets rank "));
  EXPECT_THAT(reduceTwo(false, false), HasSubstr("in a group of 1"));
}

TEST(HarnessNccl, CatchesCommunicatorsInDifferentOrders) {
  const auto reduceOnBoth = [](bool isSwappedOnOne) {
    const ncclUniqueId id = createId();
    return failureOfRanks([&](Rank &rank, float *data) {
      std::array order = {rank.comm, rank.join(id)};
      if (isSwappedOnOne && rank.index == 1)
        std::swap(order[0], order[1]);
      for (ncclComm_t comm : order)
        Rank::complete(ncclAllReduce(data, data, 1, ncclFloat, ncclSum, comm, rank.gpu.stream()),
                       comm);
    });
  };
  EXPECT_EQ(reduceOnBoth(false), "no failure");
  const Variable patience("GRAFT_EMULATED_DEADLOCK_SECONDS", "0.05");
  EXPECT_THAT(reduceOnBoth(true), ContainsRegex("a deadlock: rank .'s all-reduce was not met"));
}

TEST(HarnessNccl, CatchesAnUngroupedExchange) {
  const auto swapValues = [](bool isGrouped) {
    return failureOfRanks([=](Rank &rank, float *theirs) {
      const int peer = 1 - rank.index;
      const float *mine = rank.gpu.upload({10.0F + rank.index});
      const auto calls = [&] {
        rank.complete(ncclSend(mine, 1, ncclFloat, peer, rank.comm, rank.gpu.stream()));
        rank.complete(ncclRecv(theirs, 1, ncclFloat, peer, rank.comm, rank.gpu.stream()));
      };
      if (isGrouped)
        rank.inGroup(calls);
      else
        calls();
      EXPECT_THAT(rank.gpu.download(theirs, 1), ElementsAre(10 + peer));
    });
  };
  EXPECT_EQ(swapValues(true), "no failure");
  const Variable patience("GRAFT_EMULATED_DEADLOCK_SECONDS", "0.05");
  EXPECT_THAT(swapValues(false), ContainsRegex("a deadlock: rank .'s send was not met"));
}

TEST(HarnessNccl, CatchesOverlapsThatAreNotInPlace) {
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                rank.complete(ncclAllReduce(data, data + 1, 2, ncclFloat, ncclSum, rank.comm,
                                            rank.gpu.stream()));
              }),
              HasSubstr("the all-reduce is not in place"));
  // These two are in place on rank 0 only.
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                rank.complete(
                    ncclAllGather(data, data, 2, ncclFloat, rank.comm, rank.gpu.stream()));
              }),
              HasSubstr("the all-gather is not in place"));
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                rank.complete(ncclReduceScatter(data, data, 2, ncclFloat, ncclSum, rank.comm,
                                                rank.gpu.stream()));
              }),
              HasSubstr("the reduce-scatter is not in place"));
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                rank.inGroup([&] {
                  rank.allReduce(data, 2);
                  rank.allReduce(data + 1, 2);
                });
              }),
              HasSubstr("overlaps a buffer of another call of the group"));
}

TEST(HarnessNccl, CatchesBuffersOutsideDeviceMemory) {
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *) {
                float onHost = 0;
                rank.allReduce(&onHost, 1);
              }),
              HasSubstr("the send buffer is not in the device's memory"));
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                rank.complete(ncclReduceScatter(data, rank.gpu.allocate(5), 5, ncclFloat, ncclSum,
                                                rank.comm, rank.gpu.stream()));
              }),
              HasSubstr("the send buffer is out of bounds: 40 bytes"));
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                rank.complete(ncclAllGather(rank.gpu.allocate(5), data, 5, ncclFloat, rank.comm,
                                            rank.gpu.stream()));
              }),
              HasSubstr("the receive buffer is out of bounds: 40 bytes"));
}

TEST(HarnessNccl, CatchesACallWhileTheLastIsInProgress) {
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) {
                ncclResult_t result = ncclSuccess;
                while (result == ncclSuccess)
                  result = ncclAllReduce(data, data, 1, ncclFloat, ncclSum, rank.comm,
                                         rank.gpu.stream());
                rank.allReduce(data, 1);
              }),
              HasSubstr("the communicator's last call is still in progress"));
}

TEST(HarnessNccl, EnqueuesNothingBeforeItsGroupEnds) {
  runRanks([](Rank &rank) {
    float *data = rank.gpu.upload({1});
    rank.inGroup([&] {
      rank.allReduce(data, 1);
      EXPECT_THAT(rank.gpu.download(data, 1), ElementsAre(1));
    });
    EXPECT_THAT(rank.gpu.download(data, 1), ElementsAre(2));
  });
}

TEST(HarnessNccl, RefusesTwoRanksOnADevice) {
  EXPECT_THAT(failureOf([] { runRanks([](Rank &) {}, {0, 0}); }), HasSubstr("share device 0"));
}

TEST(HarnessNccl, ReportsALostPeer) {
  runRanks([](Rank &rank) {
    if (rank.index == 1)
      return;
    rank.complete(ncclRecv(rank.gpu.allocate(1), 1, ncclFloat, 1, rank.comm, rank.gpu.stream()));
    ncclResult_t result = ncclSuccess;
    while (result == ncclSuccess && cudaStreamQuery(rank.gpu.stream()) == cudaErrorNotReady)
      ncclCommGetAsyncError(rank.comm, &result);
    EXPECT_EQ(result, ncclRemoteError);
  });
}

// Memory.

size_t freeBytes() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return free;
}

TEST(HarnessNccl, AllocatesAtFirstUseUnlessToldOtherwise) {
  const auto expectFirstUseToTake = [](size_t bytes) {
    runRanks([=](Rank &rank) {
      float *data = rank.gpu.allocate(1);
      const size_t before = freeBytes();
      for (int use = 0; use < 2; ++use) {
        rank.allReduce(data, 1);
        EXPECT_EQ(before - freeBytes(), bytes);
      }
      rank.gpu.download(data, 1);
    });
  };
  const size_t before = freeBytes();
  expectFirstUseToTake(12 * kMiB * kChannels);
  const Variable eager("NCCL_RUNTIME_CONNECT", "0");
  expectFirstUseToTake(0);
  EXPECT_EQ(freeBytes(), before);
}

TEST(HarnessNccl, RunsOutOfMemoryAtFirstUse) {
  const Variable memory("GRAFT_EMULATED_MEMORY", "30e6");
  EXPECT_EQ(failureOfRanks([](Rank &, float *) {}), "no failure");
  EXPECT_THAT(failureOfRanks([](Rank &rank, float *data) { rank.allReduce(data, 1); }),
              HasSubstr("out of memory: NCCL cannot allocate"));
}

} // namespace
} // namespace graft::runtime::cuda
