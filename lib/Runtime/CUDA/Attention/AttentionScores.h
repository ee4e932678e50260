// From dot products to scores: the scale, the soft cap, the bias and the mask. Scores are kept in
// base 2, which is what the hardware exponentiates.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONSCORES_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONSCORES_H

#include "AttentionRows.h"
#include "CUDA/WarpMatrix.h"

#include <cmath>

namespace graft::runtime::cuda::attention {

template <typename Scores> __device__ void scaleAndCap(const Problem &problem, Scores &scores) {
  scores.forEach([&](float &score, int, int) { score *= problem.dotFactor; });
  if (problem.cap != 0)
    scores.forEach([&](float &score, int, int) { score = problem.cap * tanhf(score); });
}

/// The pairs of a query and a key that a warp's matrix of scores stands for.
template <int Rows, int Columns, bool RowsAreQueries> struct Pairs {
  static constexpr int kQueries = RowsAreQueries ? Rows : Columns;
  static constexpr int kKeys = RowsAreQueries ? Columns : Rows;

  /// Places in the packed row.
  int firstQuery, firstKey;

  /// For a lane's element: its query, counted from `firstQuery`, and its key's place in the row.
  __device__ static int queryIndex(int i, int j) { return RowsAreQueries ? rowOf(i) : columnOf(j); }
  __device__ int keyPlace(int i, int j) const {
    return firstKey + (RowsAreQueries ? columnOf(j) : rowOf(i));
  }

  __device__ bool seesAny(const Problem &problem, int rowLength) const {
    return max(firstQuery, firstKey) < rowLength && farthest() >= 0 && nearest() < problem.window;
  }

  /// Gives minus infinity to the keys that are ahead of their query or out of its window.
  __device__ void mask(const Problem &problem, WarpMatrix<Rows, Columns> &scores) const {
    if (nearest() >= 0 && farthest() < problem.window)
      return;
    scores.forEach([&](float &score, int i, int j) {
      int distance = firstQuery + queryIndex(i, j) - keyPlace(i, j);
      if (distance < 0 || distance >= problem.window)
        score = -INFINITY;
    });
  }

  /// Also applies the bias of `head` in the row of `tile`, and the chunks.
  __device__ void biasAndMask(const Problem &problem, const Tile &tile, int head,
                              WarpMatrix<Rows, Columns> &scores) const {
    if (problem.bias) {
      const float *biases = problem.bias + tile.rowStart * problem.query.count + head;
      scores.forEach([&](float &score, int i, int j) {
        const int64_t place = min(keyPlace(i, j), tile.rowLength - 1);
        score += biases[place * problem.query.count] * std::numbers::log2e_v<float>;
      });
    }
    mask(problem, scores);
    if (problem.chunk != 0)
      scores.forEach([&](float &score, int i, int j) {
        const int ofRow = (RowsAreQueries ? firstQuery : firstKey) + rowOf(i);
        const int ofColumn = (RowsAreQueries ? firstKey : firstQuery) + columnOf(j);
        const int inChunk = ofColumn - ofRow / problem.chunk * problem.chunk;
        if (inChunk < 0 || inChunk >= problem.chunk)
          score = -INFINITY;
      });
  }

private:
  /// The extremes of how far a key is behind a query.
  __device__ int nearest() const { return firstQuery - (firstKey + kKeys - 1); }
  __device__ int farthest() const { return firstQuery + kQueries - 1 - firstKey; }
};

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONSCORES_H
