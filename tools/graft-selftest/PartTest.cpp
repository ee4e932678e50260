// Ops on a rank's part of a tensor, against the same ops on the whole.

#include "Harness.h"

#include "graft/Support/Layout.h"

#include <nlohmann/json.hpp>

#include <limits>

namespace graft::runtime::selftest {
namespace {

using nlohmann::json;

struct Interval {
  int64_t first, count;
};

class Parts : public KernelTest {
protected:
  /// Where each element of the part lies in `whole`.
  std::vector<int64_t> placesOf(const Tensor &whole, size_t dim, Interval part) const {
    const Shape &shape = whole.type.shape;
    int64_t stride = 1;
    for (size_t inner = dim + 1; inner < shape.size(); ++inner)
      stride *= shape[inner];
    std::vector<int64_t> places;
    for (int64_t place = 0; place < whole.type.elements(tokens()); ++place) {
      int64_t index = place / stride % shape[dim];
      if (index >= part.first && index < part.first + part.count)
        places.push_back(place);
    }
    return places;
  }

  Tensor cut(const Tensor &whole, size_t dim, Interval part) {
    Values all = read(whole);
    Values values;
    for (int64_t place : placesOf(whole, dim, part))
      values.push_back(all[place]);
    TensorType type = whole.type;
    type.shape[dim] = part.count;
    return filled(type, values);
  }

