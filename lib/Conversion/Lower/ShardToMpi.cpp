// Upstream's `convert-shard-to-mpi` lowers only `all_reduce`, and only of static shapes. Its `mpi`
// dialect has no gather or scatter, and cannot free a communicator. So this sends and receives.

#include "Exchange.h"

#include "graft/Conversion/Passes.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Shard/IR/ShardDialect.h"
#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/TypeSwitch.h"

namespace graft {
#define GEN_PASS_DEF_SHARDTOMPIPASS
#include "graft/Conversion/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using namespace graft::lowering;

/// It follows a definition of `!element`. Each process meets its peers in ascending order, and the
/// lower of two sends first. So all follow one order of the pairs, and cannot deadlock.
static constexpr StringLiteral kExchangeSource = R"mlir(
!part = memref<?x!element, strided<[1], offset: ?>>
func.func @exchange(%sent: tensor<?x?x!element>, %groups: tensor<?xi32>) -> tensor<?x?x!element> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %tag = arith.constant 0 : i32
  %world = mpi.comm_world : !mpi.comm
  %rank = mpi.comm_rank(%world) : i32
  %own = arith.index_cast %rank : i32 to index
  %group = tensor.extract %groups[%own] : tensor<?xi32>
  %processes = tensor.dim %groups, %c0 : tensor<?xi32>
  %rows = tensor.dim %sent, %c0 : tensor<?x?x!element>
  %length = tensor.dim %sent, %c1 : tensor<?x?x!element>
  %parts = memref.alloc(%rows, %length) : memref<?x?x!element>
  bufferization.materialize_in_destination %sent in writable %parts
      : (tensor<?x?x!element>, memref<?x?x!element>) -> ()
  %arrived = memref.alloc(%length) : memref<?x!element>
  %end = scf.for %process = %c0 to %processes step %c1 iter_args(%row = %c0) -> index {
    %its = tensor.extract %groups[%process] : tensor<?xi32>
    %is_member = arith.cmpi eq, %its, %group : i32
    %is_other = arith.cmpi ne, %process, %own : index
    %is_peer = arith.andi %is_member, %is_other : i1
    scf.if %is_peer {
      %peer = arith.index_cast %process : index to i32
      %part = memref.subview %parts[%row, 0] [1, %length] [1, 1] : memref<?x?x!element> to !part
      %is_lower = arith.cmpi ult, %own, %process : index
      scf.if %is_lower {
        mpi.send(%part, %tag, %peer, %world) : !part, i32, i32
        mpi.recv(%arrived, %tag, %peer, %world) : memref<?x!element>, i32, i32
      } else {
        mpi.recv(%arrived, %tag, %peer, %world) : memref<?x!element>, i32, i32
        mpi.send(%part, %tag, %peer, %world) : !part, i32, i32
      }
      memref.copy %arrived, %part : memref<?x!element> to !part
    }
    %count = arith.index_castui %is_member : i1 to index
    %next = arith.addi %row, %count : index
    scf.yield %next : index
  }
  memref.dealloc %arrived : memref<?x!element>
  %received = bufferization.to_tensor %parts restrict writable
      : memref<?x?x!element> to tensor<?x?x!element>
  return %received : tensor<?x?x!element>
}
)mlir";

static void defineExchange(func::FuncOp declared, StringRef element) {
  const std::string source = ("!element = " + element + kExchangeSource).str();
  auto parsed = parseSourceString<ModuleOp>(source, declared.getContext());
  declared.getBody().takeBody(parsed->getBody()->front().getRegion(0));
  declared.walk([&](Operation *op) { op->setLoc(declared.getLoc()); });
}

/// A group's number is that of its first process.
static ProcessGroups findGroups(ArrayRef<int64_t> grid, ArrayRef<shard::GridAxis> axes) {
  ProcessGroups groups = {.numbers = {0}, .size = 1};
  for (auto [axis, extent] : llvm::enumerate(grid)) {
    const bool isAlong = llvm::is_contained(axes, static_cast<shard::GridAxis>(axis));
    groups.size *= isAlong ? extent : 1;
    SmallVector<int32_t> finer;
    for (int32_t number : groups.numbers)
      for (int64_t index = 0; index < extent; ++index)
        finer.push_back(static_cast<int32_t>(number * extent + (isAlong ? 0 : index)));
    groups.numbers = std::move(finer);
  }
  return groups;
}

