// The cases for several ranks. Every rank can work out all inputs, and so checks its own outputs.

#include "Harness.h"

#include "graft/Runtime/Random.h"

#include <numeric>
#include <set>

namespace graft::runtime::selftest {
namespace {

using enum CollectiveKind;

/// A small integer, so that sums are exact in bf16 in whatever order a transport forms them.
double valueOf(int64_t rank, int64_t index) {
  return static_cast<double>(scramble(index * kMaxAxisSize + rank) % 9) - 4;
}

Values valuesOf(int64_t rank, int64_t count) {
  Values values(count);
  for (int64_t index = 0; index < count; ++index)
    values[index] = valueOf(rank, index);
  return values;
}

class Ranks : public KernelTest {
protected:
  Ranks() : everyone(size) {
    std::iota(everyone.begin(), everyone.end(), 0);
    const std::set<int64_t> neighbours = {(rank + 1) % size, (rank + size - 1) % size};
    // Large, so that a transport uses all its channels, as it does in training.
    const RankGroup group{everyone, int64_t{1} << 30, {neighbours.begin(), neighbours.end()}};
    communicator.connect({&group, 1});
  }

  /// Each of `wholes` is the type of a tensor before it is cut into parts.
  void checkCollective(CollectiveKind kind, const char *name,
                       const std::vector<TensorType> &wholes) {
    CollectiveRequest request{kind, Axis::All, everyone, {}, capacity};
    std::vector<std::pair<Tensor, Values>> results;
    for (const TensorType &type : wholes) {
      int64_t whole = type.elements(tokens());
      int64_t part = type.hasTokenDim() ? ceilDiv(tokens(), size) * type.staticElements()
                                        : ceilDiv(whole, size);
      Values given = valuesOf(rank, kind == AllGather ? part : whole);
      if (type.hasTokenDim() && kind == ReduceScatter)
        given.resize(part * size, NAN);
      Tensor input = flat(type.element, given);
      Values expected = expectedOf(kind, whole, part);
      Tensor output =
          flat(type.element, Values(kind == AllGather ? part * size : expected.size(), NAN));
      if (type.hasTokenDim() && kind == ReduceScatter)
        expected.resize(std::clamp<int64_t>(whole - rank * part, 0, part));
      int64_t scale = kind == AllGather ? elementBytes(type.element) : 1;
      request.operands.push_back({kind == AllGather ? U8 : type.element, input.data, output.data,
                                  type.hasTokenDim(), type.staticElements() * scale, part * scale});
      results.emplace_back(output, expected);
    }
    request.staging = poisoned(U8, {request.stagingBytes()}).data;

    std::unique_ptr<Collective> collective = communicator.createCollective(request);
    collective->start(tokens());
    collective->wait();
    for (const auto &[output, expected] : results) {
      tally().count(name, std::string(nameOf(output.type.element)));
      // What lies past the end of a gather, or past the last token, is undefined.
      Values actual = read(output);
      actual.resize(expected.size());
      EXPECT_EQ(actual, expected) << name << " on rank " << rank;
    }
  }

  void checkEveryKind(const std::vector<TensorType> &wholes) {
    checkCollective(AllGather, "all_gather", wholes);
    checkCollective(ReduceScatter, "reduce_scatter", wholes);
    checkCollective(AllReduce, "all_reduce", wholes);
  }

  Tensor flat(ElementType type, const Values &values) {
    return filled(type, {std::ssize(values)}, values);
  }

  Communicator &communicator = *subject().communicator;
  const int64_t rank = communicator.getWorld().rank();
  const int64_t size = communicator.getWorld().size();
  std::vector<int64_t> everyone;

private:
  Values expectedOf(CollectiveKind kind, int64_t whole, int64_t part) const {
    Values expected(kind == ReduceScatter ? part : whole);
    int64_t index = kind == ReduceScatter ? rank * part : 0;
    for (double &value : expected) {
      if (kind == AllGather)
        value = valueOf(index / part, index % part);
      else if (index < whole)
        for (int64_t other : everyone)
          value += valueOf(other, index);
      ++index;
    }
    return expected;
  }
};

TEST_F(Ranks, CollectivesTakeOneTensorOfAnySize) {
  for (ElementType type : {F32, BF16})
    for (int64_t elements : {int64_t{1}, int64_t{7}, 1024 * size})
      checkEveryKind({{type, {elements}}});
}

TEST_F(Ranks, CollectivesTakeABucketOfMixedTypes) {
  checkEveryKind({{F32, {1}}, {BF16, {30001}}, {BF16, {7}}, {F32, {15002}}});
}

TEST_F(Ranks, CollectivesTakeLargeTensorsBesideSmallOnes) {
  // Over a mebibyte each, so they are not packed. Only the first divides evenly.
  checkEveryKind({{F32, {size << 18}}, {F32, {5}}, {F32, {(size << 18) + 1}}, {F32, {64 * size}}});
}

TEST_F(Ranks, CollectivesTakeMoreTensorsThanOneCopyDoes) {
  std::vector<TensorType> wholes;
  for (int64_t elements = 1; elements <= 70; ++elements)
    wholes.push_back({BF16, {elements}});
  checkEveryKind(wholes);
}

TEST_F(Ranks, CollectivesFollowTheTokenCount) {
  for (int64_t count : {0, 1, 11, 12}) {
    setRows({count});
    checkEveryKind({{BF16, {kT, 5}}});
    checkEveryKind({{BF16, {kT, 5}}, {F32, {kT, 64}}});
  }
}

TEST_F(Ranks, AGroupOfTransfersGoesRoundTheRing) {
  // Too large for a send to end before its receive has begun.
  constexpr int64_t kElements = 100003;
  constexpr int64_t kBytes = 4 * kElements;
  int64_t previous = (rank + size - 1) % size;
  Tensor sent = flat(F32, valuesOf(rank, kElements));
  Tensor received = poisoned(sent.type);
  std::array transfers = {
      communicator.createTransfer({true, (rank + 1) % size, sent.data, kBytes, everyone}),
      communicator.createTransfer({false, previous, received.data, kBytes, everyone})};
  tally().count("transfer", "f32");
  communicator.beginGroup();
  for (const std::unique_ptr<Transfer> &transfer : transfers)
    transfer->start(kBytes);
  communicator.endGroup();
  for (const std::unique_ptr<Transfer> &transfer : transfers)
    transfer->wait();
  EXPECT_EQ(read(received), valuesOf(previous, kElements));
}

TEST_F(Ranks, AnExchangeIsInRankOrder) {
  constexpr int64_t kCount = 5;
  Tensor mine = flat(F32, valuesOf(rank, kCount));
  Tensor all = poisoned(F32, {size * kCount});
  tally().count("exchange", "f32");
  std::unique_ptr<Exchange> exchange = communicator.createExchange(everyone);
  exchange->allGather(std::span(mine.as<float>(), kCount),
                      std::span(all.as<float>(), size * kCount));
  Values expected;
  for (int64_t other : everyone)
    std::ranges::copy(valuesOf(other, kCount), std::back_inserter(expected));
  EXPECT_EQ(read(all), expected);
}

} // namespace
} // namespace graft::runtime::selftest
