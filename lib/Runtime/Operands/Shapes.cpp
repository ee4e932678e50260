#include "Shapes.h"

#include <algorithm>

namespace graft::runtime {

namespace {

/// The dims of a dense tensor.
StridedDims dimsOf(const OperandReader &reader, const Operand &operand) {
  StridedDims dims(operand.type.rank());
  int64_t stride = 1;
  for (int64_t dim = operand.type.rank() - 1; dim >= 0; --dim) {
    int64_t extent = operand.dim(dim) == kTokenDim ? reader.tokenCapacity() : operand.dim(dim);
    dims[dim] = {extent, stride};
    stride *= extent;
  }
  return dims;
}

/// Refuses unless `dim` is a static dim of `whole`.
int64_t staticDimOf(const OperandReader &reader, const Operand &whole, int64_t dim) {
  reader.require(dim < whole.type.rank() && whole.dim(dim) != kTokenDim, "dim ", dim,
                 " is not a static dim of ", whole.type.str());
  return dim;
}

/// Refuses unless `part` is the range of `whole` that begins at `start` in `dim`.
void requirePart(const OperandReader &reader, const Operand &part, const Operand &whole,
                 int64_t dim, int64_t start) {
  reader.require(part.type.rank() == whole.type.rank() && part.dim(dim) != kTokenDim &&
                     start <= whole.dim(dim) - part.dim(dim),
                 part.type.str(), " does not fit in ", whole.type.str(), " from ", start);
  std::vector<int64_t> shape = whole.shape();
  shape[dim] = part.dim(dim);
  reader.requireShape(part, shape);
}

/// Lays `parts` end to end in `dim` from `start` on, with zeros around them.
RunOperands join(const OperandReader &reader, const std::vector<Operand> &parts,
                 const Operand &result, int64_t dim, int64_t start) {
  int64_t stride = dimsOf(reader, result)[dim].stride;
  std::vector<Run> runs;
  int64_t end = start;
  for (const Operand &part : parts) {
    requirePart(reader, part, result, dim, end);
    int64_t length = part.dim(dim) * stride;
    runs.push_back({.length = length, .source = part, .sourceStride = length});
    end += part.dim(dim);
  }
  runs.insert(runs.begin(), Run{start * stride});
  runs.push_back({(result.dim(dim) - end) * stride});
  return {runs, result};
}

ReductionOperands reduce(const OperandReader &reader, const Operand &input, const Operand &result) {
  ReductionOperands op{input, result};
  StridedDims repeated = broadcastDims(reader, result, input);
  StridedDims dims = dimsOf(reader, input);
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    op.sumsInnermost = repeated[dim].stride == 0;
    (op.sumsInnermost ? op.summed : op.kept).push_back(dims[dim]);
    (op.sumsInnermost ? op.summedElements : op.keptElements) *= dims[dim].extent;
  }
  op.sumsTokens = input.type.hasTokenDim() && !result.type.hasTokenDim();
  return op;
}

} // namespace

StridedDims broadcastDims(const OperandReader &reader, const Operand &source,
                          const Operand &result) {
  int64_t added = result.type.rank() - source.type.rank();
  bool fits = added >= 0;
  for (int64_t dim = 0; fits && dim < source.type.rank(); ++dim)
    fits = source.dim(dim) == 1 || source.dim(dim) == result.dim(dim + added);
  if (!fits)
    reader.refuse(source.name, " of ", source.type.str(), " does not broadcast to ", result.name,
                  " of ", result.type.str());

  StridedDims sourceDims = dimsOf(reader, source);
  StridedDims dims = dimsOf(reader, result);
  for (int64_t dim = 0; dim < result.type.rank(); ++dim) {
    bool repeats = dim < added || source.dim(dim - added) != result.dim(dim);
    dims[dim].stride = repeats ? 0 : sourceDims[dim - added].stride;
  }
  return dims;
}

StridedDims mergeDims(const StridedDims &dims) {
  StridedDims merged;
  for (const StridedDim &dim : dims) {
    if (dim.extent == 1)
      continue;
    if (!merged.empty() && merged.back().stride == dim.extent * dim.stride)
      merged.back() = {merged.back().extent * dim.extent, dim.stride};
    else
      merged.push_back(dim);
  }
  if (merged.empty())
    merged.push_back({1, 1});
  return merged;
}

CopyOperands readCast(OperandReader &reader) {
  const ops::Cast op(reader);
  return {op.input, op.result, dimsOf(reader, op.input)};
}

CopyOperands readWrite(OperandReader &reader) {
  const ops::Write op(reader);
  reader.requireShape(op.value, op.slot.shape());
  return {op.value, op.slot, dimsOf(reader, op.value)};
}

CopyOperands readBroadcast(OperandReader &reader) {
  const ops::Broadcast op(reader);
  return {op.input, op.result, broadcastDims(reader, op.input, op.result)};
}

CopyOperands readTranspose(OperandReader &reader) {
  const auto [input, result, permutation] = ops::Transpose(reader);
  reader.require(std::ssize(permutation) == input.type.rank(),
                 "the permutation must have an entry for each dim");

  StridedDims inputDims = dimsOf(reader, input);
  StridedDims dims;
  std::vector<int64_t> shape;
  for (int64_t dim : permutation) {
    reader.require(dim < input.type.rank() && std::ranges::count(permutation, dim) == 1,
                   "the permutation must name each dim once");
    dims.push_back(inputDims[dim]);
    shape.push_back(input.dim(dim));
  }
  reader.requireShape(result, shape);
  return {input, result, dims};
}

int64_t RunOperands::rowElements() const {
  int64_t elements = 0;
  for (const Run &run : runs)
    elements += run.length;
  return elements;
}

RunOperands readSlice(OperandReader &reader) {
  const auto [input, result, dim, start] = ops::Slice(reader);
  requirePart(reader, result, input, staticDimOf(reader, input, dim), start);
  int64_t stride = dimsOf(reader, input)[dim].stride;
  return {{{result.dim(dim) * stride, input, start * stride, input.dim(dim) * stride}}, result};
}

RunOperands readPad(OperandReader &reader) {
  const ops::Pad op(reader);
  return join(reader, {op.input}, op.result, staticDimOf(reader, op.result, op.dim), op.start);
}

RunOperands readConcat(OperandReader &reader) {
  const ops::Concat op(reader);
  RunOperands operands =
      join(reader, op.inputs, op.result, staticDimOf(reader, op.result, op.dim), 0);
  reader.require(operands.runs.back().length == 0, "the inputs do not fill ", op.result.type.str());
  return operands;
}

ReductionOperands readSum(OperandReader &reader) {
  const ops::Sum sum(reader);
  return reduce(reader, sum.input, sum.result);
}

ReductionOperands readMean(OperandReader &reader) {
  const ops::Mean mean(reader);
  ReductionOperands op = reduce(reader, mean.input, mean.result);
  reader.require(!op.sumsTokens, "cannot average over tokens");
  op.factor = 1 / static_cast<double>(op.summedElements);
  return op;
}

ReductionOperands readMax(OperandReader &reader) {
  const ops::Max max(reader);
  ReductionOperands op = reduce(reader, max.input, max.result);
  reader.require(!op.sumsTokens, "cannot take the maximum over tokens");
  return op;
}

} // namespace graft::runtime