  /// Adds `term` to its part of `sums`, which are laid out as `whole`.
  void addPart(Values &sums, const Tensor &whole, size_t dim, Interval part, const Tensor &term) {
    sums.resize(whole.type.elements(tokens()));
    Values values = read(term);
    size_t next = 0;
    for (int64_t place : placesOf(whole, dim, part))
      sums[place] += values[next++];
  }
};

TEST_F(Parts, AttentionTakesHeadsThatCutAGroup) {
  constexpr int64_t kGroup = 3;
  setRows({37, 5});
  json attributes = {{"scale", 0.4}, {"probability", 0.25}, {"site", 2}};
  // Returns the output and the three gradients.
  auto attend = [&](const Tensor &gradient, const Tensor &query, const Tensor &key,
                    const Tensor &value) {
    Tensor output = poisoned(query.type);
    Tensor logSumExp = poisoned(F32, {kT, query.type.shape[1]});
    run({"attention", {query, key, value}, {output, logSumExp}, attributes.dump()});
    json backward = attributes;
    backward["wrt"] = {"query", "key", "value"};
    std::vector<Tensor> results = {poisoned(query.type), poisoned(key.type), poisoned(key.type)};
    run({"attention_grad",
         {gradient, query, key, value, output, logSumExp},
         results,
         backward.dump()});
    return std::array{output, results[0], results[1], results[2]};
  };
  Tensor gradient = random(F32, {kT, 9, 4});
  Tensor query = random(F32, {kT, 9, 4});
  Tensor key = random(F32, {kT, 3, 4});
  Tensor value = random(F32, {kT, 3, 4});
  auto whole = attend(gradient, query, key, value);

  for (const Shape &counts : {Shape{5, 4}, {2, 2, 1, 4}, {1, 7, 1}}) {
    Values keySums, valueSums;
    int64_t first = 0;
    for (int64_t count : counts) {
      Interval heads{first, count};
      Interval keyHeads{first / kGroup, ceilDiv(first + count, kGroup) - first / kGroup};
      attributes.update({{"first_head", first}, {"group", kGroup}});
      auto part = attend(cut(gradient, 1, heads), cut(query, 1, heads), cut(key, 1, keyHeads),
                         cut(value, 1, keyHeads));
      EXPECT_EQ(read(part[0]), read(cut(whole[0], 1, heads)));
      EXPECT_EQ(read(part[1]), read(cut(whole[1], 1, heads)));
      addPart(keySums, key, 1, keyHeads, part[2]);
      addPart(valueSums, key, 1, keyHeads, part[3]);
      first += count;
    }
    EXPECT_TRUE(holds(whole[2], keySums));
    EXPECT_TRUE(holds(whole[3], valueSums));
  }
}

TEST_F(Parts, AttentionRefusesTheWrongHeadsAndShardsOfTokens) {
  Tensor query = random(F32, {kT, 2, 4});
  Tensor key = random(F32, {kT, 1, 4});
  auto with = [&](const char *attributes) {
    return Instruction{
        "attention", {query, key, key}, {poisoned(query.type), poisoned(F32, {kT, 2})}, attributes};
  };
  EXPECT_TRUE(refuses(with(R"({"scale": 1, "first_head": 2, "group": 3})"), "use 2 key heads"));
  EXPECT_TRUE(refuses(with(R"({"scale": 1, "first_head": 2})"), "needs a group"));
  offsets.front() = -2;
  EXPECT_TRUE(refuses(with(R"({"scale": 1})"), "needs whole rows"));
}

TEST_F(Parts, DropoutGivesTheMaskOfTheWhole) {
  constexpr int64_t kWidth = 2100;
  auto dropOut = [&](int64_t firstElement, int64_t width) {
    Tensor ones = random(F32, {kT, width}, 1, 1);
    json attributes = {{"probability", 0.5}, {"site", 1}, {"first_element", firstElement}};
    run({"dropout", {ones}, {ones}, attributes.dump()});
    return ones;
  };
  setRows({3, 4});
  Tensor whole = dropOut(0, kWidth);
  for (Interval part : {Interval{0, 7}, {7, 2093}, {1024, 1025}, {1023, 2}})
    EXPECT_EQ(read(dropOut(part.first, part.count)), read(cut(whole, 1, part)));

  // The shard of tokens 2 to 5 begins inside the first row, and ends inside the second.
  Values mask = read(whole);
  offsets = {-2, 1, 3};
  EXPECT_EQ(read(dropOut(0, kWidth)), Values(&mask[2 * kWidth], &mask[5 * kWidth]));
}

TEST_F(Parts, EmbeddingsAddUpToTheWhole) {
  setRows({6});
  Tensor indices = filled(I32, {kT}, {6, 0, 3, 2, 3, 4});
  Tensor table = random(BF16, {7, 3});
  Tensor vectors = poisoned(F32, {kT, 3});
  Tensor gradient = poisoned(F32, {7, 3});
  run({"embedding", {table, indices}, {vectors}});
  run({"embedding_grad", {vectors, indices}, {gradient}, R"({"padding_index": 4})"});

  Values sums;
  for (Interval part : {Interval{0, 3}, {3, 2}, {5, 2}}) {
    json attributes = {{"first_index", part.first}, {"entries", 7}, {"padding_index", 4}};
    Tensor term = poisoned(vectors.type);
    run({"embedding", {cut(table, 0, part), indices}, {term}, attributes.dump()});
    addPart(sums, vectors, 1, {0, 3}, term);
    Tensor rows = poisoned(F32, {part.count, 3});
    run({"embedding_grad", {vectors, indices}, {rows}, attributes.dump()});
    EXPECT_EQ(read(rows), read(cut(gradient, 0, part)));
  }
  EXPECT_EQ(sums, read(vectors));

  Instruction lookUp{"embedding", {random(F32, {2, 3}), indices}, {vectors}};
  lookUp.attributes = R"({"first_index": 4, "entries": 6})";
  EXPECT_TRUE(refuses(lookUp, "index 6 is outside a table of 6"));
  lookUp.attributes = R"({"first_index": 6, "entries": 7})";
  EXPECT_TRUE(refuses(lookUp, "do not fit"));
}

// Tensor parallelism cuts each expert's outputs, and expert parallelism takes whole experts.
TEST_F(Parts, ExpertsGiveTheRowsAndColumnsOfTheWhole) {
  const auto multiply = [&](const Tensor &input, const Tensor &weight, const Values &starts) {
    Tensor result = poisoned(F32, {kT, weight.type.shape[1]});
    run({"grouped_matmul",
         {input, weight, filled(I32, {std::ssize(starts)}, starts)},
         {result},
         R"({"transposed": true})"});
    return result;
  };
  const Tensor input = random(F32, {kT, 24});
  const Tensor weight = random(BF16, {3, 50, 24});
  const Values starts = {0, 6, 7, 19};
  const Tensor whole = multiply(input, weight, starts);
  for (Interval part : {Interval{0, 17}, {17, 33}})
    EXPECT_TRUE(holds(multiply(input, cut(weight, 1, part), starts), read(cut(whole, 1, part))));

  const Values inputs = read(input), results = read(whole);
  const auto lastRows = [](const Values &values, int64_t width) {
    return Values(values.end() - 13 * width, values.end());
  };
  setRows({13});
  EXPECT_TRUE(
      holds(multiply(filled(input.type, lastRows(inputs, 24)), cut(weight, 0, {1, 2}), {0, 1, 13}),
            lastRows(results, 50)));
}

/// Lets ranks run one after another. What a rank sends does not depend on what it receives, so a
/// first round records it, and a second is answered in full.
class ReplayedExchange : public Exchange {
public:
  explicit ReplayedExchange(int64_t ranks) : sent(ranks) {}

