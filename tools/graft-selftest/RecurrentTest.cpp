// Causal convolutions, and linear attention against its recurrence, token by token.

#include "Matrix.h"

#include <nlohmann/json.hpp>

namespace graft::runtime::selftest {
namespace {

using nlohmann::json;

class CausalConv : public KernelTest {
protected:
  /// `step` is the dilation, or its negative for taps that reach ahead.
  Values convolve(const Values &input, const Values &weights, int64_t taps, int64_t step) const {
    const int64_t channels = std::ssize(weights) / taps;
    Values sums(input.size());
    for (size_t row = 0; row + 1 < offsets.size(); ++row)
      for (int64_t token = offsets[row]; token < offsets[row + 1]; ++token)
        for (int64_t back = 0; back < taps; ++back)
          if (int64_t source = token - back * step;
              offsets[row] <= source && source < offsets[row + 1])
            for (int64_t c = 0; c < channels; ++c)
              sums[token * channels + c] +=
                  weights[c * taps + taps - 1 - back] * input[source * channels + c];
    return sums;
  }
};

TEST_F(CausalConv, RestartsInEachRowInBothDirections) {
  setRows({9, 1, 2, 17});
  for (ElementType type : kFloatTypes) {
    for (auto [channels, taps, step] :
         {std::array<int64_t, 3>{13, 4, 1}, {1040, 3, -1}, {24, 3, 3}, {24, 2, -2}, {5, 1, 1}}) {
      Tensor x = random(type, {kT, channels}), weight = random(BF16, {channels, taps});
      Tensor bias = random(type, {channels}), y = poisoned(type, {kT, channels});
      const json attributes = {{"dilation", std::abs(step)}, {"reverse", step < 0}};
      Values expected = convolve(read(x), read(weight), taps, step);
      run({"causal_conv", {x, weight, std::nullopt}, {y}, attributes.dump()});
      EXPECT_TRUE(holds(y, expected));

      const Values biases = read(bias);
      for (size_t i = 0; i < expected.size(); ++i)
        expected[i] += biases[i % channels];
      run({"causal_conv", {x, weight, bias}, {y}, attributes.dump()});
      EXPECT_TRUE(holds(y, expected));
    }
  }
}

TEST_F(CausalConv, TheWeightGradientIsThatOfEachTap) {
  constexpr int64_t kChannels = 261, kTaps = 3, kDilation = 2;
  setRows({140, 1, 3, 30});
  for (ElementType type : {F32, BF16}) {
    Tensor x = random(type, {kT, kChannels}), gradient = random(type, {kT, kChannels});
    const Values slopes = read(gradient);
    Values expected(kChannels * kTaps);
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      Values only(expected.size());
      for (int64_t c = 0; c < kChannels; ++c)
        only[c * kTaps + tap] = 1;
      const Values taken = convolve(read(x), only, kTaps, kDilation);
      for (size_t i = 0; i < taken.size(); ++i)
        expected[i % kChannels * kTaps + tap] += taken[i] * slopes[i];
    }
    Tensor result = poisoned(F32, {kChannels, kTaps});
    run({"causal_conv_grad", {gradient, x}, {result}, R"({"dilation": 2})"});
    EXPECT_TRUE(holds(result, expected));
  }
}

TEST_F(CausalConv, TakesNoTokensAndRefusesMismatchedOperands) {
  setRows({});
  Tensor x = random(F32, {kT, 4}), y = poisoned(F32, {kT, 4}), sums = poisoned(F32, {4, 2});
  run({"causal_conv", {x, random(F32, {4, 2}), std::nullopt}, {y}});
  run({"causal_conv_grad", {x, x}, {sums}});
  EXPECT_TRUE(holds(sums, Values(8)));
  EXPECT_TRUE(refuses({"causal_conv", {x, random(F32, {5, 2}), std::nullopt}, {y}}, "weight"));
  EXPECT_TRUE(refuses({"causal_conv", {x, random(F32, {4, 257}), std::nullopt}, {y}}, "256 taps"));
}

struct RecurrentShape {
  int64_t heads, keyHeads, keySize, valueSize;
  ElementType type = F32;
  double leastDecay = -0.2;
  /// A rank's place among all heads. A group of 0 is that of all heads.
  int64_t firstHead = 0, group = 0;
};

/// The query, key, value, decay and beta, or their gradients.
using RecurrentInputs = std::array<Values, 5>;

/// One head of one row, with every state kept.
class HeadRecurrence {
public:
  HeadRecurrence(const RecurrentShape &shape, bool delta, const RecurrentInputs &inputs,
                 int64_t head, int64_t first, int64_t end)
      : shape(shape), delta(delta), inputs(inputs), head(head), first(first), end(end) {}

