// Table lookups and their gradient.

#include "Indices.h"
#include "Kernels.h"
#include "Matmul/Weight.h"
#include "Operands/Tables.h"

namespace graft::runtime::cpu {

Launch buildEmbedding(KernelBuilder &builder) {
  EmbeddingOperands op = readEmbedding(builder);
  int64_t width = op.table.dim(1);
  WeightReader table({op.table, /*transposed=*/false, op.result.type.element});
  return [=](const Rows &rows, std::byte *) {
    std::span<const int32_t> wanted = checkIndices(op.indices, rows, op.part.entries);
    forEachRow(rows.tokens(), width, [&](int64_t token) {
      Elements vector = Elements(op.result) + token * width;
      if (op.part.holds(wanted[token]))
        table.expand((wanted[token] - op.part.first) * width, width, vector);
      else
        vector.clear(width);
    });
  };
}

/// A task owns some of the table's rows, and adds their tokens in order.
Launch buildEmbeddingGrad(KernelBuilder &builder) {
  EmbeddingGradOperands op = readEmbeddingGrad(builder);
  int64_t width = op.result.dim(1);
  int64_t taskRows = ceilDiv(op.part.rows, int64_t{4} * builder.threads());
  return [=](const Rows &rows, std::byte *) {
    std::span<const int32_t> wanted = checkIndices(op.indices, rows, op.part.entries);
    forEachRange(op.part.rows, taskRows, [&](int64_t first, int64_t count) {
      (Elements(op.result) + first * width).clear(count * width);
      for (int64_t token = 0; token < rows.tokens(); ++token) {
        int64_t index = wanted[token] - op.part.first;
        if (index >= first && index < first + count && wanted[token] != op.paddingIndex)
          addTo(op.result.as<float>() + index * width, Elements(op.gradient) + token * width,
                width);
      }
    });
  };
}

} // namespace graft::runtime::cpu