  int64_t size() const override { return std::ssize(sent); }
  void allGather(std::span<const float> mine, std::span<float> all) override {
    ASSERT_EQ(all.size(), mine.size() * sent.size());
    if (call == sent[rank].size())
      sent[rank].push_back(download<float>(std::as_bytes(mine).data(), std::ssize(mine)));
    std::vector<float> answer(all.size());
    for (size_t other = 0; other < sent.size(); ++other) {
      if (call >= sent[other].size())
        continue;
      ASSERT_EQ(sent[other][call].size(), mine.size());
      std::ranges::copy(sent[other][call], &answer[other * mine.size()]);
    }
    upload(std::as_writable_bytes(all).data(), answer);
    ++call;
  }

  void startRank(size_t next) {
    rank = next;
    call = 0;
  }
  size_t calls() const { return call; }

private:
  /// By rank, then by call.
  std::vector<std::vector<std::vector<float>>> sent;
  size_t rank = 0, call = 0;
};

class SplitLoss : public Parts {
protected:
  static constexpr int64_t kClasses = 101;
  static constexpr int64_t kWidth = 37;
  static constexpr auto kParts = std::to_array<Interval>({{0, 50}, {50, 1}, {51, 50}});

  /// Returns the results without `correct`.
  std::vector<Tensor> runHead(Instruction head) {
    std::vector<Tensor> results = head.outputs;
    head.outputs.insert(head.outputs.begin() + 1, perToken());
    run(head);
    return results;
  }

  /// The losses, then the gradients of the input, weight and bias.
  std::vector<Tensor> fused(const Tensor &input, const Tensor &weight, const Tensor &labels,
                            const Tensor &bias, json attributes) {
    std::vector<Tensor> results = {perToken(), poisoned(F32, input.type.shape),
                                   poisoned(F32, weight.type.shape), poisoned(bias.type)};
    attributes.update({{"chunk", 4}, {"wrt", {"input", "weight", "bias"}}});
    return runHead(
        {"linear_cross_entropy", {input, weight, labels, bias}, results, attributes.dump()});
  }