  void run(Values &results) {
    states.assign(1, Values(shape.keySize * shape.valueSize));
    for (int64_t token = first; token < end; ++token) {
      Values state = decayed(states.back(), token);
      addOuter(state, inputs[4][gate(token)], key(1, token), errorOf(state, token).data());
      std::ranges::copy(readOut(state, key(0, token)), &results[gate(token) * shape.valueSize]);
      states.push_back(state);
    }
  }

  void addGradients(const Values &incoming, RecurrentInputs &sums) const {
    Values ofState(shape.keySize * shape.valueSize);
    for (int64_t token = end - 1; token >= first; --token) {
      const double *slope = &incoming[gate(token) * shape.valueSize], beta = inputs[4][gate(token)];
      const Values before = decayed(states[token - first], token), error = errorOf(before, token);
      addProduct(&sums[0][keyStart(token)], 1, states[token - first + 1], slope);
      addOuter(ofState, 1, key(0, token), slope);
      const Values ofWrite = readOut(ofState, key(1, token));
      addProduct(&sums[1][keyStart(token)], beta, ofState, error.data());
      sums[4][gate(token)] = dot(ofWrite.data(), error.data(), shape.valueSize);
      addTimes(&sums[2][gate(token) * shape.valueSize], beta, ofWrite.data(), shape.valueSize);
      if (delta) {
        addProduct(&sums[1][keyStart(token)], -beta, before, ofWrite.data());
        addOuter(ofState, -beta, key(1, token), ofWrite.data());
      }
      sums[3][gate(token)] = dot(ofState.data(), before.data(), std::ssize(before));
      ofState = decayed(ofState, token);
    }
  }

private:
  int64_t gate(int64_t token) const { return token * shape.heads + head; }
  int64_t keyStart(int64_t token) const {
    const int64_t group = shape.group != 0 ? shape.group : shape.heads / shape.keyHeads;
    return (token * shape.keyHeads + (shape.firstHead % group + head) / group) * shape.keySize;
  }
  const double *key(int input, int64_t token) const { return &inputs[input][keyStart(token)]; }

  Values decayed(const Values &state, int64_t token) const {
    Values result(state.size());
    addTimes(result.data(), std::exp(inputs[3][gate(token)]), state.data(), std::ssize(state));
    return result;
  }
  Values readOut(const Values &state, const double *by) const {
    Values result(shape.valueSize);
    for (int64_t row = 0; row < shape.keySize; ++row)
      addTimes(result.data(), by[row], &state[row * shape.valueSize], shape.valueSize);
    return result;
  }
  Values errorOf(const Values &state, int64_t token) const {
    const double *value = &inputs[2][gate(token) * shape.valueSize];
    Values error(value, value + shape.valueSize);
    if (delta)
      addTimes(error.data(), -1, readOut(state, key(1, token)).data(), shape.valueSize);
    return error;
  }
  void addOuter(Values &state, double factor, const double *rows, const double *columns) const {
    for (int64_t row = 0; row < shape.keySize; ++row)
      addTimes(&state[row * shape.valueSize], factor * rows[row], columns, shape.valueSize);
  }
  void addProduct(double *sums, double factor, const Values &state, const double *by) const {
    for (int64_t row = 0; row < shape.keySize; ++row)
      sums[row] += factor * dot(&state[row * shape.valueSize], by, shape.valueSize);
  }

  const RecurrentShape &shape;
  bool delta;
  const RecurrentInputs &inputs;
  int64_t head, first, end;
  std::vector<Values> states;
};

class LinearAttention : public KernelTest {
protected:
  using Tensors = std::vector<Tensor>;

  struct Expected {
    Values results;
    RecurrentInputs gradients;
  };

