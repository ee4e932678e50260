// Rotary position embeddings. A task is a few tokens.

#include "Operands/Rotary.h"

#include "Kernels.h"

#include <algorithm>
#include <cmath>

namespace graft::runtime::cpu {

Launch buildRotaryTable(KernelBuilder &builder) {
  RotaryTableOperands op = readRotaryTable(builder);
  int64_t width = op.frequencies.dim(0);
  auto frequencyBuffer = builder.shared<float>(width);
  return [=](const Rows &rows, std::byte *workspace) {
    const float *rates = Elements(op.frequencies).read(width, frequencyBuffer.in(workspace));
    forEachRow(rows.tokens(), width, [&](int64_t token) {
      auto position = static_cast<float>(op.positions.as<int32_t>()[token]);
      for (int64_t index = 0; index < width; ++index) {
        float angle = position * rates[index];
        op.cosines.as<float>()[token * width + index] = op.scale * std::cos(angle);
        op.sines.as<float>()[token * width + index] = op.scale * std::sin(angle);
      }
    });
  };
}

Launch buildRope(KernelBuilder &builder) {
  RopeOperands op = readRope(builder);
  int64_t heads = op.input.dim(1);
  int64_t headSize = op.input.dim(2);
  int64_t pairs = op.cosines.dim(1);
  int64_t width = heads * headSize;
  auto rowBuffer = builder.perThread<float>(width + (op.isInterleaved ? 4 * pairs : 0));
  return [=](const Rows &rows, std::byte *workspace) {
    forEachRow(rows.tokens(), width, [&](int64_t token) {
      float *buffer = rowBuffer.in(workspace);
      Elements resultRow = Elements(op.result) + token * width;
      float *values = resultRow.target(buffer);
      const float *input = (Elements(op.input) + token * width).read(width, buffer);
      const float *cosines = op.cosines.as<float>() + token * pairs;
      const float *sines = op.sines.as<float>() + token * pairs;
      if (2 * pairs < headSize && values != input)
        std::copy_n(input, width, values);
      if (op.isInterleaved) {
        float *eachCosine = buffer + width;
        float *eachSine = eachCosine + 2 * pairs;
        for (int64_t pair = 0; pair < pairs; ++pair) {
          eachCosine[2 * pair] = eachCosine[2 * pair + 1] = cosines[pair];
          eachSine[2 * pair] = -op.sign * sines[pair];
          eachSine[2 * pair + 1] = op.sign * sines[pair];
        }
        simd().rotateNeighbours(input + op.start, eachCosine, eachSine, values + op.start, heads,
                                headSize, pairs);
      } else {
        simd().rotateHalves(input + op.start, cosines, sines, op.sign, values + op.start, heads,
                            headSize, pairs);
      }
      resultRow.write(values, width);
    });
  };
}

} // namespace graft::runtime::cpu
