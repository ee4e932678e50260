// How an op's work can be divided among ranks, and which shardings each division implies.

#ifndef GRAFT_DIALECT_SHARDINGRULE_H
#define GRAFT_DIALECT_SHARDINGRULE_H

#include "graft/Dialect/Ops.h"
#include "graft/Dialect/Sharding.h"

namespace graft {

/// A dim of one of an op's tensors, which are its operands and then its results. Index `i` of a
/// factor goes with the `scale` indices from `(i * scale + phase) / group + offset` of it, where
/// they exist.
struct FactorDim {
  unsigned tensor;
  int64_t dim;
  int64_t scale = 1;
  int64_t group = 1;
  int64_t offset = 0;
  /// How much of the first group lies on other ranks, once the op is a rank's part.
  int64_t phase = 0;
};

/// An index that an op loops over, such as a matmul's outputs or attention's heads. A result that
/// lacks it is summed over it.
struct Factor {
  int64_t extent;
  llvm::SmallVector<FactorDim> dims;
  /// Each rank must have one interval of it, and no other rank any of that.
  bool needsIntervals = false;
  /// Not zero if propagation should start by splitting it, ideally at multiples of this.
  int64_t preferredGranularity = 0;
};

/// One way to divide an op's work. The default has every rank do all of it.
struct Division {
  /// If not zero, the tokens are divided among so many ranks.
  int64_t tokenShares = 0;
  /// Or else this factor is divided into `parts`.
  std::optional<size_t> factor = std::nullopt;
  Parts parts = {};
};

/// A sharding for each of an op's tensors.
using Shardings = llvm::SmallVector<ShardingAttr, 8>;

class ShardingRule {
public:
  explicit ShardingRule(ShardableOpInterface op);

  // What `describeSharding` fills in.

  llvm::SmallVector<Factor, 2> factors;
  /// Operands in each of which the op is linear, together with all of the `summands`.
  llvm::SmallVector<unsigned, 2> multiplicands;
  /// Operands that are added to the result.
  llvm::SmallVector<unsigned, 2> summands;
  /// Whether ranks cannot divide its tokens. That holds of every token mixer.
  bool mixesTokens = false;
  /// Whether the summands must be partial sums, since the runtime adds up all ranks' values.
  bool needsPartialSums = false;
  /// The leading results that the kernels themselves make whole when a factor is divided.
  unsigned exchangedResults = 0;

  /// Adds a factor with the extent of the first of `dims`.
  Factor &addFactor(llvm::ArrayRef<FactorDim> dims);
  /// Adds a factor for each static dim that the tensors share when they are aligned at their last
  /// dims, as in broadcasting, unless `skip` holds for it. The last dim is -1.
  void addBroadcastFactors(llvm::function_ref<bool(int64_t)> skip = nullptr);

  // What follows from it.

  /// Reports a tensor or a dim that the op does not have. The rest assumes that there is none.
  mlir::LogicalResult verify() const;

  unsigned countTensors() const { return op->getNumOperands() + op->getNumResults(); }
  unsigned getResultTensor(unsigned result) const { return op->getNumOperands() + result; }
  mlir::Value getTensor(unsigned tensor) const;

  /// The parts of a factor as parts of one of its dims.
  Parts project(llvm::ArrayRef<IndexSet> parts, const FactorDim &dim) const;
  /// The division of a factor that splits `tensor` so. Where the tensor spans only some of the
  /// factor, as a slice does, so do the parts.
  std::optional<Division> divideLike(unsigned tensor, ShardingAttr split) const;

  /// Every choice of shardings under which a division gives the right results: the one without
  /// partial operands first. Empty if the division is not possible.
  llvm::SmallVector<Shardings, 2> getShardings(const Division &division) const;

  /// Whether the op's present types are such a choice.
  bool admitsTypes(int64_t ranks) const;

private:
  bool hasStaticDim(const FactorDim &dim) const;
  bool isPossible(const Division &division) const;
  bool isDivided(const Division &division, unsigned tensor) const;
  ShardingAttr getSharding(const Division &division, unsigned tensor, bool partial) const;
  std::optional<Shardings> getShardings(const Division &division, bool keepsTerms,
                                        std::optional<unsigned> multiplicand) const;

  mlir::Operation *op;
};

} // namespace graft

#endif // GRAFT_DIALECT_SHARDINGRULE_H