  void check(ElementType type, const Values &targets, const Values &biases, size_t exchanges) {
    setRows({std::ssize(targets)});
    supervisedBound = std::ssize(targets) - std::ranges::count(targets, -100);
    Tensor labels = filled(I32, {kT}, targets);
    Tensor input = random(type, {kT, kWidth});
    Tensor weight = random(type, {kClasses, kWidth}, -0.4, 0.4);
    Tensor bias = filled(F32, {kClasses}, biases);
    std::vector<Tensor> whole = fused(input, weight, labels, bias, json::object());
    // With bf16 matmuls, a logit or its gradient may round the other way.
    double error = type == BF16 && subject().hasBFloat16 ? 0x1p-6 : kFloatError;

    ReplayedExchange exchange(kParts.size());
    tensorGroup = &exchange;
    auto runRank = [&](size_t rank) {
      exchange.startRank(rank);
      Interval part = kParts[rank];
      return fused(input, cut(weight, 0, part), labels, cut(bias, 0, part),
                   {{"first_index", part.first}, {"entries", kClasses}});
    };
    for (size_t rank = 0; rank < kParts.size(); ++rank)
      runRank(rank);

    std::vector<Values> losses;
    Values inputSums, weightSums, biasSums;
    for (size_t rank = 0; rank < kParts.size(); ++rank) {
      std::vector<Tensor> results = runRank(rank);
      EXPECT_EQ(exchange.calls(), exchanges);
      losses.push_back(read(results[0]));
      addPart(inputSums, input, 1, {0, kWidth}, results[1]);
      addPart(weightSums, weight, 0, kParts[rank], results[2]);
      addPart(biasSums, bias, 0, kParts[rank], results[3]);
    }
    tensorGroup = nullptr;
    EXPECT_TRUE(std::ranges::all_of(losses[0], [](double loss) { return std::isfinite(loss); }));
    EXPECT_EQ(losses, std::vector<Values>(kParts.size(), losses[0]));
    EXPECT_TRUE(holds(whole[0], losses[0], error));
    EXPECT_TRUE(holds(whole[1], inputSums, error));
    EXPECT_TRUE(holds(whole[2], weightSums, error));
    EXPECT_TRUE(holds(whole[3], biasSums, error));
  }
};

TEST_F(SplitLoss, MatchesTheWholeWithLabelsOnTheEdges) {
  for (ElementType type : {F32, BF16})
    check(type, {0, 49, -100, 50, 51, 100, -100, 7, 8, 9, 10}, randomValues(kClasses), 3);
}

TEST_F(SplitLoss, AFrozenHeadMatchesTheWhole) {
  constexpr int64_t kLong = 3400;
  constexpr auto kLongParts = std::to_array<Interval>({{0, 1800}, {1800, 1}, {1801, 1599}});
  setRows({7});
  Tensor labels = filled(I32, {kT}, {0, 1799, -100, 1800, 1801, kLong - 1, 2000});
  Tensor input = random(F32, {kT, kWidth});
  Tensor weight = random(F32, {kLong, kWidth}, -0.4, 0.4);
  auto frozen = [&](const Tensor &rows, json attributes) {
    std::vector<Tensor> results = {perToken(), poisoned(input.type)};
    attributes.update({{"chunk", 4}, {"wrt", {"input"}}});
    return runHead({"linear_cross_entropy", {input, rows, labels}, results, attributes.dump()});
  };
  const std::vector<Tensor> whole = frozen(weight, json::object());

  ReplayedExchange exchange(kLongParts.size());
  tensorGroup = &exchange;
  auto runRank = [&](size_t rank) {
    exchange.startRank(rank);
    const Interval part = kLongParts[rank];
    return frozen(cut(weight, 0, part), {{"first_index", part.first}, {"entries", kLong}});
  };
  for (size_t rank = 0; rank < kLongParts.size(); ++rank)
    runRank(rank);
  Values inputSums;
  for (size_t rank = 0; rank < kLongParts.size(); ++rank) {
    const std::vector<Tensor> results = runRank(rank);
    EXPECT_TRUE(holds(results[0], read(whole[0])));
    addPart(inputSums, input, 1, {0, kWidth}, results[1]);
  }
  tensorGroup = nullptr;
  EXPECT_TRUE(holds(whole[1], inputSums));
}

TEST_F(SplitLoss, TakesPartsWithoutWeight) {
  Values biases = randomValues(kClasses);
  biases[50] = -std::numeric_limits<double>::infinity();
  std::fill_n(biases.begin(), 50, -300);
  check(F32, {51, 100}, biases, 1);
}

TEST_F(SplitLoss, TradesNothingWithoutSupervisedTokens) {
  check(F32, {}, randomValues(kClasses), 0);
  check(F32, {-100, -100}, randomValues(kClasses), 0);
}

TEST_F(SplitLoss, RefusesALabelOutsideTheWholeAndARankAlone) {
  setRows({1});
  Instruction loss{"linear_cross_entropy",
                   {random(F32, {kT, 2}), random(F32, {3, 2}), filled(I32, {kT}, {7})},
                   {perToken(), perToken()},
                   R"({"chunk": 1, "first_index": 1, "entries": 7})"};
  EXPECT_TRUE(refuses(loss, "needs tensor-parallel ranks"));
  ReplayedExchange exchange(2);
  tensorGroup = &exchange;
  EXPECT_TRUE(refuses(loss, "label 7 is outside a vocabulary of 7"));
}

TEST_F(Parts, LargeStaticTensorsAreCutAndJoinedAcrossTasks) {
  for (ElementType type : {F32, BF16}) {
    Tensor whole = random(BF16, {211, 191});
    for (size_t dim : {0, 1}) {
      Interval front{0, 90};
      Interval back{90, whole.type.shape[dim] - 90};
      std::string attributes = json{{"dim", dim}, {"start", back.first}}.dump();
      Tensor expected = cut(whole, dim, back);
      Tensor sliced = poisoned(type, expected.type.shape);
      run({"slice", {whole}, {sliced}, attributes});
      EXPECT_EQ(read(sliced), read(expected));

      Tensor result = poisoned(type, whole.type.shape);
      run({"pad", {sliced}, {result}, attributes});
      Values padded;
      addPart(padded, whole, dim, back, sliced);
      EXPECT_EQ(read(result), padded);
      run({"concat", {cut(whole, dim, front), sliced}, {result}, attributes});
      EXPECT_EQ(read(result), read(whole));

      run({"clear", {}, {result}});
      EXPECT_EQ(read(result), Values(padded.size(), 0));
    }
  }
}

TEST_F(Parts, EveryKernelTakesAnEmptyMicroBatch) {
  setRows({});
  Tensor x = poisoned(BF16, {kT, 40});
  Tensor heads = poisoned(BF16, {kT, 2, 4});
  Tensor angles = poisoned(F32, {kT, 2});
  Tensor indices = poisoned(I32, {kT});
  Tensor matrix = random(BF16, {40, 40});
  Tensor choices = poisoned(I32, {kT, 2});
  Tensor routed = poisoned({BF16, {kT, 40}, 0, 0, {.kind = ExtentKind::Routed, .factor = 2}});
  Tensor starts = filled(I32, {4}, Values(4));
  auto like = [&](const Tensor &tensor) { return poisoned(tensor.type); };
  auto sums = [&](const Shape &shape) { return poisoned(F32, shape); };
  std::vector<Instruction> instructions = {
      {"attention", {heads, heads, heads}, {like(heads), like(angles)}},
      {"attention_grad",
       {heads, heads, heads, heads, heads, angles},
       {like(heads)},
       R"({"wrt": ["key"]})"},
      {"broadcast", {scalar(1)}, {x}},
      {"combine", {routed, choices, angles}, {like(x)}},
      {"combine_weights_grad", {routed, x, choices}, {like(angles)}},
      {"concat", {angles, angles}, {sums({kT, 4})}},
      {"cross_entropy", {x, indices}, {perToken(), perToken()}},
      {"cross_entropy_grad", {perToken(), x, indices}, {x}},
      {"dispatch", {x, choices}, {routed}},
      {"embedding", {matrix, indices}, {x}},
      {"embedding_grad", {x, indices}, {sums({5, 40})}},
      {"gated_grad", {x, x, x}, {like(x), like(x)}},
      {"gather", {x, choices}, {like(angles)}},
      {"grouped_matmul", {x, random(BF16, {3, 40, 40}), starts}, {like(x)}},
      {"grouped_sum", {x, starts}, {sums({3, 40})}},
      {"grouped_weight_grad", {x, x, starts}, {sums({3, 40, 40})}},
      {"linear_cross_entropy",
       {x, matrix, indices},
       {perToken(), perToken(), sums({40, 40})},
       R"({"wrt": ["weight"]})"},
      {"linear", {x, random(F32, {2, 40})}, {poisoned(BF16, {kT, 2})}},
      {"matmul", {x, matrix}, {like(x)}},
      {"max", {x}, {sums({kT, 1})}},
      {"mean", {x}, {sums({kT, 1})}},
      {"rope", {heads, angles, angles}, {heads}},
      {"rotary_table", {indices, random(F32, {2})}, {like(angles), like(angles)}},
      {"scatter", {angles, choices}, {like(x)}},
      {"select", {x, x, x}, {like(x)}},
      {"sort_choices", {choices}, {like(choices), like(starts)}},
      {"sum", {x}, {sums({40})}},
      {"sum", {heads}, {sums({2, 1})}},
      {"top_k", {x}, {like(choices)}},
      {"transpose", {heads}, {sums({kT, 4, 2})}, R"({"permutation": [0, 2, 1]})"},
      {"weight_grad", {x, x}, {sums({40, 40})}},
      {"weight_grad", {angles, angles}, {sums({2, 2})}},
  };
  for (const char *op : {"cast", "clamp", "dropout", "layer_norm", "pad", "pow", "rms_norm",
                         "sequence_mean", "slice", "softmax", "unary"})
    instructions.push_back({op, {x}, {like(x)}});
  for (const char *op : {"add", "clamp_grad", "div", "gated", "layer_norm_grad", "mul",
                         "rms_norm_grad", "sub", "unary_grad"})
    instructions.push_back({op, {x, x}, {like(x)}});

  json common = {{"chunk", 2},    {"dim", 1},           {"epsilon", 1},
                 {"exponent", 2}, {"function", "silu"}, {"probability", 0.5},
                 {"scale", 1},    {"site", 0},          {"start", 0}};
  for (Instruction &instruction : instructions) {
    json attributes = json::parse(instruction.attributes);
    attributes.update(common);
    instruction.attributes = attributes.dump();
    run(instruction);
    for (const Tensor &output : instruction.outputs)
      EXPECT_EQ(read(output), Values(output.type.elements(0), 0)) << instruction.op;
    // An empty shard may have no offsets at all.
    std::unique_ptr<Kernel> kernel = create(instruction);
    Backend::Memory workspace = backend->allocate(kernel->workspaceBytes());
    EXPECT_NO_THROW(kernel->run({}, workspace.get()));
    backend->synchronize();
  }
}

} // namespace
} // namespace graft::runtime::selftest
