// Cross-entropy over rows of logits, of which the tensor-parallel ranks may hold a part each.

#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_SOFTMAX_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_SOFTMAX_H

#include "CUDA/Elements.h"
#include "CUDA/KernelBuilder.h"
#include "Operands/Losses.h"

namespace graft::runtime::cuda {

struct SoftmaxArguments {
  Array logits;
  /// The elements from one row to the next, of the logits and of their gradient.
  int64_t stride;
  /// One for each row. A row with a negative label is not read, and gets zeros.
  const int32_t *labels;
  /// Any may be null. The gradient may be the logits.
  float *losses;
  float *correct;
  Array gradient;
  /// What each row's gradient is multiplied by, or null for 1.
  const float *factors = nullptr;
  /// Unless null, each row's token: its place in `losses`, `correct` and `factors`. A row with a
  /// negative label then has none.
  const int32_t *tokens = nullptr;
};

class Softmax {
public:
  Softmax(KernelBuilder &builder, const TablePart &vocabulary, const LossFormula &formula,
          int64_t maxRows);

  /// On a split vocabulary it makes one exchange, and all ranks get the same losses.
  void run(int64_t rows, const SoftmaxArguments &arguments, std::byte *workspace) const;

private:
  Context *context;
  TablePart vocabulary;
  LossFormula formula;
  /// Null unless the vocabulary is split.
  Exchange *group;
  Scratch<float> mine, all;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_SOFTMAX_H
