// The harness is only worth what it catches. Each case runs a right version, and a wrong one.

#include "Memory.h"
#include "TestGpu.h"

#include <cublasLt.h>
#include <gmock/gmock.h>

#include <future>
#include <numeric>

namespace graft::runtime::cuda {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

Floats countTo(size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

// Kernels.

__global__ void fill(float *out, float value, int offset) {
  out[static_cast<int>(threadIdx.x) + offset] = value;
}

/// Each block hands a value from its first thread to its last.
__global__ void handOver(float *out, bool hasBarrier) {
  auto *shared = sharedMemory<float>();
  if (threadIdx.x == 0)
    *shared = 7;
  if (hasBarrier)
    __syncthreads();
  if (threadIdx.x == blockDim.x - 1)
    out[blockIdx.x] = *shared;
}

TEST(HarnessKernels, ShowAMissingBarrier) {
  Gpu gpu;
  float *out = gpu.allocate(2);
  for (const unsigned threads : {2U, 1024U}) {
    launch(handOver, {2, threads, sizeof(float)}, gpu.stream(), out, true);
    EXPECT_THAT(gpu.download(out, 2), Each(7));
    launch(handOver, {2, threads, sizeof(float)}, gpu.stream(), out, false);
    EXPECT_THAT(gpu.download(out, 2), testing::UnorderedElementsAre(7, IsNan()));
  }
}

__global__ void meetBelow(unsigned limit, bool isWholeBlock) {
  if (threadIdx.x >= limit)
    return;
  if (isWholeBlock)
    __syncthreads();
  else
    __shfl_xor_sync(kAllLanes, 1.0F, 1);
}

TEST(HarnessKernels, RefuseDivergence) {
  const Gpu gpu;
  const auto meet = [&](unsigned limit, bool isWholeBlock) {
    return failureOf([&] { launch(meetBelow, {1, 64}, gpu.stream(), limit, isWholeBlock); });
  };
  EXPECT_THAT(meet(32, true), HasSubstr("a divergent barrier"));
  EXPECT_EQ(meet(64, true), "no failure");
  EXPECT_THAT(meet(40, false), HasSubstr("a divergent warp"));
  EXPECT_EQ(meet(32, false), "no failure");
}

__global__ void exchangeInWarp(float *out) {
  const unsigned lane = threadIdx.x % kWarpSize;
  const auto mine = static_cast<float>(threadIdx.x);
  std::array<float, kWarpSize> all;
  emulation::warpExchange(&mine, sizeof(mine), all.data());
  const std::array results = {__shfl_sync(kAllLanes, mine, 3, 8),
                              __shfl_xor_sync(kAllLanes, mine, 16),
                              __shfl_up_sync(kAllLanes, mine, 2, 8),
                              __shfl_down_sync(kAllLanes, mine, 2, 8),
                              static_cast<float>(__ballot_sync(kAllLanes, lane == 1 || lane == 4)),
                              __shfl_sync(lane < 16 ? 0xffff : 0xffff0000, mine, 0, 16),
                              all[kWarpSize - 1 - lane]};
  std::ranges::copy(results, out + threadIdx.x * results.size());
}

TEST(HarnessKernels, ExchangeValuesInAWarp) {
  Gpu gpu;
  constexpr size_t kResults = 7;
  float *out = gpu.allocate(64 * kResults);
  launch(exchangeInWarp, {1, 64}, gpu.stream(), out);
  EXPECT_THAT(gpu.download(out + 9 * kResults, kResults), ElementsAre(11, 25, 9, 11, 18, 0, 22));
  EXPECT_THAT(gpu.download(out + 54 * kResults, kResults), ElementsAre(51, 38, 52, 54, 18, 48, 41));
}

__global__ void copyTwoGroups(float *out, const float *in, size_t groupsLeft) {
  auto *shared = sharedMemory<float>();
  for (int group = 0; group < 2; ++group) {
    shared[group] = 0;
    __pipeline_memcpy_async(shared + group, in + group, sizeof(float));
    __pipeline_commit();
  }
  __pipeline_wait_prior(groupsLeft);
  std::copy_n(shared, 2, out);
}

TEST(HarnessKernels, LandAsynchronousCopiesLate) {
  Gpu gpu;
  const float *in = gpu.upload({1, 2});
  float *out = gpu.allocate(2);
  launch(copyTwoGroups, {1, 1, 8}, gpu.stream(), out, in, 0);
  EXPECT_THAT(gpu.download(out, 2), ElementsAre(1, 2));
  launch(copyTwoGroups, {1, 1, 8}, gpu.stream(), out, in, 1);
  EXPECT_THAT(gpu.download(out, 2), ElementsAre(1, IsNan()));
}

__global__ void writeShared(int index) { sharedMemory<float>()[index] = 1; }

TEST(HarnessKernels, CatchAWriteOutOfBounds) {
  Gpu gpu;
  float *out = gpu.allocate(10);
  for (const int offset : {-1, 1, 1000}) {
    EXPECT_THAT(failureOf([&] { launch(fill, {1, 10}, gpu.stream(), out, 1, offset); }),
                HasSubstr("out of bounds"));
    EXPECT_THAT(failureOf([&] { launch(writeShared, {1, 1, 4}, gpu.stream(), offset); }),
                HasSubstr("out of bounds"));
  }
  launch(writeShared, {1, 1, 4}, gpu.stream(), 0);
  launch(fill, {1, 10}, gpu.stream(), out, 2, 0);
  EXPECT_THAT(gpu.download(out, 10), Each(2));
}

__global__ void copyVector(float *out, const float *in) {
  *reinterpret_cast<float4 *>(out) = *reinterpret_cast<const float4 *>(in);
}

TEST(HarnessKernels, CatchAMisalignedAccess) {
  Gpu gpu;
  const float *in = gpu.upload(countTo(8));
  float *out = gpu.allocate(4);
  EXPECT_THAT(failureOf([&] { launch(copyVector, {1, 1}, gpu.stream(), out, in + 2); }),
              HasSubstr("a misaligned access"));
  launch(copyVector, {1, 1}, gpu.stream(), out, in + 4);
  EXPECT_THAT(gpu.download(out, 4), ElementsAre(4, 5, 6, 7));
}

__global__ void takeLargeTable(std::array<char, 4097> table) {}

TEST(HarnessKernels, KeepToTheLimitsOfALaunch) {
  const Gpu gpu;
  const auto launchAs = [&](const LaunchShape &shape) {
    return failureOf([&] { launch(meetBelow, shape, gpu.stream(), 0, false); });
  };
  EXPECT_THAT(launchAs({1, {64, 32}}), HasSubstr("a block cannot have 64 x 32 x 1 threads"));
  EXPECT_THAT(launchAs({{1, 65536}, 1}), HasSubstr("a grid cannot have 1 x 65536 x 1 blocks"));
  EXPECT_THAT(launchAs({1, 1, kDefaultSharedBytes + 1}), HasSubstr("is allowed 49152 bytes"));
  allowSharedBytes(meetBelow, kDefaultSharedBytes + 1);
  EXPECT_EQ(launchAs({1, 1, kDefaultSharedBytes + 1}), "no failure");
  allowSharedBytes(meetBelow, kDefaultSharedBytes);
  EXPECT_THAT(failureOf([&] { launch(takeLargeTable, {1, 1}, gpu.stream(), {}); }),
              HasSubstr("4097 bytes of parameters"));
}

// Memory and streams.

TEST(HarnessMemory, KeepsHostAndDeviceApart) {
  Gpu gpu;
  float onHost = 0;
  EXPECT_THAT(failureOf([&] { launch(fill, {1, 1}, gpu.stream(), &onHost, 1, 0); }),
              HasSubstr("argument 0 does not point to the device's memory"));
  if (emulation::isDeviceMemoryProtected()) {
    volatile float *onDevice = gpu.allocate(1);
    EXPECT_DEATH(*onDevice = 1, "host code touched device memory");
  }
}

TEST(HarnessStreams, ShowAMissingWait) {
  Gpu consumer;
  const Stream producer = createStream();
  const Event produced = createEvent();
  float *value = consumer.upload({0});
  ASSERT_THAT(consumer.download(value, 1), ElementsAre(0));

  launch(fill, {1, 1}, producer.get(), value, 7, 0);
  check(cudaEventRecord(produced.get(), producer.get()), "cudaEventRecord");
  launch(fill, {1, 1}, producer.get(), value, 8, 0);
  EXPECT_THAT(consumer.download(value, 1), ElementsAre(0));
  check(cudaStreamWaitEvent(consumer.stream(), produced.get()), "cudaStreamWaitEvent");
  EXPECT_THAT(consumer.download(value, 1), ElementsAre(7));
}

TEST(HarnessStreams, ShowAMissingWaitBeforeAJoin) {
  Gpu first;
  const Stream second = createStream();
  const Event copied = createEvent();
  Floats copies;
  for (int round = 0; round < 3; ++round) {
    float *in = first.allocate(4);
    float *out = first.allocate(4);
    launch(fill, {1, 4}, first.stream(), in, 7, 0);
    launch(copyVector, {1, 1}, second.get(), out, in);
    check(cudaEventRecord(copied.get(), second.get()), "cudaEventRecord");
    check(cudaStreamWaitEvent(first.stream(), copied.get()), "cudaStreamWaitEvent");
    copies.push_back(first.download(out, 1).front());
  }
  EXPECT_THAT(copies, testing::UnorderedElementsAre(7, 7, IsNan()));
}

TEST(HarnessStreams, ReadPinnedMemoryLate) {
  Gpu gpu;
  const PinnedBytes pinned = allocatePinned(sizeof(float));
  auto *source = reinterpret_cast<float *>(pinned.get());
  float *value = gpu.allocate(1);
  *source = 1;
  check(cudaMemcpyAsync(value, source, sizeof(float), cudaMemcpyHostToDevice, gpu.stream()),
        "cudaMemcpyAsync");
  *source = 2;
  EXPECT_THAT(gpu.download(value, 1), ElementsAre(2));
}

// cuBLASLt.

void checkLt(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(cublasLtGetStatusString(status));
}

/// Y = X Wᵀ + bias, for row-major X of 2 x 3 and W of 4 x 3.
Floats multiply(Gpu &gpu, int64_t leadingOfW, size_t offsetOfX = 0) {
  const auto createLayout = [](uint64_t rows, uint64_t columns, int64_t leading) {
    cublasLtMatrixLayout_t layout = nullptr;
    checkLt(cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, rows, columns, leading));
    return Owner<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>(layout);
  };
  cublasLtHandle_t handle = nullptr;
  checkLt(cublasLtCreate(&handle));
  const Owner<cublasLtHandle_t, cublasLtDestroy> handleOwner(handle);
  cublasLtMatmulDesc_t operation = nullptr;
  checkLt(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const Owner<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operationOwner(operation);
  const auto set = [&]<typename T>(cublasLtMatmulDescAttributes_t attribute, T value) {
    checkLt(cublasLtMatmulDescSetAttribute(operation, attribute, static_cast<void *>(&value),
                                           sizeof(T)));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, gpu.upload({100, 200, 300, 400}));

  const float *w = gpu.upload(countTo(12));
  const float *x = gpu.upload(countTo(6 + offsetOfX)) + offsetOfX;
  // It holds NaNs, which a beta of zero must not let through.
  float *y = gpu.allocate(8);
  const auto layoutOfY = createLayout(4, 2, 4);
  const float alpha = 1;
  const float beta = 0;
  checkLt(cublasLtMatmul(handle, operation, &alpha, w, createLayout(3, 4, leadingOfW).get(), x,
                         createLayout(3, 2, 3).get(), &beta, y, layoutOfY.get(), y, layoutOfY.get(),
                         nullptr, nullptr, 0, gpu.stream()));
  return gpu.download(y, 8);
}

TEST(HarnessMatmuls, CatchAWrongLeadingDimension) {
  Gpu gpu;
  EXPECT_THAT(multiply(gpu, 3), ElementsAre(105, 214, 323, 432, 114, 250, 386, 522));
  EXPECT_THAT(failureOf([&] { multiply(gpu, 2); }),
              HasSubstr("the leading dimension of matrix A is 2, less than its 3 rows"));
  EXPECT_THAT(failureOf([&] { multiply(gpu, 4); }), HasSubstr("matrix A is out of bounds"));
}

TEST(HarnessMatmuls, CatchABrokenPromiseOfAlignment) {
  Gpu gpu;
  EXPECT_THAT(failureOf([&] { multiply(gpu, 3, 4); }), HasSubstr("matrix B is misaligned"));
}

// Graphs.

using Executable = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;

Executable capture(const Gpu &gpu, const std::function<void()> &work) {
  check(cudaStreamBeginCapture(gpu.stream(), cudaStreamCaptureModeThreadLocal), "begin");
  work();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(gpu.stream(), &graph), "end");
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "instantiate");
  check(cudaGraphDestroy(graph), "destroy");
  return Executable(executable);
}

