#include "graft/Runtime/Batching.h"

#include "graft/Runtime/Random.h"
#include "graft/Support/Layout.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace graft::runtime {
namespace {

/// With this many micro-batches, filling and draining the pipeline takes under a fifth of the step.
/// More would make the matmuls smaller for little gain.
int64_t countToFillPipeline(const Mesh &mesh) {
  return mesh[Axis::Pipeline] == 1 ? 1 : ceilDiv(4, mesh.chunks) * mesh[Axis::Pipeline];
}

} // namespace

int64_t countMicroBatches(const Mesh &mesh, int64_t rows, int64_t fewest) {
  const int64_t atOnce = mesh.microBatchesAtOnce();
  return std::min(rows, atOnce * std::max(ceilDiv(fewest, atOnce), countToFillPipeline(mesh)));
}

RowOrder::RowOrder(int64_t rowCount, int64_t batchSize, std::optional<uint64_t> shuffleSeed)
    : rows(rowCount), batchSize(std::min(batchSize, rowCount)), shuffleSeed(shuffleSeed) {
  std::iota(rows.begin(), rows.end(), 0);
}

int64_t RowOrder::stepsPerEpoch() const { return ceilDiv(std::ssize(rows), batchSize); }

std::span<const int64_t> RowOrder::rowsOf(int64_t step) {
  const int64_t epoch = (step - 1) / stepsPerEpoch();
  if (shuffleSeed && shuffledEpoch != epoch) {
    // The hash is a bijection of the row, so there are no ties to keep an earlier order alive.
    const uint64_t epochKey = deriveKey(*shuffleSeed, RandomStream::Shuffle, epoch);
    std::ranges::sort(rows, {}, [&](int64_t row) { return deriveKey(epochKey, row); });
    shuffledEpoch = epoch;
  }
  const int64_t first = (step - 1) % stepsPerEpoch() * batchSize;
  return std::span(rows).subspan(first, std::min(batchSize, std::ssize(rows) - first));
}

Packer::Packer(const Dataset &dataset, int64_t tokenCapacity, int64_t maxRows, const Mesh &mesh,
               int64_t dataIndex)
    : dataset(dataset), tokenCapacity(tokenCapacity), mesh(mesh), dataIndex(dataIndex),
      tokens(tokenCapacity), positions(tokenCapacity), labels(tokenCapacity) {
  placements.reserve(maxRows);
  loads.reserve(std::max(maxRows, mesh[Axis::Data]));
  offsets.reserve(maxRows + 1);
  randomKeys.reserve(maxRows);
}

int64_t Packer::pack(std::span<const int64_t> rows, uint64_t key) {
  stepKey = key;
  deal(rows);
  microBatches = 0;
  for (int64_t rank = 0; rank < mesh[Axis::Data]; ++rank) {
    const std::span<Placement> dealt = placementsOf(rank);
    microBatches =
        std::max(microBatches, countMicroBatches(mesh, std::ssize(dealt), packTightly(dealt)));
  }
  // Ranks, stages and the two of a pair wait for each other, so micro-batches should be of one
  // size.
  const std::span<Placement> own = placementsOf(dataIndex);
  if ((mesh[Axis::Data] * mesh[Axis::Pipeline] > 1 || mesh.dualBatch) && !packEvenly(own))
    packTightly(own);
  std::ranges::sort(own);
  return microBatches;
}

std::span<const int32_t> MicroBatch::column(Column name) const {
  switch (name) {
  case Column::Tokens:
    return tokens;
  case Column::Positions:
    return positions;
  case Column::Labels:
    break;
  }
  return labels;
}

MicroBatch Packer::read(int64_t microBatch) {
  int64_t count = 0;
  for (const Placement &placement : placementsIn(microBatch)) {
    const int64_t start = count;
    count += dataset.length(placement.row);
    dataset.read(placement.row, std::span(tokens).subspan(start), std::span(labels).subspan(start));
    std::iota(positions.begin() + start, positions.begin() + count, 0);
  }
  return {std::span(tokens).first(count), std::span(positions).first(count),
          std::span(labels).first(count), rowsOf(microBatch)};
}

Rows Packer::rowsOf(int64_t microBatch) {
  offsets.assign(1, 0);
  randomKeys.clear();
  int64_t supervised = 0;
  for (const Placement &placement : placementsIn(microBatch)) {
    offsets.push_back(offsets.back() + dataset.length(placement.row));
    randomKeys.push_back(deriveKey(stepKey, placement.row));
    supervised += dataset.supervisedTokens(placement.row);
  }
  return {offsets, randomKeys, supervised};
}

std::span<Packer::Placement> Packer::placementsOf(int64_t rank) {
  return std::ranges::equal_range(placements, rank, {}, &Placement::rank);
}

std::span<const Packer::Placement> Packer::placementsIn(int64_t microBatch) {
  return std::ranges::equal_range(placementsOf(dataIndex), microBatch, {}, &Placement::microBatch);
}

/// Leaves the placements by rank, and each rank's longest first.
void Packer::deal(std::span<const int64_t> rows) {
  const auto order = [&](const Placement &placement) {
    return std::tuple(placement.rank, -dataset.length(placement.row), placement.row);
  };
  placements.clear();
  for (const int64_t row : rows)
    placements.push_back({0, 0, row});
  std::ranges::sort(placements, {}, order);
  loads.assign(mesh[Axis::Data], 0);
  for (Placement &placement : placements) {
    placement.rank = std::ranges::min_element(loads) - loads.begin();
    loads[placement.rank] += dataset.length(placement.row);
  }
  std::ranges::sort(placements, {}, order);
}

/// Each row goes into the first micro-batch that has room. Returns how many that takes.
int64_t Packer::packTightly(std::span<Placement> own) {
  loads.clear();
  for (Placement &placement : own) {
    const int64_t length = dataset.length(placement.row);
    auto room =
        std::ranges::find_if(loads, [&](int64_t load) { return load + length <= tokenCapacity; });
    if (room == loads.end())
      room = loads.insert(room, 0);
    *room += length;
    placement.microBatch = room - loads.begin();
  }
  return std::ssize(loads);
}

/// Each row goes into the emptiest micro-batch. Returns whether all fit.
bool Packer::packEvenly(std::span<Placement> own) {
  loads.assign(microBatches, 0);
  for (Placement &placement : own) {
    const auto emptiest = std::ranges::min_element(loads);
    *emptiest += dataset.length(placement.row);
    if (*emptiest > tokenCapacity)
      return false;
    placement.microBatch = emptiest - loads.begin();
  }
  return true;
}

} // namespace graft::runtime
