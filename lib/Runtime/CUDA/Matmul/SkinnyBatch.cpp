#include "SkinnyBatch.h"

#include <utility>

namespace graft::runtime::cuda {
namespace {

/// Room for three of the largest sweeps, and less than cuBLASLt's workspace.
constexpr int64_t kPartialSums =
    int64_t{3} * SkinnyGemmSplit::kMaxSplitBlocks * SkinnyGemmSplit::kStepFeatures * kMaxSkinnyRank;

struct Bytes {
  const void *start;
  int64_t size;

  bool overlaps(const Bytes &other) const {
    const int64_t distance =
        reinterpret_cast<intptr_t>(other.start) - reinterpret_cast<intptr_t>(start);
    return distance < size && -distance < other.size;
  }
};

/// The memory that one matmul touches.
struct Footprint {
  Bytes input, factor, result;

  Footprint(const SkinnyInput &source, const SkinnyMatmul &product) {
    const int64_t narrow = elementBytes(ElementType::BF16);
    const int64_t byTokens = int64_t{source.tokens} * product.rank;
    const int64_t byFeatures = int64_t{source.features} * product.rank;
    const bool sumsTokens = source.depth == SkinnyDepth::Tokens;
    input = {source.data, narrow * source.tokens * source.features};
    factor = {product.factor, (sumsTokens ? byTokens : byFeatures) * narrow};
    result = {product.result,
              sumsTokens ? byFeatures * elementBytes(ElementType::F32) : byTokens * narrow};
  }

  bool touches(const Bytes &bytes) const {
    return input.overlaps(bytes) || factor.overlaps(bytes) || result.overlaps(bytes);
  }
  bool conflictsWith(const Footprint &other) const {
    return touches(other.result) || other.touches(result);
  }
};

} // namespace

SkinnyBatch::SkinnyBatch(Context &context)
    : context(context), counters(context.allocateCounters(kSkinnyCounters)) {
  if (context.hasDevice())
    prepareSkinnySweeps();
}

Scratch<float> SkinnyBatch::reservePartialSums(KernelBuilder &builder) {
  const Scratch<float> sums = builder.scratch<float>(kPartialSums);
  if (sums.offset != 0)
    throw Error("the partial sums of skinny GEMMs must start the workspace");
  return sums;
}

void SkinnyBatch::add(const SkinnyInput &input, const SkinnyMatmul &product, float *sums) {
  const auto strips = static_cast<int>(ceilDiv(product.rank, SkinnySweep::kStripRank));
  const int64_t needed = strips * countPartialSums(input);
  if (count == entries.size() || usedPartialSums + needed > kPartialSums)
    context.getStream();
  context.defer(*this);
  partialSums = sums;
  usedPartialSums += needed;

  const Footprint own(input, product);
  int round = 0;
  for (const auto &[sweep, earlier] : std::span(entries).first(count))
    for (const SkinnySweep::Strip &strip : std::span(sweep.strips, sweep.count))
      if (own.conflictsWith({sweep.input, strip.product}))
        round = std::max(round, earlier + 1);

  Entry *const end = entries.data() + count;
  Entry *found = std::find_if(entries.data(), end, [&](const Entry &entry) {
    return entry.sweep.input == input && entry.round >= round &&
           entry.sweep.strips[0].product.isRankMajor == product.isRankMajor &&
           entry.sweep.count + strips <= SkinnySweep::kMaxStrips;
  });
  if (found == end)
    entries[count++] = Entry{SkinnySweep{input}, round};
  SkinnySweep &sweep = found->sweep;
  for (int rank = 0; rank < product.rank; rank += SkinnySweep::kStripRank)
    sweep.strips[sweep.count++] = {product, rank};
}

void SkinnyBatch::flush(cudaStream_t stream) {
  const std::span all = std::span(entries).first(std::exchange(count, 0));
  usedPartialSums = 0;
  std::array<SkinnySweep, kMaxSkinnySweeps> sweeps{};
  for (int round = 0;; ++round) {
    size_t size = 0;
    for (const Entry &entry : all)
      if (entry.round == round)
        sweeps[size++] = entry.sweep;
    if (size == 0)
      return;
    launchSkinnySweeps(stream, std::span(sweeps).first(size), partialSums, counters);
  }
}

} // namespace graft::runtime::cuda
