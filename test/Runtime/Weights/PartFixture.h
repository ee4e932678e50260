// Loads the ranks' parts of a single parameter.

#ifndef GRAFT_TEST_RUNTIME_WEIGHTS_PARTFIXTURE_H
#define GRAFT_TEST_RUNTIME_WEIGHTS_PARTFIXTURE_H

#include "MeshFixtures.h"

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/NestedScales.h"
#include "graft/Runtime/Weights.h"

#include <cstring>

namespace graft::runtime::test {

using Bytes = std::vector<std::byte>;

inline json toJson(const TensorType &type) {
  json result = {{"type", nameOf(type.element)}, {"shape", type.shape}};
  if (isQuantized(type.element))
    result.update({{"block", type.block}, {"nested", type.nested}});
  return result;
}

/// What decides an element's value: its bits, or its code and the bits of its scale.
inline std::vector<uint64_t> elementsOf(Bytes bytes, const TensorType &type) {
  std::vector<uint64_t> elements(type.staticElements());
  if (!isQuantized(type.element)) {
    const int64_t size = elementBytes(type.element);
    for (size_t index = 0; index < elements.size(); ++index)
      std::memcpy(&elements[index], &bytes[index * size], size);
    return elements;
  }
  const PackedLayout layout = type.layout();
  auto *start = reinterpret_cast<uint8_t *>(bytes.data());
  const Format &format = formatOf(type.element);
  Floats scales(layout.blocks);
  if (type.element == ElementType::MXFP4)
    std::copy_n(start + layout.scalesOffset, scales.size(), scales.begin());
  else if (type.nested == 0)
    std::memcpy(scales.data(), start + layout.scalesOffset, sizeof(float) * scales.size());
  else
    NestedScales{layout.blocks, type.nested, start + layout.scalesOffset,
                 reinterpret_cast<float *>(start + layout.nestedScalesOffset)}
        .decode(0, scales);
  for (size_t index = 0; index < elements.size(); ++index) {
    uint64_t code = 0;
    for (int bit = 0; bit < format.bits; ++bit) {
      const int64_t place = format.firstBitOf(static_cast<int64_t>(index)) + bit;
      code |= (start[place / 8] >> (place % 8) & 1U) << bit;
    }
    elements[index] = code << 32 | std::bit_cast<uint32_t>(scales[index / type.block]);
  }
  return elements;
}

class PartFixture : public FolderTest {
protected:
  using enum ElementType;

  /// A rank program of one parameter, whose function does nothing.
  static json rankProgram(json parameter, const TensorType &bufferType) {
    json buffers = {toJson(bufferType)};
    buffers[0].update({{"arena", "state"}, {"offset", 0}});
    for (const TensorType &type :
         {TensorType{I32, {kTokenDim}}, {I32, {kTokenDim}}, {I32, {kTokenDim}}, {F32, {}}}) {
      buffers.push_back(toJson(type));
      buffers.back().update({{"arena", "activations"}, {"offset", 256 * buffers.size()}});
    }
    parameter["buffer"] = 0;
    const json evaluate = {{"arguments", {{"tokens", 1}, {"positions", 2}, {"labels", 3}}},
                           {"results", {{"loss", 4}}},
                           {"instructions", json::array()}};
    return {{"token_capacity", 2},
            {"state_bytes", bufferType.bytes(0)},
            {"activation_bytes", 2048},
            {"buffers", buffers},
            {"parameters", json::array({parameter})},
            {"functions", {{"evaluate", evaluate}}}};
  }

  void setMesh(const json &axes, std::vector<json> ranks) {
    ranks.front()["objective"] = programJson.at("objective");
    programJson = meshOf(axes, std::move(ranks));
  }

  Bytes load(int64_t rank, int64_t ranks) {
    const Program program = loadProgram(writeProgram(), rank, ranks);
    Executor executor(program, *backend);
    loadParameter(executor, program.parameters[0], findWeights(program, folder, {}), /*seed=*/7);
    return executor.fetch(0);
  }