  /// Keys are at most 1 long, as the delta rule needs them to be.
  Tensors makeInputs(const RecurrentShape &shape) {
    const double most = 1 / std::sqrt(shape.keySize);
    return {random(shape.type, {kT, shape.keyHeads, shape.keySize}),
            random(shape.type, {kT, shape.keyHeads, shape.keySize}, -most, most),
            random(shape.type, {kT, shape.heads, shape.valueSize}),
            random(F32, {kT, shape.heads}, shape.leastDecay, shape.leastDecay / 4),
            random(shape.type, {kT, shape.heads}, 0, 2)};
  }

  RecurrentInputs readAll(const Tensors &tensors) const {
    RecurrentInputs values;
    std::ranges::transform(tensors, values.begin(), [&](const Tensor &it) { return read(it); });
    return values;
  }

  Expected expect(const RecurrentShape &shape, bool delta, const RecurrentInputs &inputs,
                  const Values &incoming) const {
    Expected expected{Values(inputs[2].size()), {}};
    for (size_t input = 0; input < inputs.size(); ++input)
      expected.gradients[input].resize(inputs[input].size());
    for (size_t row = 0; row + 1 < offsets.size(); ++row) {
      for (int64_t head = 0; head < shape.heads; ++head) {
        HeadRecurrence recurrence(shape, delta, inputs, head, offsets[row], offsets[row + 1]);
        recurrence.run(expected.results);
        recurrence.addGradients(incoming, expected.gradients);
      }
    }
    return expected;
  }

  /// The result, and then the gradients of the inputs at `wanted`.
  Tensors runBoth(const RecurrentShape &shape, bool delta, const Tensors &inputs,
                  const Tensor &incoming, const std::vector<size_t> &wanted = {0, 1, 2, 3, 4}) {
    constexpr std::array kNames = {"query", "key", "value", "decay", "beta"};
    json attributes = {{"delta", delta}};
    if (shape.group != 0)
      attributes.update({{"first_head", shape.firstHead}, {"group", shape.group}});
    std::vector<std::optional<Tensor>> operands(inputs.begin(), inputs.end());
    const Tensor result = poisoned(incoming.type);
    run({"linear_attention", operands, {result}, attributes.dump()});

    Tensors outputs;
    for (size_t input : wanted) {
      outputs.push_back(poisoned(inputs[input].type));
      attributes["wrt"].push_back(kNames[input]);
    }
    operands.insert(operands.begin(), incoming);
    run({"linear_attention_grad", operands, outputs, attributes.dump()});
    outputs.insert(outputs.begin(), result);
    return outputs;
  }

