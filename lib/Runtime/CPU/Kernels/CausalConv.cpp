// Causal convolutions. A task is a few tokens, or for the weight's gradient a few channels.

#include "Kernels.h"
#include "Operands/Recurrent.h"
#include "Operands/RowTiles.h"

namespace graft::runtime::cpu {
namespace {

/// Calls `body(tap, source)` for each tap that finds a token of the same row.
template <typename Body>
void forEachTap(const ConvSettings &conv, const Rows &rows, int64_t token, const Body &body) {
  const auto end = std::ranges::upper_bound(rows.offsets, token);
  for (int64_t tap = 0; tap < conv.taps; ++tap)
    if (const int64_t source = conv.sourceOf(token, tap); end[-1] <= source && source < end[0])
      body(tap, source);
}

} // namespace

Launch buildCausalConv(KernelBuilder &builder) {
  const ops::CausalConv op(builder);
  const ConvSettings conv = settingsOf(builder, op);
  const int64_t channels = conv.channels;
  const auto weightBuffer = builder.shared<float>(channels * conv.taps);
  const auto tapBuffer = builder.shared<float>(channels * conv.taps);
  return [=](const Rows &rows, std::byte *workspace) {
    requireWholeRows(rows);
    float *byTap = tapBuffer.in(workspace);
    simd().transpose(Elements(op.weight).read(channels * conv.taps, weightBuffer.in(workspace)),
                     conv.taps, byTap, channels, channels, conv.taps);
    forEachRow(rows.tokens(), channels, [&](int64_t token) {
      forEachPiece(channels, kStageElements, [&](int64_t first, int64_t count) {
        Stage sumStage, inputStage;
        const Elements piece = Elements(op.result) + (token * channels + first);
        float *sums = piece.target(sumStage.data());
        const float *addend = (Elements(op.bias) + first).read(count, sums);
        forEachTap(conv, rows, token, [&](int64_t tap, int64_t source) {
          const Elements input = Elements(op.input) + (source * channels + first);
          simd().multiplyAdd(input.read(count, inputStage.data()), byTap + tap * channels + first,
                             addend, sums, count);
          addend = sums;
        });
        piece.write(sums, count);
      });
    });
  };
}

Launch buildCausalConvGrad(KernelBuilder &builder) {
  constexpr int64_t kTaskChannels = 256;
  const ops::CausalConvGrad op(builder);
  const ConvSettings conv = settingsOf(builder, op);
  const auto sumBuffer = builder.perThread<float>(conv.taps * kTaskChannels);
  return [=](const Rows &rows, std::byte *workspace) {
    requireWholeRows(rows);
    forEachRange(conv.channels, kTaskChannels, [&](int64_t first, int64_t count) {
      float *byTap = sumBuffer.in(workspace);
      std::fill_n(byTap, conv.taps * count, 0.0F);
      const auto read = [&](const Operand &operand, int64_t token, Stage &stage) {
        return (Elements(operand) + (token * conv.channels + first)).read(count, stage.data());
      };
      for (int64_t token = 0; token < rows.tokens(); ++token) {
        Stage gradientStage, inputStage;
        const float *gradient = read(op.gradient, token, gradientStage);
        forEachTap(conv, rows, token, [&](int64_t tap, int64_t source) {
          float *sums = byTap + tap * count;
          simd().multiplyAdd(gradient, read(op.input, source, inputStage), sums, sums, count);
        });
      }
      simd().transpose(byTap, count, op.result.as<float>() + first * conv.taps, conv.taps,
                       conv.taps, count);
    });
  };
}

} // namespace graft::runtime::cpu
