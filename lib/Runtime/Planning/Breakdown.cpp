#include "Breakdown.h"

#include "Distributed/Groups.h"
#include "NcclBuffers.h"
#include "Program/FileLayout.h"

#include "graft/Support/Layout.h"

#include <algorithm>

namespace graft::runtime::planning {
namespace {

// Allowances for what the runtime does not place itself. benchmarks/plan_accuracy.py checks those
// of the host against resident memory.

/// The code and data of the process and its libraries, and the heap's slack.
constexpr int64_t kProcessBytes = 18 * kMiB;
constexpr int64_t kKernelBytes = 2 * kKiB;
/// A rank parses the programs of all ranks, which takes so many times their text.
constexpr int64_t kParsingFactor = 13;
/// For each of their instructions. It keeps where every part of a parameter is.
constexpr int64_t kKeptAfterParsingBytes = 512;
constexpr int64_t kMpiBytes = 10 * kMiB;
constexpr int64_t kMpiPeerBytes = 256 * kKiB;
/// The row's offset, its count of labels, and its place in the order.
constexpr int64_t kDatasetRowBytes = 24;
/// A micro-batch as the host packs it, for training and for evaluation.
constexpr int64_t kHostTokenBytes = 48;
/// Pieces of weights or checkpoints on their way between a file and a buffer.
constexpr int64_t kFilePieceBytes = 6 * kMiB;
/// Neither has been measured: CUDA's libraries in host memory, and NCCL's kernels on the GPU.
constexpr int64_t kCudaHostBytes = 1024 * kMiB;
constexpr int64_t kNcclCodeBytes = 128 * kMiB;

using Parts = decltype(MemoryParts::parts);

/// Parts of the state arena. Constants and alignment count as weights.
Parts breakDownState(const Program &program) {
  int64_t adapters = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;
  for (const Parameter &parameter : program.parameters) {
    const bool isAdapter = parameter.initBound.has_value();
    adapters += isAdapter ? program.bytesOf(parameter.buffer) : 0;
    for (const auto &[role, buffer] : parameter.state) {
      if (role.ends_with("gradient"))
        gradients += program.bytesOf(buffer);
      else if (role.starts_with("exp_avg"))
        optimizer += program.bytesOf(buffer);
      else if (isAdapter)
        adapters += program.bytesOf(buffer);
    }
  }
  return {{"weights", program.stateBytes - adapters - gradients - optimizer},
          {"adapters", adapters},
          {"gradients", gradients},
          {"optimizer_state", optimizer}};
}

/// Weights stream, but the scales of a whole quantized matrix are held in fp32, and then encoded.
int64_t measureLoading(const Program &program) {
  int64_t blocks = 0;
  for (const Parameter &parameter : program.parameters)
    if (const TensorType &type = program.wholeType(parameter); type.block != 0)
      blocks = std::max(blocks, ceilDiv(type.staticElements(), type.block));
  return kFilePieceBytes + 5 * blocks;
}

/// The first rank holds one trainable tensor whole. On a mesh, another rank holds its part of it.
int64_t measureSaving(const std::vector<Program> &programs, const Program &program) {
  const bool isMesh = program.mesh.ranks() > 1;
  const bool isFirst = &program == &programs.front();
  int64_t most = 0;
  for (const WholeParameter &whole : programs.front().wholeParameters) {
    if (!whole.common().trainable)
      continue;
    int64_t partBytes = 0;
    for (const ParameterPart &part : whole.parts)
      partBytes = std::max(partBytes, isMesh ? part.bufferType.bytes(0) : 0);
    const int64_t wholeBytes = whole.type.bytes(0);
    const int64_t gathering = wholeBytes + partBytes;
    const int64_t transposing = FileLayout::of(whole.common()).reorders() ? 2 * wholeBytes : 0;
    most = std::max(most, isFirst ? std::max(gathering, transposing) : partBytes);
  }
  return most;
}

int64_t countInstructions(const std::vector<Program> &programs) {
  int64_t instructions = 0;
  for (const Program &program : programs)
    for (const auto &[id, function] : program.functions)
      for (const Instruction &instruction : function.instructions)
        instructions += 1 + (instruction.body ? std::ssize(instruction.body->instructions) : 0);
  return instructions;
}

int64_t allowForProcess(const Mesh &mesh) {
  return kProcessBytes + (mesh.ranks() > 1 ? kMpiBytes + kMpiPeerBytes * mesh.ranks() : 0);
}

int64_t allowForProgram(const PlanRequest &request, const std::vector<Program> &programs,
                        const RankSizes &sizes) {
  return kKernelBytes * sizes.allocations.kernels +
         kKeptAfterParsingBytes * countInstructions(programs) + kDatasetRowBytes * request.rows +
         kHostTokenBytes * programs.front().microBatchCapacity();
}

int64_t allowForNccl(const Program &program) {
  int64_t bytes = program.mesh.ranks() > 1 ? kNcclCodeBytes : 0;
  for (const RankGroup &group : listGroups(program))
    bytes += boundNcclBytes(group, isNvlsRequested());
  return bytes;
}

} // namespace

Breakdown breakDown(const PlanRequest &request, const std::vector<Program> &programs,
                    const Program &program, const RankSizes &sizes) {
  const Allocations &allocations = sizes.allocations;
  Parts memory = breakDownState(program);
  memory.insert(memory.end(),
                {{"activations", allocations.activationBytes - sizes.communicationBytes},
                 {"scratch", allocations.scratchBytes},
                 {"communication", sizes.communicationBytes}});
  const int64_t loading = measureLoading(program);
  const int64_t saving = measureSaving(programs, program);
  const int64_t parsing = kParsingFactor * sizes.programTextBytes;
  const int64_t forProgram = allowForProgram(request, programs, sizes);
  const int64_t allowance = allowForProcess(program.mesh) + forProgram;

  if (request.device == "cpu") {
    // Activations and scratch are given back before the result is saved.
    const int64_t released = allocations.activationBytes + allocations.scratchBytes;
    const int64_t afterParsing =
        program.stateBytes + released + forProgram + sizes.overhead.libraryBytes;
    const int64_t passing = std::max({parsing - afterParsing, loading, saving - released});
    memory.insert(memory.end(), {{"checkpoint", sizes.snapshotBytes},
                                 {"loading_and_saving", passing},
                                 {"libraries", allowance + sizes.overhead.libraryBytes}});
    return {.memory = {memory}, .hostMemory = {}};
  }
  memory.insert(memory.end(), {{"checkpoint", 0},
                               {"loading_and_saving", loading},
                               {"libraries", sizes.overhead.libraryBytes + allowForNccl(program)}});
  const Parts hostMemory = {{"offloaded", allocations.offloadedBytes},
                            {"checkpoint", sizes.snapshotBytes},
                            {"loading_and_saving", std::max({parsing, loading, saving})},
                            {"libraries", allowance + kCudaHostBytes}};
  return {.memory = {memory}, .hostMemory = {hostMemory}};
}

} // namespace graft::runtime::planning
