// Which buffers a step's functions need and when, and the plan that gives each one an offset.

#ifndef GRAFT_DIALECT_MEMORYPLAN_H
#define GRAFT_DIALECT_MEMORYPLAN_H

#include "graft/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace graft {

// The functions of a step. docs/internals/program.md says when each is called.
inline constexpr llvm::StringLiteral kPrepare = "prepare";
inline constexpr llvm::StringLiteral kEvaluate = "evaluate";
inline constexpr llvm::StringLiteral kForward = "forward";
inline constexpr llvm::StringLiteral kBackward = "backward";
inline constexpr llvm::StringLiteral kReduce = "reduce";
inline constexpr llvm::StringLiteral kUpdate = "update";

/// Whether it is a `@forward`, `@backward` or `@evaluate`, of any virtual stage.
bool runsForEachMicroBatch(mlir::func::FuncOp function);

/// Requires a body of one block, which ends in a return.
mlir::LogicalResult verifyOneBlock(mlir::func::FuncOp function);
/// Also requires that every op but the last says what it costs, and passes `verifyForeignOp` if it
/// is of another dialect.
mlir::LogicalResult verifyStraightLine(mlir::func::FuncOp function);

/// Requires that `backward` takes all that `forward` returns after its first result, and before
/// that the gradient of that result. Only a virtual stage may lack that gradient.
mlir::LogicalResult verifySavedValues(mlir::func::FuncOp forward, mlir::func::FuncOp backward);

/// Whether the op needs a kernel, as opposed to naming memory that exists.
bool isInstruction(mlir::Operation *op);

/// The first and last instruction during which a buffer must be intact.
struct Lifetime {
  int64_t first;
  int64_t last;

  bool overlaps(const Lifetime &other) const { return first <= other.last && other.first <= last; }
};

/// Functions that share the activation arena: a `@forward` then its `@backward`, or any other
/// alone.
class Timeline {
public:
  /// Those of one rank. Emits an error for a function that cannot be planned.
  static mlir::FailureOr<std::vector<Timeline>> collect(mlir::ModuleOp module);

  llvm::ArrayRef<mlir::func::FuncOp> getFunctions() const { return functions; }

  /// The value whose buffer `value` is, looking through views and saved values.
  mlir::Value getOwner(mlir::Value value) const { return owners.lookup_or(value, value); }

  /// The owners of the activations' buffers, offloaded ones too, in order of definition.
  const llvm::MapVector<mlir::Value, Lifetime> &getBuffers() const { return buffers; }

  /// The owners of the buffers that `result` may be written over, the best first.
  llvm::SmallVector<mlir::Value, 2> getReusableBuffers(mlir::OpResult result) const;

private:
  explicit Timeline(llvm::ArrayRef<mlir::func::FuncOp> functions);
  void define(mlir::Value value, int64_t time);
  void use(mlir::Value value, int64_t time);
  void record(mlir::Operation *op, int64_t &time);
  void recordInstruction(mlir::Operation *instruction, int64_t time);
  void recordLoop(ForTilesOp loop, int64_t &time);

  llvm::SmallVector<mlir::func::FuncOp, 2> functions;
  llvm::DenseMap<mlir::Value, mlir::Value> owners;
  llvm::MapVector<mlir::Value, Lifetime> buffers;
};

/// Whether one of `Timeline::getBuffers` lies off the device.
inline bool isOffloadedActivation(mlir::Value owner) {
  return llvm::isa_and_present<OffloadOp>(owner.getDefiningOp());
}

/// Whether a slot or constant lies off the device.
bool isOffloadedWeight(mlir::Operation *op);

/// The size of one of `Timeline::getBuffers`. That of a transfer is its staging buffer's.
int64_t getOwnedBytes(mlir::Value owner, int64_t tokenCapacity);

/// Where a slot or constant lies in its arena.
std::optional<int64_t> getStateOffset(mlir::Operation *op);
void setStateOffset(mlir::Operation *op, int64_t offsetBytes);

/// Where one of `Timeline::getBuffers` lies in its arena.
std::optional<int64_t> getActivationOffset(mlir::Value owner);
void setActivationOffset(mlir::Value owner, int64_t offsetBytes);

struct PlanSizes {
  int64_t tokenCapacity;
  int64_t stateBytes;
  int64_t activationBytes;
  int64_t offloadedWeightBytes = 0;
  int64_t offloadedActivationBytes = 0;
};

std::optional<PlanSizes> getPlanSizes(mlir::ModuleOp module);
void setPlanSizes(mlir::ModuleOp module, const PlanSizes &sizes);

/// Proves that every buffer has an aligned place inside its arena, that none is overwritten while
/// it is live, that no slot changes under a value that was read from it, and that only copies touch
/// what is offloaded.
mlir::LogicalResult verifyMemoryPlan(mlir::ModuleOp module, llvm::ArrayRef<Timeline> timelines);

/// The slots that an op changes, in the order of its instruction's outputs.
llvm::SmallVector<mlir::FlatSymbolRefAttr, 4> getChangedSlots(mlir::Operation *op);

} // namespace graft

#endif // GRAFT_DIALECT_MEMORYPLAN_H
