#include "Matrix.h"
#include "graft/Runtime/Random.h"

#include <numeric>

namespace graft::runtime::selftest {
namespace {

struct Settings {
  int64_t heads, keyHeads, headSize;
  int64_t window = 0;
  double probability = 0;
  int site = 0;
  double softcap = 0;
  bool roundsWeights = false;
  /// As on a tensor-parallel rank. A group of zero shares the key heads evenly.
  int64_t firstHead = 0, group = 0;
  /// Zero for the keys' size.
  int64_t valueSize = 0;
  int64_t chunk = 0;
  /// The largest magnitudes of these operands. Zero for none.
  double bias = 0, sinks = 0;
  static constexpr double kScale = 0.375;

  int64_t outputSize() const { return valueSize == 0 ? headSize : valueSize; }

  int64_t keyHeadOf(int64_t head) const {
    return group == 0 ? head / (heads / keyHeads) : (firstHead + head) / group - firstHead / group;
  }

  std::string attributes(const std::string &more = "") const {
    return R"({"scale": 0.375, "window": )" + std::to_string(window) + R"(, "probability": )" +
           std::to_string(probability) + R"(, "site": )" + std::to_string(site) +
           R"(, "softcap": )" + std::to_string(softcap) + R"(, "first_head": )" +
           std::to_string(firstHead) + (group ? R"(, "group": )" + std::to_string(group) : "") +
           (chunk ? R"(, "chunk": )" + std::to_string(chunk) : "") +
           (roundsWeights ? R"(, "round_weights": true)" : "") + more + "}";
  }
};

/// Attention and its gradients, a query at a time.
struct Reference {
  Settings settings;
  std::vector<int64_t> offsets;
  Values query, key, value, gradient;
  /// May be empty.
  Values bias, sinks;
  /// Dropout's factors as `[tokens, heads, value size]`, by the key's place in its row. May be
  /// empty.
  Values mask;
  /// The output that the backward pass is given, if it is not the exact one.
  Values savedOutput;
  Values output, logSumExp, queryGradient, keyGradient, valueGradient;
  /// For each element of those, the sum of its terms' magnitudes.
  Values outputMass, queryMass, keyMass, valueMass;

  Reference &compute() {
    output = outputMass = Values(gradient.size());
    queryGradient = queryMass = Values(query.size());
    keyGradient = keyMass = Values(key.size());
    valueGradient = valueMass = Values(value.size());
    logSumExp.clear();
    for (size_t row = 0; row + 1 < offsets.size(); ++row)
      for (int64_t token = offsets[row]; token < offsets[row + 1]; ++token)
        for (int64_t head = 0; head < settings.heads; ++head)
          attend(offsets[row], token, head);
    return *this;
  }

private:
  double capped(double score) const {
    return settings.softcap == 0 ? score : settings.softcap * std::tanh(score / settings.softcap);
  }
  double slopeOfCap(double cappedScore) const {
    return settings.softcap == 0 ? 1 : 1 - std::pow(cappedScore / settings.softcap, 2);
  }

