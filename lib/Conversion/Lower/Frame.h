// A function while it is lowered: what a rule may need besides its op's operands.

#ifndef GRAFT_LIB_CONVERSION_LOWER_FRAME_H
#define GRAFT_LIB_CONVERSION_LOWER_FRAME_H

#include "Loops.h"

#include "graft/Support/Mesh.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace graft::lowering {

/// It gathers the arguments and results that make the function pure.
class Frame {
public:
  /// Gives the arguments their lowered types.
  Frame(mlir::func::FuncOp function, const mlir::SymbolTable &symbols);
  Frame(const Frame &) = delete;
  Frame &operator=(const Frame &) = delete;

  /// What is built from now on comes before `op`.
  void moveTo(mlir::Operation *op);
  /// Replaces the results of `op`, and erases it.
  void replace(mlir::Operation *op, mlir::ValueRange lowered);
  /// Ends the function, once none of Graft's ops is left in it.
  void finish();

  mlir::ImplicitLocOpBuilder &getBuilder() { return builder; }
  const Mesh &getMesh() const { return mesh; }

  /// Their token dim is that of the op being lowered: all tokens, this rank's share, or the rows
  /// of experts if it has any.
  Loops &getLoops();
  Loops &getLoopsOfAll() { return ofAll; }
  Loops &getLoopsOfShare() { return ofShare; }
  /// The length of every share but the last few, which may be short or empty.
  Scalar getShareCapacity();
  /// This rank's share of a tensor with all tokens.
  mlir::Value takeShare(mlir::Value tensor);
  /// That, if the op being lowered works on a share, and otherwise `tensor`.
  mlir::Value takeOwnTokens(mlir::Value tensor) { return isOnShare ? takeShare(tensor) : tensor; }

  /// The argument that has `name` as its `graft.input`. A dynamic dim has all tokens.
  mlir::Value getInput(llvm::StringRef name, llvm::ArrayRef<int64_t> shape, unsigned bits);

  mlir::RankedTensorType typeOf(mlir::FlatSymbolRefAttr slot) const;
  mlir::Value read(mlir::FlatSymbolRefAttr slot);
  void write(mlir::FlatSymbolRefAttr slot, mlir::Value value);

  /// Peers wait for a collective, so it must survive even where this rank has no use for it.
  void addCollective(mlir::Operation *collective);

  /// The key of each token's sequence, from when the first mask needs it.
  mlir::Value sequenceKeys;

private:
  mlir::Value disguise(mlir::Value lowered, mlir::Type original);
  Scalar countAllTokens();
  Scalar findShareStart(int64_t rank);
  llvm::SmallVector<mlir::Value> findUnusedCollectives();

  mlir::func::FuncOp function;
  const mlir::SymbolTable &symbols;
  Mesh mesh;
  int64_t tensorIndex;
  mlir::ImplicitLocOpBuilder builder;
  Loops ofAll, ofShare;
  /// Found beforehand, since lowered operands no longer say so.
  llvm::DenseSet<mlir::Operation *> opsOnShares;
  bool isOnShare = false;
  /// Likewise, the ops with routed rows, and how many of those a token has.
  llvm::DenseMap<mlir::Operation *, int64_t> choicesOfOps;
  /// 0 unless the op being lowered is one of them.
  int64_t choices = 0;
  std::map<int64_t, Loops> ofRoutedRows;
  mlir::Value withAllTokens;

  llvm::SmallVector<mlir::DictionaryAttr> argumentAttrs, resultAttrs;
  llvm::StringMap<mlir::Value> inputs;
  llvm::DenseMap<mlir::StringAttr, mlir::Value> incomingSlots;
  llvm::MapVector<mlir::StringAttr, mlir::Value> changedSlots;
  llvm::SmallVector<mlir::Operation *> casts, collectives;
};

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_FRAME_H
