// A softmax over scores that come a few keys at a time. The four lanes of a quad share a query.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ONLINESOFTMAX_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ONLINESOFTMAX_H

#include "CUDA/WarpMatrix.h"

#include <cmath>
#include <numbers>

namespace graft::runtime::cuda::attention {

/// For a warp's `Rows` queries.
template <int Rows> class OnlineSoftmax {
public:
  __device__ OnlineSoftmax() {
    repeat<kQueries>([&](int i) { maxima[i] = -INFINITY; });
  }

  /// Starts each query with a key whose value is zeros. Its score is in natural units.
  __device__ void startWithSink(float score) {
    repeat<kQueries>([&](int i) {
      maxima[i] = score * std::numbers::log2e_v<float>;
      totals[i] = lane() % kQuad == 0 ? 1 : 0;
    });
  }

  /// Turns the scores into weights relative to each query's new maximum. A score in base 2 is
  /// `factor`, which must be positive, times what is given.
  template <int Keys> __device__ void weigh(WarpMatrix<Rows, Keys> &scores, float factor = 1) {
    repeat<kQueries>([&](int i) {
      float largest = -INFINITY;
      repeat<Keys / kQuad>([&](int j) { largest = fmaxf(largest, scores.at[i][j]); });
      largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, 2));
      largest = fmaxf(largest * factor, maxima[i]);

      // A query may have seen no key so far, and the difference of two infinities is NaN.
      float shift = largest == -INFINITY ? 0 : largest;
      corrections[i] = exp2f(maxima[i] - shift);
      maxima[i] = largest;
      totals[i] *= corrections[i];
      repeat<Keys / kQuad>([&](int j) {
        scores.at[i][j] = exp2f(scores.at[i][j] * factor - shift);
        totals[i] += scores.at[i][j];
      });
    });
  }

  /// Must come between each `weigh` and the adding of its weighted values.
  template <int Width> __device__ void rescale(WarpMatrix<Rows, Width> &outputs) const {
    outputs.forEach([&](float &output, int i, int) { output *= corrections[i]; });
  }

  /// Normalizes the outputs, and has one lane call `save(query, logSumExp)` for each query.
  template <int Width, typename Save>
  __device__ void finish(WarpMatrix<Rows, Width> &outputs, const Save &save) const {
    repeat<kQueries>([&](int i) {
      float total = totals[i] + __shfl_xor_sync(kAllLanes, totals[i], 1);
      total += __shfl_xor_sync(kAllLanes, total, 2);
      float factor = 1 / total;
      repeat<Width / kQuad>([&](int j) { outputs.at[i][j] *= factor; });
      if (lane() % kQuad == 0)
        save(rowOf(i), (maxima[i] + log2f(total)) * std::numbers::ln2_v<float>);
    });
  }

private:
  static constexpr int kQueries = Rows / 8;

  float maxima[kQueries];
  float corrections[kQueries] = {};
  /// Of this lane's keys alone.
  float totals[kQueries] = {};
};

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ONLINESOFTMAX_H