  void attend(int64_t rowStart, int64_t token, int64_t head) {
    int64_t first =
        settings.window > 0 ? std::max(rowStart, token - settings.window + 1) : rowStart;
    if (settings.chunk > 0)
      first = std::max(first, token - (token - rowStart) % settings.chunk);
    const int64_t size = settings.headSize, valueSize = settings.outputSize();
    const int64_t at = (token * settings.heads + head) * size;
    const int64_t outputAt = (token * settings.heads + head) * valueSize;
    auto vectorOf = [&](int64_t other) {
      return other * settings.keyHeads + settings.keyHeadOf(head);
    };
    auto factorOf = [&](int64_t other) {
      return mask.empty() ? 1 : mask[outputAt + other - rowStart];
    };

    Values scores;
    for (int64_t other = first; other <= token; ++other)
      scores.push_back(
          capped(Settings::kScale * dot(&query[at], &key[vectorOf(other) * size], size)) +
          (bias.empty() ? 0 : bias[other * settings.heads + head]));
    if (!sinks.empty())
      scores.push_back(sinks[head]);
    double largest = std::ranges::max(scores);
    double total = 0;
    for (double score : scores)
      total += std::exp(score - largest);
    logSumExp.push_back(largest + std::log(total));
    auto probabilityOf = [&](int64_t other) {
      return std::exp(scores[other - first] - logSumExp.back());
    };
    for (int64_t other = first; other <= token; ++other)
      addScaled(&output[outputAt], &outputMass[outputAt], probabilityOf(other) * factorOf(other),
                &value[vectorOf(other) * valueSize], valueSize);

    const double *pulls = &gradient[outputAt];
    double delta = dot(pulls, &(savedOutput.empty() ? output : savedOutput)[outputAt], valueSize);
    for (int64_t other = first; other <= token; ++other) {
      const int64_t keyAt = vectorOf(other) * size, valueAt = vectorOf(other) * valueSize;
      double pull = factorOf(other) * dot(pulls, &value[valueAt], valueSize) - delta;
      double slope =
          Settings::kScale * slopeOfCap(scores[other - first]) * probabilityOf(other) * pull;
      addScaled(&queryGradient[at], &queryMass[at], slope, &key[keyAt], size);
      addScaled(&keyGradient[keyAt], &keyMass[keyAt], slope, &query[at], size);
      addScaled(&valueGradient[valueAt], &valueMass[valueAt],
                probabilityOf(other) * factorOf(other), pulls, valueSize);
    }
  }
};

class Attention : public KernelTest {
protected:
  void makeOperands(ElementType type, const Settings &chosen) {
    settings = chosen;
    query = random(type, {kT, settings.heads, settings.headSize});
    key = random(type, {kT, settings.keyHeads, settings.headSize});
    value = random(type, {kT, settings.keyHeads, settings.outputSize()});
    gradient = random(type, {kT, settings.heads, settings.outputSize()});
    bias = sinks = std::nullopt;
    if (settings.bias != 0)
      bias = random(F32, {kT, settings.heads}, -settings.bias, settings.bias);
    if (settings.sinks != 0)
      sinks = random(F32, {settings.heads}, -settings.sinks, settings.sinks);
  }

  void forward() {
    output = poisoned(gradient.type);
    logSumExp = poisoned(F32, {kT, settings.heads});
    run({"attention",
         {query, key, value, bias, sinks},
         {output, logSumExp},
         settings.attributes()});
  }

  Instruction backward(const std::string &wrt, const std::vector<Tensor> &results) const {
    return {"attention_grad",
            {gradient, query, key, value, output, logSumExp, bias},
            results,
            settings.attributes(R"(, "wrt": )" + wrt)};
  }

  std::vector<Tensor> allGradients() {
    std::vector<Tensor> results = {poisoned(query.type), poisoned(key.type), poisoned(value.type)};
    run(backward(R"(["query", "key", "value"])", results));
    return results;
  }

  Reference reference(const Values &mask = {}) const {
    Reference result{};
    result.settings = settings;
    result.offsets = offsets;
    result.query = read(query);
    result.key = read(key);
    result.value = read(value);
    result.gradient = read(gradient);
    result.bias = bias ? read(*bias) : Values();
    result.sinks = sinks ? read(*sinks) : Values();
    result.mask = mask;
    return result;
  }

  /// Tensor cores take each term's weight, a probability or a score's gradient, rounded to bf16,
  /// and `round_weights` lets a CPU do the same. That moves the term by at most 2^-8 of itself, and
  /// the sum by at most 2^-8 of its mass. So any value in that interval counts as exact.
  testing::AssertionResult holdsSums(const Tensor &tensor, const Values &sums,
                                     Values masses) const {
    if (tensor.type.element != BF16 || (subject().isCpu && !settings.roundsWeights))
      return holds(tensor, sums);
    for (double &mass : masses)
      mass *= unitRoundoff(BF16);
    return holds(tensor, nearestWithin(read(tensor), sums, masses));
  }

  /// Runs and checks the forward pass, and gives what the backward pass should then find.
  Reference checkForward(const Values &mask = {}) {
    forward();
    Reference expected = reference(mask);
    expected.savedOutput = read(output);
    expected.compute();
    EXPECT_TRUE(holdsSums(output, expected.output, expected.outputMass));
    EXPECT_TRUE(holds(logSumExp, expected.logSumExp));
    return expected;
  }