static bool canExchange(Type type, Collective kind) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  const bool sums = kind == Collective::AllReduce || kind == Collective::ReduceScatter;
  return tensor && tensor.getNumDynamicDims() <= 1 &&
         (isa<Float32Type, BFloat16Type, Float16Type>(tensor.getElementType()) ||
          (!sums && tensor.getElementType().isSignlessInteger(8)));
}

/// `isPlain` says that any reduction is a sum, and any split or join is along dim 0.
template <typename Op> static bool replaceByExchange(Op op, Collective kind, bool isPlain) {
  auto grid = SymbolTable::lookupNearestSymbolFrom<shard::GridOp>(op, op.getGridAttr());
  if (!isPlain || ShapedType::isDynamicShape(grid.getShape()) ||
      !llvm::is_sorted(op.getGridAxes()) || !canExchange(op.getInput().getType(), kind) ||
      !canExchange(op.getType(), kind))
    return false;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  const ProcessGroups groups = findGroups(grid.getShape(), op.getGridAxes());
  op.replaceAllUsesWith(buildByExchange(builder, kind, groups, op.getInput(), tensorTypeOf(op)));
  op.erase();
  return true;
}

static bool replaceShardOp(Operation *any) {
  const auto sum = shard::ReductionKind::Sum;
  return llvm::TypeSwitch<Operation *, bool>(any)
      .Case([&](shard::AllGatherOp op) {
        return replaceByExchange(op, Collective::AllGather, op.getGatherAxis().isZero());
      })
      .Case([&](shard::ReduceScatterOp op) {
        return replaceByExchange(op, Collective::ReduceScatter,
                                 op.getReduction() == sum && op.getScatterAxis().isZero());
      })
      .Case([&](shard::AllReduceOp op) {
        return replaceByExchange(op, Collective::AllReduce, op.getReduction() == sum);
      })
      .Case([&](shard::AllToAllOp op) {
        return replaceByExchange(op, Collective::AllToAll,
                                 op.getSplitAxis().isZero() && op.getConcatAxis().isZero());
      })
      .Default(false);
}

namespace {

struct ShardToMpiPass : graft::impl::ShardToMpiPassBase<ShardToMpiPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerUpstreamDialects(registry);
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    if (library != "OpenMPI" && library != "MPICH")
      return emitError(UnknownLoc::get(&getContext()))
             << "library must be OpenMPI or MPICH, not '" << library.getValue() << "'";
    SmallVector<Operation *> grids, others;
    module.walk([&](Operation *op) {
      if (isa_and_present<shard::ShardDialect>(op->getDialect()) || isa<StartOp>(op))
        (isa<shard::GridOp>(op) ? grids : others).push_back(op);
    });
    for (Operation *op : others) {
      if (isa<StartOp>(op))
        return op->emitOpError() << "is not lowered yet; run --graft-lower-to-linalg first";
      if (!replaceShardOp(op))
        return op->emitOpError() << "is not in a form that --graft-lower-to-linalg gives";
    }
    for (Operation *grid : grids) {
      finishRank(grid->getParentOfType<ModuleOp>());
      grid->erase();
    }
    return success();
  }

  void finishRank(ModuleOp rank) {
    for (StringRef element : {"f32", "i8"}) {
      auto declared = rank.lookupSymbol<func::FuncOp>((kExchangePrefix + element).str());
      if (declared && declared.isDeclaration())
        defineExchange(declared, element);
    }
    // From this, upstream's lowering to LLVM knows the library's constants.
    const std::string map = R"(#dlti.map<"MPI:Implementation" = ")" + library + "\">";
    rank->setDiscardableAttr("dlti.map", parseAttribute(map, &getContext()));
  }
};

} // namespace
