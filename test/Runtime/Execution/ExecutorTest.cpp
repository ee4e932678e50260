#include "Fixtures.h"

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/Executor.h"
#include "graft/Runtime/KernelRegistry.h"

namespace graft::runtime::test {
namespace {

/// A token that is followed by token 0.
class OneToken final : public MicroBatches {
public:
  explicit OneToken(int32_t token) : tokens{token} {}

  int64_t count() const override { return 1; }
  MicroBatch read(int64_t) override { return {tokens, zero, zero, rowsOf(0)}; }
  Rows rowsOf(int64_t) override { return {offsets, keys}; }

private:
  Ids tokens;
  Ids zero = {0};
  std::vector<int64_t> offsets = {0, 1};
  std::vector<uint64_t> keys = {0};
};

class ExecutorTest : public FolderTest {
protected:
  Executor &create() {
    program = loadEditedProgram();
    return executor.emplace(program, *backend);
  }

  double evaluate(int32_t token) {
    OneToken batch(token);
    executor->evaluate(batch);
    return executor->readMetrics().loss;
  }

  std::unique_ptr<Backend> backend = cpu::createBackend(1);
  Program program;
  std::optional<Executor> executor;
};

TEST_F(ExecutorTest, StoresConstants) {
  programJson["buffers"].push_back(
      {{"arena", "state"}, {"offset", 2816}, {"type", "f32"}, {"shape", json::array()}});
  programJson["state_bytes"] = 2820;
  programJson["constants"].push_back({{"buffer", 25}, {"values", {2.5}}});
  programJson["functions"]["evaluate"]["results"]["loss"] = 25;
  create();
  EXPECT_EQ(evaluate(0), 2.5);
}

TEST_F(ExecutorTest, CopiesStayInsideTheirBuffer) {
  create();
  std::vector<std::byte> bytes(32);
  executor->storeBytes(/*buffer=*/2, 0, bytes);
  EXPECT_THAT([&] { executor->storeBytes(2, 1, bytes); }, isRefused("outside buffer 2"));
  EXPECT_THAT([&] { executor->fetchBytes(2, -1, bytes); }, isRefused("outside buffer 2"));
}

TEST_F(ExecutorTest, ChecksEveryInstructionAtLoad) {
  programJson["functions"]["backward"]["instructions"][3]["op"] = "no_such_op";
  EXPECT_THAT([&] { create(); },
              isRefused("program.json: no_such_op at head (backward, instruction 3): "));
}

TEST_F(ExecutorTest, AKernelsErrorGainsItsLocation) {
  create();
  EXPECT_THAT([&] { evaluate(8); }, isRefused("embedding at embed (evaluate, instruction 0): "));
}

/// Gives `value` for each token, by way of the workspace.
class PerTokenKernel final : public Kernel {
public:
  static std::unique_ptr<Kernel> create(const KernelRequest &request) {
    return std::make_unique<PerTokenKernel>(request);
  }
  explicit PerTokenKernel(const KernelRequest &request)
      : result(request.outputs.at(0)), value(request.attributes->at("value").get<float>()) {}

  int64_t workspaceBytes() const override { return kMiB; }
  void run(const Rows &rows, std::byte *workspace) override {
    float &last = reinterpret_cast<float *>(workspace + kMiB)[-1];
    last = value * static_cast<float>(rows.tokens());
    *result.as<float>() = last;
  }

private:
  Tensor result;
  float value;
};

TEST_F(ExecutorTest, RunsAKernelThatTheProgramRegisters) {
  json &sum = programJson["functions"]["evaluate"]["instructions"].back();
  sum["op"] = "test.unregistered";
  EXPECT_THAT([&] { create(); }, isRefused("no kernel is registered for 'test.unregistered'"));

  registerCpuKernel({"test.per_token", PerTokenKernel::create});
  sum["op"] = "test.per_token";
  EXPECT_THAT([&] { create(); }, isRefused("its kernel cannot read its attributes"));
  sum["attributes"]["value"] = 2.5;
  create();
  EXPECT_EQ(evaluate(0), 2.5);
}

TEST_F(ExecutorTest, ARegisteredKernelReplacesNoOther) {
  const auto none = [](const KernelRequest &) { return std::unique_ptr<Kernel>(); };
  registerCpuKernel({"test.taken", none});
  EXPECT_THAT([] { registerCpuKernel({"test.taken", PerTokenKernel::create}); },
              isRefused("'test.taken' has a kernel already"));
  EXPECT_THAT([] { registerCpuKernel({"linear", PerTokenKernel::create}); },
              isRefused("a name of the form DIALECT.OP"));
  EXPECT_THAT([&] { backend->createKernel({"test.taken", {}, {}}); }, fails("gave no kernel"));
}

TEST_F(ExecutorTest, SaysWhatTheMissingMemoryWasFor) {
  programJson["activation_bytes"] = int64_t{1} << 60;
  EXPECT_THAT([&] { create(); }, fails("the activations: "));
}

} // namespace
} // namespace graft::runtime::test