TEST(HarnessGraphs, FreezeArgumentsButNotMemory) {
  Gpu gpu;
  float *out = gpu.upload({0, 0});
  const PinnedBytes pinned = allocatePinned(sizeof(float));
  float &value = *reinterpret_cast<float *>(pinned.get()) = 1;
  Executable graph = capture(gpu, [&] {
    launch(fill, {dim3(1), dim3(1)}, gpu.stream(), out, value, 0);
    check(cudaMemcpyAsync(out + 1, &value, sizeof(float), cudaMemcpyHostToDevice, gpu.stream()),
          "copy");
  });
  EXPECT_THAT(gpu.download(out, 2), ElementsAre(0, 0));

  value = 2;
  cudaGraphExec_t handle = graph.get();
  check(cudaGraphLaunch(handle, gpu.stream()), "launch");
  graph.reset();
  EXPECT_THAT(gpu.download(out, 2), ElementsAre(1, 2));
  EXPECT_THAT(failureOf([&] { check(cudaGraphLaunch(handle, gpu.stream()), "launch"); }),
              HasSubstr("the graph does not exist"));
}

TEST(HarnessGraphs, RefuseWhatCannotBeCaptured) {
  Gpu gpu;
  float *out = gpu.allocate(1);
  const Event event = createEvent();
  const Executable other = capture(gpu, [] {});
  void *memory = nullptr;
  float pageable = 0;
  cudaGraph_t graph = nullptr;
  const std::vector<std::pair<std::function<cudaError_t()>, const char *>> cases = {
      {[&] { return cudaMalloc(&memory, 4); }, "while it captures"},
      {[&] { return cudaMallocHost(&memory, 4); }, "while it captures"},
      {[&] { return cudaFree(out); }, "while it captures"},
      {[&] { return cudaEventQuery(event.get()); }, "while it captures"},
      {[&] { return cudaEventSynchronize(event.get()); }, "while it captures"},
      {[&] { return cudaStreamQuery(gpu.stream()); }, "is being captured"},
      {[&] { return cudaStreamSynchronize(gpu.stream()); }, "is being captured"},
      {[&] { return cudaDeviceSynchronize(); }, "is being captured"},
      {[&] { return cudaEventRecord(event.get(), gpu.stream()); }, "is being captured"},
      {[&] { return cudaStreamWaitEvent(gpu.stream(), event.get(), 0); }, "is being captured"},
      {[&] { return cudaGraphLaunch(other.get(), gpu.stream()); }, "is being captured"},
      {[&] { return cudaMemcpyAsync(out, &pageable, 4, cudaMemcpyHostToDevice, gpu.stream()); },
       "pageable memory"},
      {[&] { return cudaStreamBeginCapture(gpu.stream(), cudaStreamCaptureModeThreadLocal); },
       "already being captured"},
      {[&] { return cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeThreadLocal); },
       "the default stream"},
      {[&] {
         return std::async(std::launch::async, cudaStreamEndCapture, gpu.stream(), &graph).get();
       },
       "another thread began"},
  };
  for (const auto &[call, cause] : cases)
    EXPECT_THAT(failureOf([&] { capture(gpu, [&] { check(call(), "the call"); }); }),
                HasSubstr(cause));
  EXPECT_THAT(failureOf([&] { check(cudaStreamEndCapture(gpu.stream(), &graph), "end"); }),
              HasSubstr("is not being captured"));

  // The rules bind only the thread that captures.
  capture(gpu, [&] {
    EXPECT_EQ(std::async(std::launch::async, cudaEventQuery, event.get()).get(), cudaSuccess);
  });
}

} // namespace
} // namespace graft::runtime::cuda
