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
  return axis == Axis::Expert ? std::max<int64_t>(experts, 1) : kMaxAxisSize;
}

bool ModelShape::allows(const Mesh &mesh) const {
  return llvm::all_of(kMeshAxes, [&](const MeshAxis &entry) {
    return mesh[entry.axis] <= getLimit(entry.axis, mesh.chunks);
  });
}

static void measureExperts(func::FuncOp function, ModelShape &shape) {
  for (DispatchOp dispatch : function.getOps<DispatchOp>())
    shape.routedWidth += extentOf(dispatch.getType()).factor * shapeOf(dispatch).back();
  double ofExperts = 0, all = 0;
  for (GroupedMatmulOp matmul : function.getOps<GroupedMatmulOp>()) {
    const int64_t experts = shapeOf(matmul.getWeight()).front();
    shape.experts = shape.experts == 0 ? experts : std::min(shape.experts, experts);
    ofExperts += static_cast<double>(countStaticElements(shapeOf(matmul.getWeight())));
  }
  for (ParameterOp parameter : function->getParentOfType<ModuleOp>().getOps<ParameterOp>())
    all += static_cast<double>(parameter.getTensorType().getNumElements());
  shape.expertShare = ofExperts == 0 ? 0 : ofExperts / std::max(all, ofExperts);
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

  measureExperts(function, shape);
  const Blocks blocks = findBlocks(function);
  const SmallVector<Value> cuts = blocks.listPipelineCuts();
  shape.blocks = std::ssize(blocks.inputs);
  shape.virtualStages = std::ssize(cuts) + 1;
  if (!cuts.empty())
    shape.width = countStaticElements(shapeOf(cuts.front()));
  return shape;
}