  void check(const Values &mask = {}) {
    SCOPED_TRACE(query.type.str() + settings.attributes());
    Reference expected = checkForward(mask);
    std::vector<Tensor> results = allGradients();
    EXPECT_TRUE(holdsSums(results[0], expected.queryGradient, expected.queryMass));
    EXPECT_TRUE(holdsSums(results[1], expected.keyGradient, expected.keyMass));
    EXPECT_TRUE(holdsSums(results[2], expected.valueGradient, expected.valueMass));
  }

  /// With equal scores, and each value the unit vector of its place, the output shows the mask.
  Values revealMask(const Settings &chosen) {
    makeOperands(F32, chosen);
    query = random(F32, query.type.shape, 0, 0);
    Values units(value.type.elements(tokens()));
    for (size_t row = 0; row + 1 < offsets.size(); ++row)
      for (int64_t token = offsets[row]; token < offsets[row + 1]; ++token)
        for (int64_t head = 0; head < settings.keyHeads; ++head)
          units[(token * settings.keyHeads + head) * settings.headSize + token - offsets[row]] = 1;
    value = filled(value.type, units);
    forward();
    Values mask = read(output);
    for (double &factor : mask)
      factor = factor == 0 ? 0 : 1 / (1 - settings.probability);
    return mask;
  }

