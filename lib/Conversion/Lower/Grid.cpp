#include "Grid.h"

#include "graft/Dialect/Ranks.h"

#include "mlir/Dialect/Shard/IR/ShardOps.h"

using namespace mlir;

namespace graft::lowering {

static constexpr StringLiteral kGridName = "graft_mesh";

/// The slowest comes first, so that a process has the same number in the grid as in the runtime.
static SmallVector<Axis> listGridAxes(const Mesh &mesh) {
  SmallVector<Axis> axes;
  for (const MeshAxis &entry : llvm::reverse(kMeshAxes))
    if (mesh[entry.axis] != 1)
      axes.push_back(entry.axis);
  return axes;
}

void declareGrid(ModuleOp rank) {
  const Mesh mesh = getMesh(rank);
  if (mesh.ranks() == 1)
    return;
  auto builder = ImplicitLocOpBuilder::atBlockBegin(rank.getLoc(), rank.getBody());
  SmallVector<int64_t> shape;
  SmallVector<Attribute> names;
  for (Axis axis : listGridAxes(mesh)) {
    shape.push_back(mesh[axis]);
    names.push_back(builder.getStringAttr(stringifyAxis(mesh.simplify(axis))));
  }
  shard::GridOp::create(builder, kGridName, shape)
      ->setDiscardableAttr("axes", builder.getArrayAttr(names));
}

Value buildOnGrid(Frame &frame, Collective kind, Axis axis, Value input) {
  SmallVector<shard::GridAxis> along;
  for (auto [index, each] : llvm::enumerate(listGridAxes(frame.getMesh())))
    if (includes(axis, each))
      along.push_back(static_cast<shard::GridAxis>(index));

  Shape shape(shapeOf(input));
  if (kind == Collective::AllGather && ShapedType::isStatic(shape.front()))
    shape.front() *= frame.getMesh()[axis];
  if (kind == Collective::ReduceScatter && ShapedType::isStatic(shape.front()))
    shape.front() /= frame.getMesh()[axis];
  const Type type = tensorTypeOf(input).clone(shape);

  ImplicitLocOpBuilder &builder = frame.getBuilder();
  const APInt dim = APInt::getZero(IndexType::kInternalStorageBitWidth);
  const auto sum = shard::ReductionKind::Sum;
  Operation *op = nullptr;
  switch (kind) {
  case Collective::AllGather:
    op = shard::AllGatherOp::create(builder, type, kGridName, along, input, dim);
    break;
  case Collective::ReduceScatter:
    op = shard::ReduceScatterOp::create(builder, type, kGridName, along, input, sum, dim);
    break;
  case Collective::AllReduce:
    op = shard::AllReduceOp::create(builder, type, kGridName, along, input, sum);
    break;
  case Collective::AllToAll:
    op = shard::AllToAllOp::create(builder, type, kGridName, along, input, dim, dim);
    break;
  }
  frame.addCollective(op);
  return op->getResult(0);
}

} // namespace graft::lowering
