// Kernels that move elements and change their type.

#include "Kernels.h"
#include "StridedView.h"

namespace graft::runtime::cpu {
namespace {

Launch copyView(const CopyOperands &op) {
  StridedView view(Elements(op.input), op.dims);
  return [=](const Rows &rows, std::byte *) {
    forEachStage(op.result.type.elements(rows.tokens()), [&](int64_t first, int64_t count) {
      Stage stage;
      Elements piece = Elements(op.result) + first;
      piece.write(view.read(first, count, piece.target(stage.data())), count);
    });
  };
}

Launch convertAll(const CopyOperands &op) {
  return [=](const Rows &rows, std::byte *) {
    convertInParallel(Elements(op.input), Elements(op.result),
                      op.result.type.elements(rows.tokens()));
  };
}

/// Tasks ignore the rows, of which there may be just one.
Launch copyRuns(const RunOperands &op) {
  int64_t width = op.rowElements();
  return [=](const Rows &rows, std::byte *) {
    int64_t elements = op.result.type.elements(rows.tokens());
    forEachRange(elements, kTaskElements, [&](int64_t first, int64_t count) {
      int64_t row = first / width;
      for (int64_t start = row * width; start < first + count; ++row) {
        for (const Run &run : op.runs) {
          int64_t from = std::max(start, first);
          int64_t length = std::min(start + run.length, first + count) - from;
          if (length > 0 && run.source)
            convert(Elements(run.source) +
                        (run.sourceStart + row * run.sourceStride + from - start),
                    Elements(op.result) + from, length);
          else if (length > 0)
            (Elements(op.result) + from).clear(length);
          start += run.length;
        }
      }
    });
  };
}

} // namespace

Launch buildCast(KernelBuilder &builder) { return convertAll(readCast(builder)); }
Launch buildWrite(KernelBuilder &builder) { return convertAll(readWrite(builder)); }
Launch buildBroadcast(KernelBuilder &builder) { return copyView(readBroadcast(builder)); }
Launch buildTranspose(KernelBuilder &builder) { return copyView(readTranspose(builder)); }
Launch buildSlice(KernelBuilder &builder) { return copyRuns(readSlice(builder)); }
Launch buildPad(KernelBuilder &builder) { return copyRuns(readPad(builder)); }
Launch buildConcat(KernelBuilder &builder) { return copyRuns(readConcat(builder)); }

Launch buildClear(KernelBuilder &builder) {
  const Operand state = ops::Clear(builder).slot;
  return [=](const Rows &, std::byte *) {
    clearInParallel(Elements(state), state.type.staticElements());
  };
}

} // namespace graft::runtime::cpu
