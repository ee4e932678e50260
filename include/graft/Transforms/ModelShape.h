// How finely a mesh can cut a model. The ops' interfaces say so, and no op's name plays a part.

#ifndef GRAFT_TRANSFORMS_MODELSHAPE_H
#define GRAFT_TRANSFORMS_MODELSHAPE_H

#include "graft/Support/Mesh.h"

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace graft {

struct ModelShape {
  /// One for each token mixer.
  int64_t blocks = 0;
  /// The fewest of any token mixer, or 0 if there is none.
  int64_t heads = 0;
  /// The elements of a token between two blocks.
  int64_t width = 0;
  /// The most that a pipeline can have. Each needs one of the blocks, or the head.
  int64_t virtualStages = 1;
  /// The fewest experts of any block, or 0 if there are none.
  int64_t experts = 0;
  /// The elements that a token sends to its experts, over all blocks.
  int64_t routedWidth = 0;
  /// The share of the parameters' elements that are the experts'.
  double expertShare = 0;

  /// The most ranks along an axis, if each stage has `chunks` virtual stages.
  int64_t getLimit(Axis axis, int64_t chunks = 1) const;
  bool allows(const Mesh &mesh) const;
};

/// Of a module that is not yet on a mesh.
ModelShape findModelShape(mlir::ModuleOp module);

} // namespace graft

#endif // GRAFT_TRANSFORMS_MODELSHAPE_H
