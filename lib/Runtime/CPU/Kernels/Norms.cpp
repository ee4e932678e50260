// RMS norms, layer norms and softmax. A task is a few vectors of the last dim.

#include "Operands/Norms.h"

#include "Kernels.h"

namespace graft::runtime::cpu {
namespace {

Launch buildNorm(KernelBuilder &builder, bool centered) {
  NormOperands op = readNorm(builder, centered);
  int64_t width = op.norm.width;
  auto weightBuffer = builder.shared<float>(width);
  auto biasBuffer = builder.shared<float>(width);
  auto rowBuffer = builder.perThread<float>(width);
  return [=](const Rows &rows, std::byte *workspace) {
    const float *weights = Elements(op.weight).read(width, weightBuffer.in(workspace));
    const float *biases = Elements(op.bias).read(width, biasBuffer.in(workspace));
    forEachRow(op.input.type.elements(rows.tokens()) / width, width, [&](int64_t row) {
      float *buffer = rowBuffer.in(workspace);
      Elements resultRow = Elements(op.result) + row * width;
      float *values = resultRow.target(buffer);
      simd().normalize(op.norm, (Elements(op.input) + row * width).read(width, buffer), weights,
                       biases, values);
      resultRow.write(values, width);
    });
  };
}

Launch buildNormGrad(KernelBuilder &builder, bool centered) {
  NormGradOperands op = readNormGrad(builder, centered);
  int64_t width = op.norm.width;
  auto weightBuffer = builder.shared<float>(width);
  auto gradientBuffer = builder.perThread<float>(width);
  auto inputBuffer = builder.perThread<float>(width);
  auto addendBuffer = builder.perThread<float>(width);
  return [=](const Rows &rows, std::byte *workspace) {
    const float *weights = Elements(op.weight).read(width, weightBuffer.in(workspace));
    forEachRow(op.input.type.elements(rows.tokens()) / width, width, [&](int64_t row) {
      auto rowOf = [&](const Operand &operand, Scratch<float> buffer) {
        return (Elements(operand) + row * width).read(width, buffer.in(workspace));
      };
      Elements resultRow = Elements(op.result) + row * width;
      float *values = resultRow.target(gradientBuffer.in(workspace));
      simd().normalizeGrad(op.norm, rowOf(op.gradient, gradientBuffer),
                           rowOf(op.input, inputBuffer), weights, rowOf(op.addend, addendBuffer),
                           values);
      resultRow.write(values, width);
    });
  };
}

} // namespace

Launch buildRmsNorm(KernelBuilder &builder) { return buildNorm(builder, /*centered=*/false); }

Launch buildLayerNorm(KernelBuilder &builder) { return buildNorm(builder, /*centered=*/true); }

Launch buildRmsNormGrad(KernelBuilder &builder) {
  return buildNormGrad(builder, /*centered=*/false);
}

Launch buildLayerNormGrad(KernelBuilder &builder) {
  return buildNormGrad(builder, /*centered=*/true);
}

Launch buildSoftmax(KernelBuilder &builder) {
  SoftmaxOperands op = readSoftmax(builder);
  int64_t width = op.width;
  auto rowBuffer = builder.perThread<float>(width);
  return [=](const Rows &rows, std::byte *workspace) {
    forEachRow(op.input.type.elements(rows.tokens()) / width, width, [&](int64_t row) {
      float *buffer = rowBuffer.in(workspace);
      Elements resultRow = Elements(op.result) + row * width;
      float *values = resultRow.target(buffer);
      simd().softmax((Elements(op.input) + row * width).read(width, buffer), values, width);
      resultRow.write(values, width);
    });
  };
}

} // namespace graft::runtime::cpu