  Settings settings{};
  Tensor query, key, value, gradient, output, logSumExp;
  std::optional<Tensor> bias, sinks;
};

TEST_F(Attention, TheReferenceGradientsMatchFiniteDifferences) {
  setRows({4, 2});
  makeOperands(F32, {.heads = 4,
                     .keyHeads = 2,
                     .headSize = 4,
                     .window = 3,
                     .softcap = 0.5,
                     .valueSize = 5,
                     .sinks = 1});
  Reference exact = reference(randomValues(gradient.type.elements(tokens()), 0, 2));
  exact.compute();
  for (auto [operand, result] : {std::pair{&Reference::query, &Reference::queryGradient},
                                 {&Reference::key, &Reference::keyGradient},
                                 {&Reference::value, &Reference::valueGradient}}) {
    auto attend = [moved = exact, member = operand](const Values &point) mutable {
      moved.*member = point;
      return moved.compute().output;
    };
    EXPECT_TRUE(
        areClose(exact.*result, differentiate(attend, exact.*operand, exact.gradient), F32));
  }
}

TEST_F(Attention, MatchesTheReferenceOnPackedRows) {
  setRows({1, 203, 0, 64, 17});
  for (ElementType type : kFloatTypes) {
    makeOperands(type, {.heads = 4, .keyHeads = 2, .headSize = 19});
    check();
  }
}

TEST_F(Attention, TakesAnyHeadSizeAndGrouping) {
  setRows({37, 2});
  for (Settings chosen : {Settings{1, 1, 1}, {3, 3, 64}, {5, 1, 80}, {1, 1, 255}, {1, 1, 256}}) {
    makeOperands(F32, chosen);
    check();
  }
}

TEST_F(Attention, TakesTheHeadsOfRealModelsInBFloat16) {
  setRows({3, 150});
  for (Settings chosen :
       {Settings{2, 1, 64}, {1, 1, 80}, {2, 1, 128, 33}, {1, 1, 132, 70}, {1, 1, 256}}) {
    makeOperands(BF16, chosen);
    check();
  }
}

TEST_F(Attention, TakesLongPackedRowsInBFloat16) {
  setRows({1, 400, 0, 128, 130});
  for (Settings chosen : {Settings{2, 1, 128}, {4, 2, 40, 2}, {1, 1, 64, 200}}) {
    makeOperands(BF16, chosen);
    check();
  }
}

// Each of an H100's 132 blocks takes three tiles of 128 queries, of which some have two steps, and
// half of them skip an empty one. The CTest `cuda-persistent-kernels-emulated` counts the tiles.
TEST_F(Attention, PersistentBlocksTakeThreeTiles) {
  if (!subject().isHopper)
    GTEST_SKIP() << "only Hopper has persistent kernels";
  setRows({131, 100, 40, 1, 17});
  for (int64_t headSize : {16, 72}) {
    makeOperands(BF16, {.heads = 66, .keyHeads = 6, .headSize = headSize});
    SCOPED_TRACE(query.type.str());
    Reference expected = checkForward();
    Tensor result = poisoned(query.type);
    run(backward(R"(["query"])", {result}));
    EXPECT_TRUE(holdsSums(result, expected.queryGradient, expected.queryMass));
  }
}

// With few key heads, a GPU splits dK and dV into a part for every 512 queries that see a
// sequence's first key, over all heads of its group, and into eight at most.
TEST_F(Attention, SplitsTheKeyGradientsOfOneKeyHead) {
  // These have eight parts, one and three.
  setRows({260, 0, 9, 100});
  makeOperands(BF16, {.heads = 16, .keyHeads = 1, .headSize = 8});
  check();
  setRows({3, 70});
  for (auto [type, headSize] : {std::pair{BF16, 128}, {BF16, 136}, {F32, 5}, {F16, 8}}) {
    makeOperands(type, {.heads = 15, .keyHeads = 1, .headSize = headSize});
    check();
  }
}

TEST_F(Attention, SplitsTheKeyGradientsOfUnevenGroups) {
  setRows({200, 40});
  // This rank has one, eight and two of the heads of three groups. The first group's last
  // tile has fewer steps than its three parts.
  makeOperands(BF16, {.heads = 11, .keyHeads = 3, .headSize = 8, .firstHead = 15, .group = 8});
  check();
}

TEST_F(Attention, SplitsTheKeyGradientsWithinAWindow) {
  setRows({5, 330});
  makeOperands(BF16, {.heads = 9, .keyHeads = 1, .headSize = 8, .window = 120});
  check();
}

TEST_F(Attention, SplitsTheKeyGradientsUnderDropout) {
  setRows({6, 64});
  Settings chosen{.heads = 25, .keyHeads = 1, .headSize = 64, .probability = 0.25, .site = 2};
  Values mask = revealMask(chosen);
  makeOperands(BF16, chosen);
  check(mask);
}

TEST_F(Attention, MayRoundTheWeights) {
  // Rows and windows of odd lengths cut through pairs of tokens.
  setRows({1, 203, 0, 64, 17, 130, 33, 2});
  for (Settings chosen : {Settings{4, 2, 19},
                          {3, 1, 64},
                          {1, 1, 1},
                          {1, 1, 80, 2},
                          {2, 1, 128, 33},
                          {1, 1, 132, 70},
                          {.heads = 1, .keyHeads = 1, .headSize = 24, .softcap = 0.5}}) {
    chosen.roundsWeights = true;
    makeOperands(BF16, chosen);
    check();
  }
}

TEST_F(Attention, RoundsNoWeightsOfOtherTypes) {
  setRows({70, 3});
  for (ElementType type : {F32, F16}) {
    makeOperands(type, {.heads = 2, .keyHeads = 1, .headSize = 24, .roundsWeights = true});
    check();
  }
}

TEST_F(Attention, CapsTheScores) {
  setRows({70, 3});
  for (ElementType type : {F32, BF16})
    for (double softcap : {0.5, 50.0}) {
      makeOperands(type,
                   {.heads = 2, .keyHeads = 1, .headSize = 24, .window = 40, .softcap = softcap});
      check();
    }
}

TEST_F(Attention, KeepsToTheWindow) {
  setRows({230, 9});
  for (int64_t window : {int64_t{2}, int64_t{5}, int64_t{96}, int64_t{130}, int64_t{1} << 40}) {
    makeOperands(F32, {.heads = 2, .keyHeads = 1, .headSize = 8, .window = window});
    check();
  }
}

TEST_F(Attention, TakesScoresFarOutsideTheRangeOfExp) {
  setRows({120});
  makeOperands(F32, {.heads = 1, .keyHeads = 1, .headSize = 2});
  // The scores are exact, and far apart, so the result is as accurate as for small ones.
  Values signs = randomValues(2 * tokens());
  std::ranges::transform(signs, signs.begin(), [](double x) { return x < 0 ? -32 : 32; });
  query = filled(query.type, signs);
  std::ranges::reverse(signs);
  key = filled(key.type, signs);
  forward();
  Reference expected = reference().compute();
  EXPECT_TRUE(holds(output, expected.output));
  EXPECT_TRUE(holds(logSumExp, expected.logSumExp));
}

TEST_F(Attention, TakesAHugeScoreThatScalingRounds) {
  // A GPU's exponent is a fused product, which such a score takes out of range.
  if (!subject().isCpu)
    return;
  setRows({200});
  makeOperands(F32, {.heads = 1, .keyHeads = 1, .headSize = 1});
  query = filled(query.type, Values(tokens(), 0x1p20));
  Values keys(tokens());
  keys[0] = 0x1.fffffap19;
  key = filled(key.type, keys);
  forward();
  EXPECT_TRUE(holds(output, Values(tokens(), read(value)[0])));
}

TEST_F(Attention, FollowsScoresThatRiseAlongTheRow) {
  setRows({450});
  makeOperands(F32, {.heads = 1, .keyHeads = 1, .headSize = 2});
  // Neighbouring queries see the scores fall, or rise at different rates. They stay within 11 of
  // zero, since scaling a larger one rounds it by more than the bound.
  Values rates, places;
  for (int64_t token = 0; token < tokens(); ++token) {
    rates.insert(rates.end(), {static_cast<double>(token % 11 - 2), 0});
    places.insert(places.end(), {static_cast<double>(2 * token - tokens()) / 128, 0});
  }
  query = filled(query.type, rates);
  key = filled(key.type, places);
  forward();
  Reference expected = reference().compute();
  EXPECT_TRUE(holds(output, expected.output));
  EXPECT_TRUE(holds(logSumExp, expected.logSumExp));
}

TEST_F(Attention, TakesNoTokens) {
  setRows({});
  makeOperands(BF16, {.heads = 2, .keyHeads = 1, .headSize = 8});
  check();
}

TEST_F(Attention, ARowGivesTheSameBitsAloneAndBetweenNaN) {
  auto computeAll = [&] {
    forward();
    std::vector<Values> results = {read(output)};
    for (const Tensor &tensor : allGradients())
      results.push_back(read(tensor));
    return results;
  };
  // With 21 heads a GPU splits this sequence's dK and dV in two, but has room for three parts once
  // it is packed. Only fp32 would show another order of the sum in most elements.
  for (auto [type, probability, rounds, length, heads] : {std::tuple{F32, 0.25, false, 70, 2},
                                                          {BF16, 0.25, false, 70, 2},
                                                          {BF16, 0, false, 70, 2},
                                                          {BF16, 0.25, true, 70, 2},
                                                          {BF16, 0, true, 71, 2},
                                                          {F32, 0, false, 64, 21},
                                                          {BF16, 0, false, 64, 21}}) {
    setRows({length});
    makeOperands(type, {.heads = heads,
                        .keyHeads = 1,
                        .headSize = 8,
                        .probability = probability,
                        .roundsWeights = rounds});
    std::vector<Values> alone = computeAll();
    std::array<Values, 4> operands = {read(query), read(key), read(value), read(gradient)};

    setRows({11, length, 2});
    size_t next = 0;
    for (Tensor *tensor : {&query, &key, &value, &gradient}) {
      Values &values = operands[next++];
      values.insert(values.begin(), tensor->type.elements(11), NAN);
      values.insert(values.end(), tensor->type.elements(2), NAN);
      *tensor = filled(tensor->type, values);
    }
    std::vector<Values> packed = computeAll();
    for (size_t i = 0; i < packed.size(); ++i) {
      EXPECT_TRUE(std::isnan(packed[i].front()));
      auto start = packed[i].begin() + std::ssize(alone[i]) / length * 11;
      EXPECT_EQ(Values(start, start + std::ssize(alone[i])), alone[i]);
    }
  }
}

TEST_F(Attention, BothPassesDropTheSameProbabilities) {
  setRows({100, 6});
  Settings chosen{.heads = 2, .keyHeads = 1, .headSize = 100, .probability = 0.25, .site = 7};
  Values mask = revealMask(chosen);
  constexpr double kVisible = 100 * 101 + 6 * 7;
  EXPECT_NEAR(std::accumulate(mask.begin(), mask.end(), 0.0) / kVisible, 1, 0.03);
  // The two heads of the first row's last token.
  EXPECT_FALSE(std::equal(&mask[19800], &mask[19900], &mask[19900]));

  for (ElementType type : {F32, BF16}) {
    makeOperands(type, chosen);
    check(mask);
  }
  chosen.roundsWeights = true;
  makeOperands(BF16, chosen);
  check(mask);
  chosen.site = 8;
  EXPECT_NE(revealMask(chosen), mask);
}

TEST_F(Attention, DropsTheSameProbabilitiesOnEveryBackEnd) {
  constexpr int64_t kLength = 40;
  constexpr uint64_t kRowKey = 0x0123456789abcdef;
  setRows({0, kLength}, {1, kRowKey});
  Settings chosen{
      .heads = 2, .keyHeads = 1, .headSize = kLength, .probability = 0.25, .site = 3, .softcap = 1};
  auto isKept = [](uint64_t queryKey, uint32_t place) {
    uint32_t bits = place * 0x9e3779b9U + static_cast<uint32_t>(queryKey);
    bits = ((bits ^ (bits >> 16)) * 0x85ebca6bU) ^ static_cast<uint32_t>(queryKey >> 32);
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
    return (bits ^ (bits >> 16)) >= 1U << 30;
  };
  Values mask;
  for (int64_t token = 0; token < kLength; ++token)
    for (int64_t head = 0; head < chosen.heads; ++head)
      for (uint32_t place = 0; place < kLength; ++place) {
        bool kept = place <= token && isKept(deriveKey(kRowKey, chosen.site, token, head), place);
        mask.push_back(kept ? 1 / (1 - chosen.probability) : 0);
      }
  EXPECT_EQ(revealMask(chosen), mask);
  makeOperands(F32, chosen);
  check(mask);
}

TEST_F(Attention, GivesOnlyTheGradientsThatAreNamed) {
  // In the last, a GPU splits dK and dV.
  for (auto [rounds, heads, length] : {std::tuple{false, 2, 13}, {true, 2, 13}, {false, 16, 64}}) {
    setRows({5, 1, length});
    makeOperands(BF16, {.heads = heads, .keyHeads = 1, .headSize = 8, .roundsWeights = rounds});
    forward();
    std::vector<Tensor> all = allGradients();
    size_t next = 0;
    for (const char *wrt : {R"(["query"])", R"(["key"])", R"(["value"])"}) {
      const Tensor &expected = all[next++];
      Tensor result = poisoned(expected.type);
      run(backward(wrt, {result}));
      EXPECT_EQ(read(result), read(expected));
    }
  }
}

TEST_F(Attention, GivesGradientsInAWiderType) {
  makeOperands(BF16, {.heads = 2, .keyHeads = 1, .headSize = 8});
  forward();
  Reference expected = reference();
  expected.savedOutput = read(output);
  Tensor result = poisoned(F32, key.type.shape);
  run(backward(R"(["key"])", {result}));
  EXPECT_TRUE(holds(result, expected.compute().keyGradient));
}

TEST_F(Attention, TakesValuesOfAnotherSize) {
  setRows({70, 0, 3});
  for (auto [size, valueSize] : {std::pair{24, 16}, {5, 19}, {16, 7}, {192, 128}, {64, 136}})
    for (auto [type, rounds] : {std::pair{F32, false}, {BF16, false}, {BF16, true}}) {
      makeOperands(type, {.heads = 2,
                          .keyHeads = 1,
                          .headSize = size,
                          .roundsWeights = rounds,
                          .valueSize = valueSize});
      check();
    }
  // A GPU splits dK and dV.
  for (auto [size, valueSize] : {std::pair{24, 8}, {3, 13}}) {
    makeOperands(BF16, {.heads = 15, .keyHeads = 1, .headSize = size, .valueSize = valueSize});
    check();
  }
}

TEST_F(Attention, TakesHeadsOf512) {
  setRows({67, 2});
  for (ElementType type : {F32, BF16})
    for (Settings chosen :
         {Settings{2, 1, 512},
          {.heads = 1, .keyHeads = 1, .headSize = 257, .window = 20, .valueSize = 300}}) {
      makeOperands(type, chosen);
      check();
    }
}

TEST_F(Attention, KeepsToTheChunks) {
  setRows({230, 9, 33});
  for (auto [chunk, window] : {std::pair<int64_t, int64_t>{2, 0},
                               {11, 0},
                               {64, 0},
                               {101, 0},
                               {101, 30},
                               {int64_t{1} << 40, 0}})
    for (ElementType type : {F32, BF16}) {
      makeOperands(type, {.heads = 2,
                          .keyHeads = 1,
                          .headSize = 8,
                          .window = window,
                          .roundsWeights = true,
                          .chunk = chunk});
      check();
    }
}

TEST_F(Attention, AddsSinksAndABiasForEachKey) {
  setRows({1, 131, 0, 17});
  for (auto [largestBias, largestSink] : {std::pair{0, 4}, {3, 0}, {3, 4}})
    for (auto [type, rounds] : {std::pair{F32, false}, {BF16, false}, {BF16, true}}) {
      Settings chosen{.heads = 4, .keyHeads = 2, .headSize = 16, .roundsWeights = rounds};
      chosen.bias = largestBias;
      chosen.sinks = largestSink;
      makeOperands(type, chosen);
      check();
    }
}

TEST_F(Attention, TakesSinksAndBiasesOutsideTheRangeOfExp) {
  setRows({37});
  makeOperands(BF16, {.heads = 3, .keyHeads = 1, .headSize = 8, .roundsWeights = true});
  sinks = filled(random(F32, {3}).type, {-HUGE_VAL, -500, 500});
  check();
  // Adding such a bias rounds the scores by more than the bound.
  sinks.reset();
  bias = random(F32, {kT, 3}, 500, 500);
  forward();
  for (const Tensor &result : allGradients())
    EXPECT_TRUE(std::ranges::all_of(read(result), [](double x) { return std::isfinite(x); }));
}

TEST_F(Attention, TakesHeadsWiderThan512OnlyOnTheCpu) {
  makeOperands(F32, {.heads = 1, .keyHeads = 1, .headSize = 513});
  if (subject().isCpu)
    return check();
  EXPECT_TRUE(refuses({"attention",
                       {query, key, value},
                       {poisoned(query.type), poisoned(F32, {kT, 1})},
                       settings.attributes()},
                      "head sizes up to 512, not 513"));
}

TEST_F(Attention, NeedsNoTokensByTokensMatrix) {
  setRows({8192});
  makeOperands(F32, {.heads = 1, .keyHeads = 1, .headSize = 4});
  output = poisoned(query.type);
  logSumExp = poisoned(F32, {kT, 1});
  EXPECT_LT(create(backward(R"(["key"])", {poisoned(key.type)}))->workspaceBytes(), 8192 * 256);
}

TEST_F(Attention, KeepsNoPartialSumsForEightKeyHeads) {
  if (subject().isCpu)
    GTEST_SKIP() << "only a GPU splits the keys' gradients";
  setRows({4096});
  query = gradient = output = poisoned(BF16, {kT, 32, 8});
  key = value = poisoned(BF16, {kT, 8, 8});
  logSumExp = poisoned(F32, {kT, 32});
  EXPECT_EQ(create(backward(R"(["key"])", {poisoned(key.type)}))->workspaceBytes(),
            create(backward(R"(["query"])", {poisoned(query.type)}))->workspaceBytes());
}

TEST_F(Attention, RefusesMismatchedOperands) {
  makeOperands(F32, {.heads = 4, .keyHeads = 2, .headSize = 8});
  forward();
  auto with = [&](const Tensor &keys, const Tensor &values, const Tensor &result) {
    return Instruction{"attention", {query, keys, values}, {result, logSumExp}, R"({"scale": 1})"};
  };
  Tensor threeHeads = random(F32, {kT, 3, 8});
  EXPECT_TRUE(refuses(with(threeHeads, threeHeads, output), "evenly"));
  EXPECT_TRUE(refuses(with(key, threeHeads, output), "value must be ?x2x8xf32"));
  EXPECT_TRUE(refuses(with(random(F32, {kT, 2, 7}), value, output), "key must be ?x2x8xf32"));
  EXPECT_TRUE(refuses(with(key, random(F32, {kT, 2, 7}), output), "result must be ?x4x7xf32"));
  EXPECT_TRUE(refuses({"attention",
                       {query, key, value, random(F32, {kT, 4})},
                       {output, logSumExp},
                       R"({"scale": 1, "softcap": 1})"},
                      "a bias cannot have a softcap"));
  EXPECT_TRUE(refuses(with(key, value, query), "result overlaps query"));
  EXPECT_TRUE(refuses(backward("[]", {}), "wrt must name"));
  EXPECT_TRUE(refuses(
      {"attention", {query, key, value}, {output, logSumExp}, R"({"scale": 1, "softcap": -1})"},
      "softcap"));
  EXPECT_TRUE(refuses(backward(R"(["key"])", {copyOf(query)}), "must be ?x2x8xf32"));
}

} // namespace
} // namespace graft::runtime::selftest
