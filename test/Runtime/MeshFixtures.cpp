#include "MeshFixtures.h"

#include "graft/Support/Layout.h"

namespace graft::runtime::test {
namespace {

constexpr int kEmbedded = 14;
constexpr int kGradNorm = 22;
constexpr int kSpareScalar = 23;

/// Returns the id of a new buffer at the end of the activations.
size_t addActivation(json &program, const std::string &type, const json &shape, int64_t bytes) {
  const int64_t offset = roundUp(program["activation_bytes"], kBufferAlignment);
  program["activation_bytes"] = offset + bytes;
  program["buffers"].push_back(
      {{"arena", "activations"}, {"offset", offset}, {"type", type}, {"shape", shape}});
  return program["buffers"].size() - 1;
}

json instruction(const std::string &op, const std::vector<size_t> &inputs,
                 const std::vector<size_t> &outputs) {
  return {{"op", op}, {"inputs", inputs}, {"outputs", outputs}};
}

void addSum(json &program, json &function, const std::string &axis, int64_t ranks,
            const std::vector<size_t> &inputs, std::vector<size_t> outputs) {
  const int64_t tensors = std::ssize(inputs);
  const int64_t bytes = tensors * getStagingBytes(true, tensors > 1, ranks, kBufferAlignment);
  outputs.push_back(addActivation(program, "u8", {bytes}, bytes));
  json &instructions = function["instructions"];
  instructions.emplace_back(instruction("start", inputs, outputs))["starts"] = {
      {"kind", "all_reduce"}, {"axis", axis}, {"id", 0}};
  instructions.emplace_back(instruction("wait", {}, {}))["ends"] = 0;
}

} // namespace

json meshOf(const json &axes, std::vector<json> ranks) {
  const json objective = ranks.front().at("objective");
  for (json &rank : ranks)
    for (const char *key : {"format", "version", "objective", "linear_modules"})
      rank.erase(key);
  return {{"format", "graft-program"},
          {"version", 3},
          {"objective", objective},
          {"mesh", {{"axes", axes}}},
          {"ranks", ranks}};
}

json withReduction(json bigram, int64_t dp) {
  json &reduce =
      bigram["functions"]["reduce"] = {{"arguments", json::object()}, {"results", json::object()}};
  addSum(bigram, reduce, "dp", dp, {3, 7}, {19, 18});
  reduce["instructions"].push_back(instruction("write", {19}, {3}));
  reduce["instructions"].push_back(instruction("write", {18}, {7}));
  return bigram;
}

std::vector<json> cutAfterEmbedding(const json &bigram) {
  json first = bigram;
  json second = bigram;
  first["parameters"] = json::array({bigram["parameters"][0]});
  second["parameters"].erase(0);
  for (const char *name : {"evaluate", "forward"}) {
    json &before = first["functions"][name];
    json &after = second["functions"][name];
    before["instructions"] = json::array({before["instructions"][0]});
    after["instructions"].erase(0);
    before["results"] = {{"output", kEmbedded}};
    after["arguments"]["input"] = kEmbedded;
  }
  first["functions"].erase("prepare");
  first["functions"].erase("reduce");
  first["functions"]["backward"]["instructions"] = json::array();

  // The first stage's gradients stay zero, so the sum of the two norms is the second's.
  json &instructions = first["functions"]["update"]["instructions"];
  instructions = json::array({instructions[0]});
  for (json *stage : {&first, &second}) {
    json &update = (*stage)["functions"]["update"];
    addSum(*stage, update, "pp", 2, {kGradNorm}, {kSpareScalar});
    update["results"]["grad_norm"] = kSpareScalar;
  }
  return {first, second};
}

} // namespace graft::runtime::test
