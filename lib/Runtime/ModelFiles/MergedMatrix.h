#ifndef GRAFT_LIB_RUNTIME_MODELFILES_MERGEDMATRIX_H
#define GRAFT_LIB_RUNTIME_MODELFILES_MERGEDMATRIX_H

#include "graft/Runtime/Conversion.h"
#include "graft/Runtime/Quantizer.h"

namespace graft::runtime {

/// The values of an `AdapterUpdate`.
struct LowRankUpdate {
  int64_t rank;
  /// Row-major, with the scale in one of them.
  std::vector<float> left, right;
  /// Empty without DoRA.
  std::vector<float> magnitudes;
  int64_t normDim;
};

/// Gives the values of an adapter's tensor, and refuses one of another shape.
using FactorReader =
    std::function<std::vector<float>(const std::string &name, const std::vector<int64_t> &shape)>;

/// For a matrix of `shape`.
LowRankUpdate readLowRankUpdate(const AdapterUpdate &update, const std::vector<int64_t> &shape,
                                int64_t rank, const FactorReader &read);

/// A matrix with an adapter merged into it, in fp32, computed a few rows at a time.
class MergedMatrix {
public:
  MergedMatrix(Backend &backend, ElementReader base, const std::vector<int64_t> &shape,
               LowRankUpdate update);

  /// Reading in order is quickest.
  void read(int64_t first, std::span<float> values);

private:
  /// Makes `panel` the sum's rows from `firstRow` on, before DoRA's gains.
  void computePanel(int64_t firstRow);
  void findGains();
  int64_t gainIndexOf(int64_t element) const {
    return update.normDim == 1 ? element / columns : element % columns;
  }

  Backend &backend;
  ElementReader base;
  int64_t rows, columns, panelRows;
  LowRankUpdate update;
  OwnedTensor left, right, sum;
  std::vector<float> panel;
  int64_t panelStart = 0;
  /// Each magnitude over its norm.
  std::vector<float> gains;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_MODELFILES_MERGEDMATRIX_H