  void check(const RecurrentShape &shape, const std::vector<size_t> &wanted = {0, 1, 2, 3, 4}) {
    for (bool delta : {false, true}) {
      SCOPED_TRACE(testing::Message() << shape.heads << " heads, delta " << delta);
      const Tensors inputs = makeInputs(shape);
      const Tensor incoming = random(shape.type, inputs[2].type.shape);
      const Expected expected = expect(shape, delta, readAll(inputs), read(incoming));
      const Tensors actual = runBoth(shape, delta, inputs, incoming, wanted);
      EXPECT_TRUE(holds(actual[0], expected.results));
      for (size_t index = 0; index < wanted.size(); ++index)
        EXPECT_TRUE(holds(actual[index + 1], expected.gradients[wanted[index]])) << wanted[index];
    }
  }
};

TEST_F(LinearAttention, TheReferenceGradientsMatchFiniteDifferences) {
  const RecurrentShape shape{2, 1, 3, 2};
  setRows({4, 2});
  const RecurrentInputs inputs = readAll(makeInputs(shape));
  const Values incoming = randomValues(std::ssize(inputs[2]));
  for (bool delta : {false, true}) {
    for (size_t input = 0; input < inputs.size(); ++input) {
      const auto resultsOf = [&](const Values &point) {
        RecurrentInputs moved = inputs;
        moved[input] = point;
        return expect(shape, delta, moved, incoming).results;
      };
      EXPECT_TRUE(areClose(expect(shape, delta, inputs, incoming).gradients[input],
                           differentiate(resultsOf, inputs[input], incoming), F32));
    }
  }
}

TEST_F(LinearAttention, MatchesTheRecurrenceAroundTheChunksLength) {
  setRows({63, 1, 64, 65, 200, 7});
  check({2, 1, 16, 24, F32, -0.02});
}

TEST_F(LinearAttention, TakesAnyHeadSizeAndType) {
  setRows({131, 3});
  check({2, 2, 5, 37, BF16});
  check({1, 1, 70, 1, F16});
}

TEST_F(LinearAttention, TakesTheHeadsOfRealModels) {
  setRows({130});
  check({1, 1, 128, 128, BF16});
}

TEST_F(LinearAttention, AddsUpAGroupThatTakesSeveralPasses) {
  setRows({66});
  check({35, 1, 3, 2});
}

TEST_F(LinearAttention, TakesHeadsThatCutAGroup) {
  setRows({70, 5});
  check({.heads = 5, .keyHeads = 3, .keySize = 4, .valueSize = 3, .firstHead = 5, .group = 3});
}

TEST_F(LinearAttention, AStrongDecayHasAnExactGradient) {
  setRows({140});
  check({2, 2, 8, 8, F32, -60});
}

TEST_F(LinearAttention, GivesOnlyTheGradientsThatAreNamed) {
  setRows({70});
  check({2, 1, 4, 4}, {2});
  check({2, 1, 4, 4}, {1, 4});
}

TEST_F(LinearAttention, ARowGivesTheSameBitsAloneAndBetweenNaN) {
  constexpr int64_t kBefore = 70, kLength = 130, kAfter = 9;
  const RecurrentShape shape{2, 1, 8, 8};
  setRows({kLength});
  Tensors inputs = makeInputs(shape);
  inputs.push_back(random(F32, inputs[2].type.shape));
  const auto runOn = [&](const Tensors &all) {
    return runBoth(shape, true, Tensors(all.begin(), all.end() - 1), all.back());
  };
  const auto amongNaN = [&](const Tensors &tensors) {
    std::vector<Values> padded;
    for (const Tensor &tensor : tensors) {
      Values &values = padded.emplace_back(read(tensor));
      values.insert(values.begin(), tensor.type.elements(kBefore), NAN);
      values.insert(values.end(), tensor.type.elements(kAfter), NAN);
    }
    return padded;
  };
  const std::vector<Values> values = amongNaN(inputs), expected = amongNaN(runOn(inputs));

  setRows({kBefore, kLength, kAfter});
  for (size_t index = 0; index < inputs.size(); ++index)
    inputs[index] = filled(inputs[index].type, values[index]);
  const Tensors packed = runOn(inputs);
  for (size_t index = 0; index < packed.size(); ++index) {
    const Values actual = read(packed[index]);
    const int64_t first = packed[index].type.elements(kBefore);
    const int64_t end = packed[index].type.elements(kBefore + kLength);
    EXPECT_TRUE(std::equal(&actual[first], &actual[end], &expected[index][first])) << index;
  }
}

TEST_F(LinearAttention, TakesNoTokens) {
  setRows({});
  check({2, 1, 4, 4});
}

TEST_F(LinearAttention, KeepsNoStateForEachToken) {
  constexpr int64_t kTokens = 1024, kSide = 128;
  setRows({kTokens});
  const Tensor heads = poisoned(BF16, {kT, 1, kSide}), gates = poisoned(F32, {kT, 1});
  const auto kernel = create({"linear_attention_grad",
                              {heads, heads, heads, heads, gates, gates},
                              {poisoned(heads.type)},
                              R"({"delta": true, "wrt": ["key"]})"});
  // Each of the CPU's threads has memory of its own, whatever the length.
  setRows({2 * kTokens});
  const Tensor longer = poisoned(heads.type), longGates = poisoned(gates.type);
  const auto twice = create({"linear_attention_grad",
                             {longer, longer, longer, longer, longGates, longGates},
                             {poisoned(heads.type)},
                             R"({"delta": true, "wrt": ["key"]})"});
  EXPECT_LT(twice->workspaceBytes() - kernel->workspaceBytes(), kTokens * kSide * kSide * 4 / 4);
}

TEST_F(LinearAttention, RefusesMismatchedOperands) {
  const Tensors in = makeInputs({3, 2, 4, 4});
  const Tensor result = poisoned(in[2].type);
  EXPECT_TRUE(refuses({"linear_attention", {in[0], in[1], in[2], in[3], in[4]}, {result}},
                      "3 value heads cannot share 2 key heads"));
  EXPECT_TRUE(refuses(
      {"linear_attention", {in[0], in[1], in[2], random(F32, {kT, 2}), in[4]}, {result}}, "decay"));
}

} // namespace
} // namespace graft::runtime::selftest
