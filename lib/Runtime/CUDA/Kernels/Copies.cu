// Kernels that move elements and change their type. A thread takes one pack.

#include "Copies.h"

#include "CUDA/Kernels.h"
#include "Views.h"

namespace graft::runtime::cuda {
namespace {

__global__ void copyView(View source, Array result, Sweep sweep) {
  awaitEarlierKernels();
  const auto [row, column, count] = myPlace(sweep.rows, sweep.width);
  if (count != 0)
    result.storePack(row + column, count, source.loadPack(row + column, count));
}

__global__ void copyStretches(Stretch source, Stretch destination, int64_t rows, int64_t length) {
  awaitEarlierKernels();
  const auto [row, column, count] = myPlace(rows, length);
  if (count == 0)
    return;
  const Pack values =
      source.array ? source.array.loadPack(source.start + row * source.stride + column, count)
                   : Pack{};
  destination.array.storePack(destination.start + row * destination.stride + column, count, values);
}

Launch buildCopy(KernelBuilder &builder, const CopyOperands &op) {
  const View source{Array(op.input), Strides(op.dims)};
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const Sweep sweep(op.result.type.elements(rows.tokens()), source.strides.keepsPacks());
    launch(copyView, sweep.shape(), context.getStream(), source, Array(op.result), sweep);
  };
}

Launch buildRuns(KernelBuilder &builder, const RunOperands &op) {
  const int64_t width = op.rowElements();
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    int64_t start = 0;
    for (const Run &run : op.runs) {
      copyRows(context.getStream(), {Array(run.source), run.sourceStart, run.sourceStride},
               {Array(op.result), start, width}, op.result.type.elements(rows.tokens()) / width,
               run.length);
      start += run.length;
    }
  };
}

} // namespace

void copyRows(cudaStream_t stream, const Stretch &source, const Stretch &destination, int64_t rows,
              int64_t length) {
  launch(copyStretches, overPacks(rows, length), stream, source, destination, rows, length);
}

Launch buildCast(KernelBuilder &builder) { return buildCopy(builder, readCast(builder)); }
Launch buildWrite(KernelBuilder &builder) { return buildCopy(builder, readWrite(builder)); }
Launch buildBroadcast(KernelBuilder &builder) { return buildCopy(builder, readBroadcast(builder)); }
Launch buildTranspose(KernelBuilder &builder) { return buildCopy(builder, readTranspose(builder)); }
Launch buildSlice(KernelBuilder &builder) { return buildRuns(builder, readSlice(builder)); }
Launch buildPad(KernelBuilder &builder) { return buildRuns(builder, readPad(builder)); }
Launch buildConcat(KernelBuilder &builder) { return buildRuns(builder, readConcat(builder)); }

Launch buildClear(KernelBuilder &builder) {
  const Operand state = ops::Clear(builder).slot;
  return [=, &context = builder.context()](const Rows &, std::byte *) {
    clear(context.getStream(), state);
  };
}

} // namespace graft::runtime::cuda
