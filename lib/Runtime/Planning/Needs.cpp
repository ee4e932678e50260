#include "graft/Runtime/Needs.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace graft::runtime {
namespace {

using nlohmann::ordered_json;

ordered_json describeParts(const MemoryParts &memory) {
  ordered_json object = ordered_json::object();
  for (const auto &[name, bytes] : memory.parts)
    object[name] = bytes;
  return object;
}

ordered_json describeTraffic(const Work &work) {
  ordered_json axes = ordered_json::object();
  for (const auto &[axis, traffic] : work.traffic)
    axes[axis] = {{"per_token", traffic.perToken},
                  {"per_micro_batch", traffic.perMicroBatch},
                  {"per_step", traffic.perStep}};
  return axes;
}

ordered_json describeCurve(const std::vector<RankNeeds::CurvePoint> &curve) {
  ordered_json points = ordered_json::array();
  for (const RankNeeds::CurvePoint &point : curve)
    points.push_back({{"function", point.function}, {"bytes", point.bytes}});
  return points;
}

ordered_json describePeak(const RankNeeds::Peak &peak) {
  ordered_json buffers = ordered_json::array();
  for (const RankNeeds::LiveBuffer &buffer : peak.buffers)
    buffers.push_back({{"op", buffer.op}, {"location", buffer.location}, {"bytes", buffer.bytes}});
  return {{"op", peak.op},
          {"location", peak.location},
          {"function", peak.function},
          {"micro_batches_in_flight", peak.microBatchesInFlight},
          {"buffers", std::move(buffers)}};
}

ordered_json describeRank(const RankNeeds &rank) {
  const Flops &flops = rank.work.flops;
  const RankNeeds::Shape &shape = rank.shape;
  return {{"stage", rank.position[Axis::Pipeline]},
          {"tp_index", rank.position[Axis::Tensor]},
          {"cp_index", rank.position[Axis::Context]},
          {"memory", describeParts(rank.memory)},
          {"host_memory", describeParts(rank.hostMemory)},
          {"offloaded_bytes", rank.offloadedBytes},
          {"arena_bytes", rank.arenaBytes},
          {"live_bytes", rank.liveBytes},
          {"flops_per_token",
           {{"forward", flops.forward}, {"backward", flops.backward}, {"loss", flops.loss}}},
          {"bytes_sent", describeTraffic(rank.work)},
          {"shape", {{"blocks", shape.blocks}, {"heads", shape.heads}, {"width", shape.width}}},
          {"curve", describeCurve(rank.curve)},
          {"peak", describePeak(rank.peak)}};
}

} // namespace

int64_t MemoryParts::total() const {
  int64_t sum = 0;
  for (const auto &[name, bytes] : parts)
    sum += bytes;
  return sum;
}

int64_t MemoryParts::operator[](std::string_view name) const {
  for (const auto &[part, bytes] : parts)
    if (part == name)
      return bytes;
  return 0;
}

const RankNeeds &Needs::getLargest() const {
  return *std::ranges::max_element(ranks, {},
                                   [](const RankNeeds &rank) { return rank.memory.total(); });
}

std::string describeNeeds(const Needs &needs) {
  ordered_json ranks = ordered_json::array();
  for (const RankNeeds &rank : needs.ranks)
    ranks.push_back(describeRank(rank));
  const ordered_json plan = {{"trainable_parameters", needs.trainableParameters},
                             {"frozen_parameters", needs.frozenParameters},
                             {"ranks", std::move(ranks)}};
  return plan.dump(-1, ' ', false, ordered_json::error_handler_t::replace);
}

} // namespace graft::runtime
