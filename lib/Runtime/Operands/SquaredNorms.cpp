#include "SquaredNorms.h"

namespace graft::runtime {

SquaredNormsOperands readSquaredNorms(OperandReader &reader) {
  const ops::SquaredNorms op(reader);
  reader.require(op.dim < 2, "dim must be 0 or 1");
  reader.requireShape(op.result, {op.weight.dim(1 - op.dim)});
  return {.weight = op.weight,
          .left = op.left,
          .right = op.right,
          .result = op.result,
          .rows = op.weight.dim(0),
          .columns = op.weight.dim(1),
          .rank = op.left.dim(1),
          .isByRow = op.dim == 1,
          .scale = static_cast<float>(op.scale)};
}

} // namespace graft::runtime