  /// Writes the model, with a stretch of zeros, and loads it as a single device.
  void setWhole(const TensorType &type, bool transposed = false) {
    whole = type;
    parameter["transposed"] = transposed;
    Floats values = wave(type.staticElements(), 1);
    for (size_t index = 0; index < values.size(); ++index)
      values[index] *= index / 64 == 2 ? 0 : 1 + static_cast<float>(index % 977) / 300;
    std::vector<int64_t> shape = type.shape;
    if (transposed)
      std::swap(shape[shape.size() - 2], shape.back());
    writeTensors("model.safetensors", {tensorOf("w", "F32", shape, values)});
    setMesh(json::object(), {rankProgram(parameter, whole)});
    wholeBytes = load(0, 1);
  }

  TensorType typeOfPart(const Split &split, int64_t block) const {
    TensorType type{whole.element, whole.shape, block};
    type.shape[split.dim] = 0;
    for (const Interval &interval : split.intervals)
      type.shape[split.dim] += interval.size();
    return type;
  }

  /// Loads the first tensor-parallel rank's part, and joins the data-parallel ranks' buffers.
  Bytes loadPart(const std::optional<Split> &split, const TensorType &type, int64_t dp) {
    json part = parameter;
    if (split) {
      part.update({{"whole", toJson(whole)}, {"split", {{"dim", split->dim}}}});
      for (const Interval &interval : split->intervals)
        part["split"]["intervals"].push_back({interval.begin, interval.end});
    }
    TensorType bufferType = type;
    if (dp > 1)
      part["gathered"] = toJson(type);
    if (dp > 1 && isQuantized(type.element))
      bufferType = {U8, {ceilDiv(type.bytes(0), dp)}};
    else if (dp > 1)
      bufferType.shape[0] = ceilDiv(type.shape[0], dp);
    // The second rank holds it all, so that the first may hold any part.
    setMesh({{"tp", 2}, {"dp", dp}},
            {rankProgram(part, bufferType), rankProgram(parameter, whole)});

    Bytes joined;
    for (int64_t index = 0; index < dp; ++index)
      std::ranges::copy(load(2 * index, 2 * dp), std::back_inserter(joined));
    EXPECT_EQ(std::count(joined.begin() + type.bytes(0), joined.end(), std::byte{0}),
              std::ssize(joined) - type.bytes(0));
    joined.resize(type.bytes(0));
    return joined;
  }

  /// The whole's elements that are in `split`.
  std::vector<uint64_t> cutWhole(const Split &split) const {
    const std::vector<uint64_t> all = elementsOf(wholeBytes, whole);
    int64_t stride = 1;
    for (int64_t dim = split.dim + 1; dim < whole.rank(); ++dim)
      stride *= whole.shape[dim];
    std::vector<uint64_t> kept;
    for (auto start = all.begin(); start != all.end(); start += stride * whole.shape[split.dim])
      for (const Interval &interval : split.intervals)
        kept.insert(kept.end(), start + interval.begin * stride, start + interval.end * stride);
    return kept;
  }

  void checkSplit(const Split &split, int64_t block = 0, const std::vector<int64_t> &dps = {1, 4}) {
    const std::vector<uint64_t> expected = cutWhole(split);
    const TensorType type = typeOfPart(split, block);
    for (const int64_t dp : dps)
      EXPECT_TRUE(elementsOf(loadPart(split, type, dp), type) == expected)
          << type.str() << " along dim " << split.dim << " on " << dp << " ranks";
  }

  const std::unique_ptr<Backend> backend = cpu::createBackend(1);
  json parameter = {{"name", "w"}, {"keys", {"w"}}};
  TensorType whole;
  Bytes wholeBytes;
};

} // namespace graft::runtime::test

#endif // GRAFT_TEST_RUNTIME_WEIGHTS_PARTFIXTURE_H
