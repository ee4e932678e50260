#include "Harness.h"

#include <sys/mman.h>

namespace graft::runtime::selftest {
namespace {

TEST(Comparison, RejectsNaNAndMoreThanOneRounding) {
  EXPECT_FALSE(areClose({NAN}, {1}, F32));
  EXPECT_FALSE(areClose({1}, {NAN}, F32));
  EXPECT_FALSE(areClose({1e30}, {INFINITY}, F32));
  EXPECT_FALSE(areClose({1}, {1, 1}, F32));
  EXPECT_FALSE(areClose({1.005}, {1}, BF16));
  EXPECT_TRUE(areClose({1.003}, {1}, BF16));
}

TEST(Tallying, KeepsTheErrorThatIsClosestToItsBound) {
  Tally::Line line;
  line.noteError(1e-3, 1e-2);
  line.noteError(2e-6, 4e-6);
  line.noteError(2e-3, 1e-2);
  line.noteError(0, 1);
  EXPECT_EQ(line.error, 2e-6);
  EXPECT_EQ(line.bound, 4e-6);
}

using Backends = KernelTest;

TEST_F(Backends, AllocatesAlignedZeros) {
  Backend::Memory memory = backend->allocate(10000);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % 256, 0U);
  std::array<std::byte, 3> sent = {std::byte{1}, std::byte{2}, std::byte{3}};
  backend->copyToDevice(memory.get() + 9997, sent);
  std::vector<std::byte> received(10000);
  backend->copyToHost(received, memory.get());
  EXPECT_EQ(std::ranges::count(received, std::byte{0}), 9997);
  EXPECT_EQ(received.back(), std::byte{3});
  EXPECT_THROW(backend->allocate(int64_t{1} << 60), Error);
}

TEST_F(Backends, StoresFloatsInBoundedPieces) {
  Values values = randomValues(300001);
  for (ElementType type : kFloatTypes) {
    Tensor tensor = poisoned(type, {std::ssize(values)});
    int64_t next = 0;
    backend->store(tensor, [&](int64_t first, std::span<float> piece) {
      EXPECT_EQ(first, next);
      EXPECT_LT(piece.size(), values.size());
      next += std::ssize(piece);
      std::copy_n(values.begin() + first, piece.size(), piece.begin());
    });
    EXPECT_TRUE(holds(tensor, values, 0));
  }
  EXPECT_THROW(backend->store(poisoned(I32, {3}), {}), InputError);
  EXPECT_THROW(backend->store(poisoned(F32, {kT}), {}), InputError);
}

TEST_F(Backends, EveryKernelRefusesAnEmptyInstruction) {
  for (std::string_view op : subject().kernels)
    EXPECT_TRUE(refuses({std::string(op), {}, {}}, "is missing")) << op;
  EXPECT_TRUE(refuses({"cholesky", {}, {}}, "no kernel for 'cholesky'"));
}

TEST_F(Backends, RefusesOperandsOfTheWrongNumberOrForm) {
  Tensor x = random(F32, {kT, 8});
  Tensor y = poisoned(F32, {kT, 8});
  EXPECT_TRUE(refuses({"add", {x, x, x}, {y}}, "at most 2 inputs"));
  EXPECT_TRUE(refuses({"add", {std::nullopt, x}, {y}}, "lhs is missing"));
  EXPECT_TRUE(refuses({"add", {x, x}, {y, copyOf(x)}}, "expected 1 outputs"));
  EXPECT_TRUE(refuses({"add", {x, poisoned(I32, {kT, 8})}, {y}}, "but is ?x8xi32"));
  for (const Shape &shape : {Shape{8, kT}, Shape{kT, 0}, Shape{1 << 30, 1 << 30}, Shape(9, 1)})
    EXPECT_TRUE(refuses({"cast", {Tensor{{F32, shape}, x.data}}, {y}}, "input must be a tensor"));
  EXPECT_TRUE(refuses({"matmul", {x, Tensor{{NF4, {8, 8}, 0, 0}, x.data}}, {y}}, "weight must be"));
}

TEST_F(Backends, RefusesBadAttributes) {
  for (auto [attributes, message] : {
           std::pair{R"({"site": 0})", "probability is missing"},
           {R"({"probability": "half", "site": 0})", "must be a number"},
           {R"({"probability": 1, "site": 0})", "must be below 1"},
           {R"({"probability": -0.1, "site": 0})", "must not be negative"},
           {R"({"probability": 0.1, "site": -1})", "site must be an integer"},
           {R"({"probability": 0.1, "site": 0.5})", "site must be an integer"},
       })
    EXPECT_TRUE(refuses({"dropout", {random(F32, {kT, 8})}, {poisoned(F32, {kT, 8})}, attributes},
                        message));
}

TEST_F(Backends, RefusesOverlapsThatAreNotInPlace) {
  Tensor x = random(F32, {kT, 64});
  Tensor y = random(F32, {kT, 64});
  EXPECT_TRUE(refuses({"cast", {x}, {x}}, "result overlaps input"));
  EXPECT_TRUE(refuses({"add", {x, y}, {{x.type, x.data + 256}}}, "overlaps"));
  EXPECT_TRUE(refuses({"add", {x, y}, {{{BF16, {kT, 64}}, x.data}}}, "result overlaps lhs"));
  EXPECT_TRUE(refuses({"add", {x, Tensor{{F32, {64}}, x.data}}, {x}}, "result overlaps rhs"));
  EXPECT_TRUE(refuses({"gated_grad", {x, x, x}, {y, y}, R"({"function": "silu"})"}, "overlaps"));
}

TEST_F(Backends, RefusesRowsThatDoNotFit) {
  Instruction cast{"cast", {random(F32, {kT})}, {poisoned(F32, {kT})}};
  for (const Shape &starts : {Shape{0, 5, 6, capacity + 1}, {0, 6, 5, 7}, {1, 2, 3, 4}, {0, 4}}) {
    offsets = starts;
    EXPECT_THROW(create(cast)->run(rows(), nullptr), InputError);
  }
}

/// Host memory of which only the pages that are touched ever exist.
Backend::Memory reserve(int64_t bytes) {
  void *mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED)
    throw Error("cannot reserve ", bytes, " bytes");
  return {static_cast<std::byte *>(mapping), [bytes](std::byte *start) { munmap(start, bytes); }};
}

