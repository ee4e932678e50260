// Models a training step of a compiled program on a cluster of GPUs, for benchmarks/timeline.py.
// It reads a request and prints the times of each pipeline stage, both as JSON.

#include "IO/Json.h"
#include "Playback.h"

#include "graft/Runtime/Tool.h"

#include <nlohmann/json.hpp>

using namespace graft;
using namespace graft::runtime;
using namespace graft::runtime::timeline;

static Cluster readCluster(const JsonValue &json) {
  constexpr double kLargest = 1e30;
  const auto rate = [&](std::string_view key) { return json.at(key).asNumber(1, kLargest); };
  const auto cost = [&](std::string_view key) { return json.at(key).asNumber(0, kLargest); };
  return {.matmulFlops = rate("matmul_flops"),
          .attentionFlops = rate("attention_flops"),
          .memoryBytes = rate("memory_bytes"),
          .skinnyGemmBytes = rate("skinny_gemm_bytes"),
          .launchSeconds = cost("launch_seconds"),
          .multiprocessors = rate("multiprocessors"),
          .channelMultiprocessors = cost("channel_multiprocessors"),
          .gpusPerNode = json.at("gpus_per_node").asInteger(1),
          .nodeBytes = rate("node_bytes"),
          .networkBytes = rate("network_bytes"),
          .channelBytes = rate("channel_bytes"),
          .collectiveSeconds = cost("collective_seconds"),
          .collectiveSecondsPerRank = cost("collective_seconds_per_rank")};
}

static nlohmann::json model(const JsonValue &request) {
  const Cluster cluster = readCluster(request.at("cluster"));
  const Workload workload{request.at("rows").asInteger(1, kMaxTokenCapacity),
                          request.at("row_tokens").asInteger(1, kMaxTokenCapacity)};
  const std::vector<Program> programs = loadRankPrograms(request.at("program").asString());
  std::vector<Recording> recordings;
  for (const Program &program : programs)
    if (program.position.tp == 0)
      recordings.push_back(recordStep(cluster, program, workload, request.at("overlap").asBool()));

  nlohmann::json stages = nlohmann::json::array();
  for (const StageTimes &times : play(recordings)) {
    const Recording &recording = recordings[stages.size()];
    stages.push_back({{"step_seconds", times.stepSeconds},
                      {"communication_seconds", times.communicationSeconds},
                      {"work", recording.work},
                      {"collectives", recording.collectives},
                      {"network_bytes", recording.networkBytes},
                      {"gradient_network_bytes", recording.gradientNetworkBytes}});
  }
  return stages;
}

int main(int count, char **arguments) {
  return runTool("graft-timeline", [&] {
    if (count != 2)
      throw InputError("usage: graft-timeline REQUEST.json");
    std::cout << model(JsonValue::parseFile(arguments[1])) << '\n';
  });
}
