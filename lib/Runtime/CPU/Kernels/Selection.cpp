// `select_tokens` and `spread_tokens`. A task is a few tokens of the result.

#include "Kernels.h"
#include "Operands/Shapes.h"

namespace graft::runtime::cpu {

static constexpr int32_t kNoSource = -1;

static Launch buildSelection(KernelBuilder &builder, bool spreads) {
  const TokenSelectionOperands op(builder);
  int64_t width = op.input.type.staticElements();
  auto sourceBuffer = builder.shared<int32_t>(builder.tokenCapacity());
  return [=](const Rows &rows, std::byte *workspace) {
    int64_t count = spreads ? rows.tokens() : rows.selectedTokens();
    int32_t *sources = sourceBuffer.in(workspace);
    std::fill_n(sources, count, kNoSource);
    int32_t place = 0;
    for (int32_t token = 0; token < rows.tokens() && place < rows.selectedTokens(); ++token) {
      if (op.labels.as<int32_t>()[token] < 0)
        continue;
      sources[spreads ? token : place] = spreads ? place : token;
      ++place;
    }
    forEachRow(count, width, [&](int64_t row) {
      Elements target = Elements(op.result) + row * width;
      if (sources[row] == kNoSource)
        target.clear(width);
      else
        convert(Elements(op.input) + sources[row] * width, target, width);
    });
  };
}

Launch buildSelectTokens(KernelBuilder &builder) {
  return buildSelection(builder, /*spreads=*/false);
}

Launch buildSpreadTokens(KernelBuilder &builder) {
  return buildSelection(builder, /*spreads=*/true);
}

} // namespace graft::runtime::cpu
