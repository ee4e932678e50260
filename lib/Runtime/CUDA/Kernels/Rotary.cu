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

/// Where the pairs lie.
struct RotatedPart {
  int64_t heads, headSize, start, pairs;
};

/// A thread takes a pack of each half.
template <typename A>
__global__ void rotateHalves(typename A::Activations input, typename A::Floats cosines,
                             typename A::Floats sines, float sign, typename A::Activations result,
                             int64_t tokens, RotatedPart part) {
  awaitEarlierKernels();
  const auto [vector, column, count] = myPlace(tokens * part.heads, part.pairs);
  if (count == 0)
    return;
  const int64_t first = vector * part.headSize + part.start + column;
  const int64_t angle = vector / part.heads * part.pairs + column;
  const Pack a = input.loadPack(first, count);
  const Pack b = input.loadPack(first + part.pairs, count);
  const Pack cosine = cosines.loadPack(angle, count);
  const Pack sine = sines.loadPack(angle, count);
  const auto turn = [&](const Pack &own, const Pack &other, float direction) {
    return makePack([&](int index) {
      return own.values[index] * cosine.values[index] +
             direction * other.values[index] * sine.values[index];
    });
  };
  result.storePack(first, count, turn(a, b, -sign));
  result.storePack(first + part.pairs, count, turn(b, a, sign));
}

/// A thread takes a pack, which holds whole pairs.
template <typename A>
__global__ void rotateNeighbours(typename A::Activations input, typename A::Floats cosines,
                                 typename A::Floats sines, float sign,
                                 typename A::Activations result, int64_t tokens, RotatedPart part) {
  awaitEarlierKernels();
  const auto [vector, column, count] = myPlace(tokens * part.heads, 2 * part.pairs);
  if (count == 0)
    return;
  const int64_t first = vector * part.headSize + part.start + column;
  const int64_t firstAngle = vector / part.heads * part.pairs + column / 2;
  const int valid = A::countAt(column, 2 * part.pairs);
  const Pack values = input.loadPack(first, count);
  const Pack turned = makePack([&](int index) {
    const int64_t angle = firstAngle + (index < valid ? index / 2 : 0);
    const float direction = index % 2 == 0 ? -sign : sign;
    return values.values[index] * cosines.load(angle) +
           direction * values.values[index ^ 1] * sines.load(angle);
  });
  result.storePack(first, count, turned);
}

/// Copies `width` elements from `start` of each head. A thread takes a pack.
__global__ void copyRests(Array input, Array result, int64_t vectors, int64_t headSize,
                          int64_t start, int64_t width) {
  awaitEarlierKernels();
  const auto [vector, column, count] = myPlace(vectors, width);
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
  const RotatedPart part = {op.input.dim(1), op.input.dim(2), op.start, op.cosines.dim(1)};
  const int64_t columns = op.isInterleaved ? 2 * part.pairs : part.pairs;
  const int64_t alignment = std::gcd(columns, std::gcd(part.start, part.headSize));
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const Array input(op.input), cosines(op.cosines), sines(op.sines), result(op.result);
    const int64_t vectors = rows.tokens() * part.heads;
    chooseArrays(alignment, {input, result}, {cosines, sines}, [&]<typename A>(A) {
      launch(op.isInterleaved ? rotateNeighbours<A> : rotateHalves<A>, overPacks(vectors, columns),
             context.getStream(), input, cosines, sines, op.sign, result, rows.tokens(), part);
    });
    const auto copyRest = [&](int64_t start, int64_t end) {
      if (start < end && op.result.data != op.input.data)
        launch(copyRests, overPacks(vectors, end - start), context.getStream(), input, result,
               vectors, part.headSize, start, end - start);
    };
    copyRest(0, part.start);
    copyRest(part.start + 2 * part.pairs, part.headSize);
  };
}

} // namespace graft::runtime::cuda
