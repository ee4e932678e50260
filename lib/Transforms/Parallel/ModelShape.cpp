#include "graft/Transforms/ModelShape.h"

#include "Utils/Blocks.h"
#include "Utils/StepModule.h"

using namespace mlir;
using namespace graft;

int64_t ModelShape::getLimit(Axis axis, int64_t chunks) const {
  if (axis == Axis::Tensor && heads != 0)
    return heads;
  if (axis == Axis::Pipeline)
    return std::max<int64_t>(virtualStages / chunks, 1);
  return kMaxAxisSize;
}

bool ModelShape::allows(const Mesh &mesh) const {
  return llvm::all_of(kMeshAxes, [&](const MeshAxis &entry) {
    return mesh[entry.axis] <= getLimit(entry.axis, mesh.chunks);
  });
}

ModelShape graft::findModelShape(ModuleOp module) {
  ModelShape shape;
  module.walk([&](TokenMixerOpInterface op) {
    shape.heads = shape.heads == 0 ? op.countHeads() : std::min(shape.heads, op.countHeads());
  });
  auto function = module.lookupSymbol<func::FuncOp>(kForward);
  if (!function)
    function = module.lookupSymbol<func::FuncOp>(kEvaluate);
  if (!function || function.isExternal())
    return shape;

  const Blocks blocks = findBlocks(function);
  const SmallVector<Value> cuts = blocks.listPipelineCuts();
  shape.blocks = std::ssize(blocks.inputs);
  shape.virtualStages = std::ssize(cuts) + 1;
  if (!cuts.empty())
    shape.width = countStaticElements(shapeOf(cuts.front()));
  return shape;
}
