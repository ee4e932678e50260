// An attention instruction or its gradient, as the kernels take it.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONPROBLEM_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONPROBLEM_H

#include "CUDA/Dropout.h"
#include "CUDA/Elements.h"
#include "CUDA/KernelBuilder.h"

#include <numbers>

namespace graft::runtime::cuda::attention {

/// A tensor of `[tokens, count, size]`. Null if it is absent.
struct Heads {
  std::byte *data = nullptr;
  int count = 0, size = 0;
  ElementType element = ElementType::F32;

  __host__ __device__ Array elements() const { return {element, data}; }
};

/// What the gradients need to know of one query, sized for one asynchronous copy.
struct alignas(16) QueryFacts {
  /// The log-sum-exp, in base 2.
  float shift;
  /// The output · its gradient.
  float delta;
  uint64_t randomKey;
};

struct Problem {
  Heads query, key, value, output;
  float *logSumExp = nullptr;
  /// Null if absent. Only the forward pass has sinks.
  const float *bias = nullptr;
  Array sinks;
  Heads gradient, queryGradient, keyGradient, valueGradient;
  QueryFacts *facts = nullptr;
  /// The partial sums of dK and dV, as `KeyGradientParts.h` lays them out, and the most parts that
  /// a sequence can have. Null for an absent gradient, or if no sequence can be split.
  float *keyPartialSums = nullptr, *valuePartialSums = nullptr;
  int maxKeyParts = 1;
  DeviceRows rows = {};

  /// Whether all tensors of heads are bf16.
  bool onTensorCores = false;
  /// Whether every head is made of 16-byte chunks that need no conversion.
  bool movesChunks = false;
  /// The larger of the keys' and the values' sizes.
  int headSize = 0;
  /// A query sees the keys that are less than this far behind it, and in its chunk unless that is
  /// 0.
  int window = 0, chunk = 0;
  /// How many query heads share a key head, and how many of the first group other ranks have.
  int group = 1, absentHeads = 0;
  /// Where this rank's query heads begin among all.
  int64_t firstHead = 0;

  float scale = 0;
  /// A score in base 2 is `dot * dotFactor`, or with a cap, `cap * tanh(dot * dotFactor)`.
  float dotFactor = 0, cap = 0, inverseCap = 0;
  Dropout dropout{0, 0};

  /// The same problem, with the rows on their way to the device.
  Problem on(const Rows &hostRows, Context &context) const;

  __device__ int keyHeadOf(int head) const { return (absentHeads + head) / group; }
  /// The first query head that uses `keyHead` or a later one, or else their count.
  __device__ int firstHeadOf(int keyHead) const {
    return min(max(keyHead * group - absentHeads, 0), query.count);
  }
  __device__ uint64_t randomKeyOf(int64_t row, int64_t place, int64_t head) const {
    return dropout.keyOf(rows.randomKeys[row], place, firstHead + head);
  }
};

/// Starts one kernel, for a problem that is `on` the rows.
using AttentionLaunch = std::function<void(const Problem &problem, const Rows &rows)>;

/// These take the operands and attributes.
Problem describeAttention(KernelBuilder &builder);
Problem describeAttentionGrad(KernelBuilder &builder);

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONPROBLEM_H
