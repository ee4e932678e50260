// Rotary position embeddings.

#include "Operands/Rotary.h"

#include "CUDA/Kernels.h"
#include "CUDA/UsualArrays.h"
#include "Functions.h"

#include <numeric>

namespace graft::runtime::cuda {
namespace {

__global__ void fillTables(const int32_t *positions, Array frequencies, float scale, float *cosines,
                           float *sines, int64_t tokens, int64_t width) {
  awaitEarlierKernels();
  const int64_t index = myItem();
  if (index >= tokens * width)
    return;
  const int64_t token = index / width;
  const auto position = static_cast<float>(positions[token]);
  const Rotation rotation = rotationBy(position * frequencies.load(index % width));
  cosines[index] = scale * rotation.cosine;
  sines[index] = scale * rotation.sine;
}

/// A thread takes a pack of each half of a head.
template <typename A>
__global__ void rotate(typename A::Activations input, typename A::Floats cosines,
                       typename A::Floats sines, float sign, typename A::Activations result,
                       int64_t tokens, int64_t heads, int64_t headSize, int64_t half) {
  awaitEarlierKernels();
  const auto [vector, column, count] = myPlace(tokens * heads, half);
  if (count == 0)
    return;
  const int64_t first = vector * headSize + column;
  const Pack a = input.loadPack(first, count);
  const Pack b = input.loadPack(first + half, count);
  const Pack cosine = cosines.loadPack(vector / heads * half + column, count);
  const Pack sine = sines.loadPack(vector / heads * half + column, count);
  const auto turn = [&](const Pack &own, const Pack &other, float direction) {
    return makePack([&](int index) {
      return own.values[index] * cosine.values[index] +
             direction * other.values[index] * sine.values[index];
    });
  };
  result.storePack(first, count, turn(a, b, -sign));
  result.storePack(first + half, count, turn(b, a, sign));
}

/// Copies the elements from `start` on of each head. A thread takes a pack.
__global__ void copyRests(Array input, Array result, int64_t vectors, int64_t headSize,
                          int64_t start) {
  awaitEarlierKernels();
  const auto [vector, column, count] = myPlace(vectors, headSize - start);
  if (count == 0)
    return;
  const int64_t first = vector * headSize + start + column;
  result.storePack(first, count, input.loadPack(first, count));
}

} // namespace

Launch buildRotaryTable(KernelBuilder &builder) {
  const RotaryTableOperands op = readRotaryTable(builder);
  const int64_t width = op.frequencies.dim(0);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    launch(fillTables, overItems(rows.tokens() * width), context.getStream(),
           op.positions.as<int32_t>(), Array(op.frequencies), op.scale, op.cosines.as<float>(),
           op.sines.as<float>(), rows.tokens(), width);
  };
}

Launch buildRope(KernelBuilder &builder) {
  const RopeOperands op = readRope(builder);
  const int64_t heads = op.input.dim(1);
  const int64_t headSize = op.input.dim(2);
  const int64_t half = op.cosines.dim(1);
  const bool copiesRests = 2 * half < headSize && op.result.data != op.input.data;
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const Array input(op.input), cosines(op.cosines), sines(op.sines), result(op.result);
    chooseArrays(std::gcd(half, headSize), {input, result}, {cosines, sines}, [&]<typename A>(A) {
      launch(rotate<A>, overPacks(rows.tokens() * heads, half), context.getStream(), input, cosines,
             sines, op.sign, result, rows.tokens(), heads, headSize, half);
    });
    if (copiesRests)
      launch(copyRests, overPacks(rows.tokens() * heads, headSize - 2 * half), context.getStream(),
             input, result, rows.tokens() * heads, headSize, 2 * half);
  };
}

} // namespace graft::runtime::cuda
