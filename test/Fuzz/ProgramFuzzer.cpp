// An input is a program. It is loaded and planned, and if it is small its ranks take a few steps.

#include "FencedBackend.h"
#include "JsonMutator.h"
#include "LoneCommunicator.h"

#include "graft/Runtime/Executor.h"
#include "graft/Runtime/Plan.h"
#include "graft/Runtime/Weights.h"

namespace graft::runtime::fuzz {
namespace {

constexpr int64_t kMaxTokens = 160;
constexpr auto kWords = std::to_array<const char *>({"f32",
                                                     "bf16",
                                                     "f16",
                                                     "i32",
                                                     "u8",
                                                     "nf4",
                                                     "fp4",
                                                     "fp6",
                                                     "fp8",
                                                     "fp8_e5m2",
                                                     "fp12",
                                                     "mxfp4",
                                                     "state",
                                                     "activations",
                                                     "offloaded_weights",
                                                     "offloaded_activations",
                                                     "gradient",
                                                     "weight_norm",
                                                     "tp",
                                                     "pp",
                                                     "dp",
                                                     "all_gather",
                                                     "reduce_scatter",
                                                     "all_reduce",
                                                     "nan"});

/// A full micro-batch of two rows, a short one of one, and an empty one.
class Batches final : public MicroBatches {
public:
  explicit Batches(int64_t capacity)
      : offsets{{{0, capacity / 3, capacity}, {0, std::min<int64_t>(capacity, 3)}, {0}}} {
    offsets[0].erase(std::ranges::unique(offsets[0]).begin(), offsets[0].end());
    for (int32_t index = 0; index < capacity; ++index) {
      tokens.push_back(index % 5);
      labels.push_back(index % 4 == 0 ? kIgnoredLabel : index % 3);
    }
  }

  int64_t count() const override { return std::ssize(offsets); }

  MicroBatch read(int64_t microBatch) override {
    const Rows rows = rowsOf(microBatch);
    const std::span ids = std::span(tokens).first(rows.tokens());
    return {ids, /*positions=*/ids, std::span(labels).first(rows.tokens()), rows};
  }

  Rows rowsOf(int64_t microBatch) override {
    const std::vector<int64_t> &starts = offsets[microBatch];
    return {starts, std::span(keys).first(starts.size() - 1), starts.back() * 3 / 4};
  }

private:
  std::array<std::vector<int64_t>, 3> offsets;
  std::array<uint64_t, 2> keys = {1, 2};
  std::vector<int32_t> tokens, labels;
};

void loadWeights(Executor &executor) {
  const Program &program = executor.getProgram();
  const WeightSources sources = findWeights(program, getFixture("tiny-llama"), std::nullopt);
  for (const Parameter &parameter : program.parameters)
    loadParameter(executor, parameter, sources, /*seed=*/1);
  if (program.mesh.ranks() == 1)
    initializeMagnitudes(executor, sources);
}

void takeStep(Executor &executor) {
  Batches batches(executor.getProgram().tokenCapacity);
  executor.prepare();
  executor.evaluate(batches);
  if (executor.getProgram().canTrain()) {
    executor.forwardAndBackward(batches, /*lossScale=*/0.1F);
    executor.reduce();
    executor.update(/*learningRate=*/0.01F, /*updateNumber=*/1);
  }
  executor.readMetrics();
}

void run(const Program &program, int threads) {
  FencedBackend backend(threads);
  LoneCommunicator communicator;
  Executor executor(program, backend, program.mesh.ranks() > 1 ? &communicator : nullptr);
  if (!program.wholeParameters.empty())
    accepts([&] { loadWeights(executor); });
  takeStep(executor);
  // Indices that are mostly valid, and then anything. A run ends at its first error.
  for (const uint32_t mask : {uint32_t{7}, ~uint32_t{0}}) {
    backend.scribble(mask);
    takeStep(executor);
  }
}

/// Moves the buffers of an arena apart, so that a larger shape or type still fits. Those that began
/// together still do. Throws if the program is too broken for that.
void spreadBuffers(json &program, const std::string &arena, const std::string &sizeKey) {
  const uint64_t tokens = integerOf(program.at("token_capacity"));
  std::map<uint64_t, std::vector<json *>> buffersByOffset;
  for (json &buffer : program.at("buffers"))
    if (buffer.at("arena") == arena)
      buffersByOffset[integerOf(buffer.at("offset"))].push_back(&buffer);
  uint64_t end = 0;
  for (const auto &[offset, buffers] : buffersByOffset) {
    const uint64_t start = end;
    for (json *buffer : buffers) {
      uint64_t bytes = sizeof(float);
      for (const json &extent : buffer->at("shape"))
        bytes *= extent == kTokenDim ? tokens : integerOf(extent);
      buffer->at("offset") = start;
      // With room for a quantized tensor's scales.
      end = std::max(end, start + (bytes / kBufferAlignment + 4) * kBufferAlignment);
    }
  }
  program[sizeKey] = end;
}

} // namespace

void consume(std::string_view input) {
  PlanRequest request{getScratchFolder() / "program.json"};
  writeFile(request.program, input);
  std::vector<Program> programs;
  if (!accepts([&] { programs = loadRankPrograms(request.program); }))
    return;

  // The input's size chooses what is too slow to do every time.
  request.threads = input.size() % 8 == 1 ? 3 : 1;
  const Program &program = programs[input.size() % programs.size()];
  const bool isSmall =
      program.tokenCapacity <= kMaxTokens &&
      std::max(program.stateBytes, program.activationBytes) <= FencedBackend::kMaxBytes;
  if (isSmall)
    accepts([&] { run(program, request.threads); });
  if (!isSmall || input.size() % 8 == 0)
    accepts([&] { describePlan(request, findPlatform("cpu")); });
}

std::string mutate(std::string_view input, std::string_view donor, Random &random) {
  std::optional<json> program = mutateJson(input, donor, kWords, random);
  if (!program)
    return mutateBytes(input);
  try {
    if (program->contains("buffers") && !random.oneIn(3)) {
      spreadBuffers(*program, "state", "state_bytes");
      spreadBuffers(*program, "activations", "activation_bytes");
    }
    return dumpJson(*program);
  } catch (const json::exception &) {
    return dumpJson(*program);
  }
}

} // namespace graft::runtime::fuzz