TEST_F(Backends, ReachesElementsPastTwoToThe31) {
  constexpr int64_t kWidth = 4096;
  constexpr int64_t kLastRow = (int64_t{1} << 31) / kWidth + 5;
  TensorType type{BF16, {kLastRow + 1, kWidth}};
  int64_t bytes = type.bytes(capacity);
  if (backend->getFreeBytes().value_or(2 * bytes) < 2 * bytes)
    GTEST_SKIP() << "the device has too little memory for a table of " << bytes << " bytes";
  Backend::Memory memory = subject().isCpu ? reserve(bytes) : backend->allocate(bytes);
  Tensor table{type, memory.get()};
  Tensor lastRow = random(BF16, {kWidth});
  backend->copyOnDevice(table.data + bytes - 2 * kWidth, lastRow.data, 2 * kWidth);

  setRows({1});
  Tensor embedded = poisoned(F32, {kT, kWidth});
  // `run` would copy the whole table to see that it stays intact.
  auto runUnchecked = [&](const Instruction &instruction) {
    std::unique_ptr<Kernel> kernel = create(instruction);
    Backend::Memory workspace = backend->allocate(kernel->workspaceBytes());
    kernel->run(rows(), workspace.get());
    backend->synchronize();
  };
  runUnchecked({"embedding", {table, filled(I32, {kT}, {kLastRow})}, {embedded}});
  EXPECT_EQ(read(embedded), read(lastRow));
  Tensor sliced = poisoned(F32, {1, kWidth});
  runUnchecked(
      {"slice", {table}, {sliced}, R"({"dim": 0, "start": )" + std::to_string(kLastRow) + "}"});
  EXPECT_EQ(read(sliced), read(lastRow));
}

} // namespace
} // namespace graft::runtime::selftest
