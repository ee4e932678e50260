// The operands of the ops that move, convert or sum elements.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_SHAPES_H
#define GRAFT_LIB_RUNTIME_OPERANDS_SHAPES_H

#include "Ops.h"

namespace graft::runtime {

struct StridedDim {
  int64_t extent;
  /// In elements. Zero repeats.
  int64_t stride;
};
/// An order in which to read a tensor, outermost first. The token dim has its capacity.
using StridedDims = std::vector<StridedDim>;

/// The dims of `source` when it is broadcast to the shape of `result`. Refuses if it can't be.
StridedDims broadcastDims(const OperandReader &reader, const Operand &source,
                          const Operand &result);
/// The same order, with dims that continue each other merged. Never empty.
StridedDims mergeDims(const StridedDims &dims);

/// The result is the input, read in the order of `dims`.
struct CopyOperands {
  Operand input, result;
  StridedDims dims;
};
CopyOperands readCast(OperandReader &reader);
CopyOperands readWrite(OperandReader &reader);
CopyOperands readBroadcast(OperandReader &reader);
CopyOperands readTranspose(OperandReader &reader);

/// A stretch of each row of a result, where a row is all that follows some leading dims.
struct Run {
  int64_t length;
  /// An absent one gives zeros.
  Operand source = {};
  int64_t sourceStart = 0;
  /// The elements from one of the source's rows to the next.
  int64_t sourceStride = 0;
};

/// Each row of the result is `runs`, end to end.
struct RunOperands {
  std::vector<Run> runs;
  Operand result;

  int64_t rowElements() const;
};
RunOperands readSlice(OperandReader &reader);
RunOperands readPad(OperandReader &reader);
RunOperands readConcat(OperandReader &reader);

/// The input's dims, sorted into those that the result has and those that are summed, or
/// whose maximum is taken.
struct ReductionOperands {
  Operand input, result;
  StridedDims kept = {}, summed = {};
  /// With the token dim at its capacity.
  int64_t keptElements = 1, summedElements = 1;
  bool sumsTokens = false, sumsInnermost = false;
  /// What each sum is multiplied by.
  double factor = 1;

  /// The token dim leads its group, so the terms that exist come first.
  int64_t terms(const Rows &rows) const {
    return sumsTokens ? summedElements / summed.front().extent * rows.tokens() : summedElements;
  }
};
ReductionOperands readSum(OperandReader &reader);
ReductionOperands readMean(OperandReader &reader);
ReductionOperands readMax(OperandReader &reader);

/// Those of `spread_tokens` too: both are one class in ODS.
using TokenSelectionOperands = ops::SelectTokens;

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_SHAPES_H
