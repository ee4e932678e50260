// From a data set to micro-batches. Only the constructors allocate.

#ifndef GRAFT_RUNTIME_BATCHING_H
#define GRAFT_RUNTIME_BATCHING_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Dataset.h"

namespace graft::runtime {

/// Which rows each step takes. It depends on the step's number alone, not on earlier calls.
class RowOrder {
public:
  /// Without a seed, every epoch goes in file order.
  RowOrder(int64_t rowCount, int64_t batchSize, std::optional<uint64_t> shuffleSeed);

  int64_t stepsPerEpoch() const;
  int64_t maxRowsPerStep() const { return batchSize; }
  /// Steps count from 1. An epoch's last step takes what is left. Valid until the next call.
  std::span<const int64_t> rowsOf(int64_t step);

private:
  std::vector<int64_t> rows;
  int64_t batchSize;
  std::optional<uint64_t> shuffleSeed;
  std::optional<int64_t> shuffledEpoch;
};

/// Rows end to end, in host memory that its `Packer` owns.
struct MicroBatch {
  std::span<const int32_t> tokens;
  std::span<const int32_t> positions;
  /// Shifted within each row.
  std::span<const int32_t> labels;
  Rows rows;

  std::span<const int32_t> column(Column name) const;
};

/// What one rank runs in a step. A micro-batch may be empty, and is valid until the next call.
class MicroBatches {
public:
  virtual ~MicroBatches() = default;

  virtual int64_t count() const = 0;
  virtual MicroBatch read(int64_t microBatch) = 0;
  /// The `rows` of `read`, without reading their tokens.
  virtual Rows rowsOf(int64_t microBatch) = 0;
};

/// The micro-batches for a rank's `rows`, which fit in no fewer than `fewest`. More keep a pipeline
/// busy, and give each a partner under dual-batch overlap.
int64_t countMicroBatches(const Mesh &mesh, int64_t rows, int64_t fewest);

/// Deals rows to the data-parallel ranks, longest first, each to the one with the fewest tokens.
/// Then packs this rank's into micro-batches, of which all ranks get the same number.
class Packer final : public MicroBatches {
public:
  /// `dataset` must outlive this, and have no row longer than `tokenCapacity`.
  Packer(const Dataset &dataset, int64_t tokenCapacity, int64_t maxRows, const Mesh &mesh = {},
         int64_t dataIndex = 0);

  /// Takes the rows of all ranks, and returns `count()`. A row's random key follows from `stepKey`
  /// and its index in the data set, so neither dealing nor packing changes it.
  int64_t pack(std::span<const int64_t> rows, uint64_t stepKey = 0);

  int64_t count() const override { return microBatches; }
  MicroBatch read(int64_t microBatch) override;
  Rows rowsOf(int64_t microBatch) override;

private:
  struct Placement {
    int64_t rank;
    int64_t microBatch;
    int64_t row;

    auto operator<=>(const Placement &) const = default;
  };

  std::span<Placement> placementsOf(int64_t rank);
  std::span<const Placement> placementsIn(int64_t microBatch);
  void deal(std::span<const int64_t> rows);
  int64_t packTightly(std::span<Placement> own);
  bool packEvenly(std::span<Placement> own);

  const Dataset &dataset;
  int64_t tokenCapacity;
  Mesh mesh;
  int64_t dataIndex;

  uint64_t stepKey = 0;
  int64_t microBatches = 0;
  std::vector<Placement> placements;
  /// The tokens of each rank or micro-batch so far.
  std::vector<int64_t> loads;

  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;
  std::vector<int32_t> labels;
  std::vector<int64_t> offsets;
  std::vector<uint64_t> randomKeys;
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_BATCHING_H
