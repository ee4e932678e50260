#include "graft/Runtime/Assembly.h"

#include <gmock/gmock.h>

#include <cstring>

namespace graft::runtime::test {
namespace {

using testing::ElementsAre;
using Floats = std::vector<float>;
using Shape = std::vector<int64_t>;

TensorType typeOf(Shape shape) { return {ElementType::F32, std::move(shape)}; }

ParameterPart partOf(Shape shape, std::optional<Split> split = {},
                     std::optional<TensorType> gathered = {}) {
  ParameterPart part;
  part.bufferType = typeOf(std::move(shape));
  part.parameter.split = std::move(split);
  part.parameter.gathered = std::move(gathered);
  return part;
}

bool add(TensorAssembler &assembler, const ParameterPart &part, const Floats &values,
         int64_t dataIndex = 0) {
  return assembler.add(findBoxes(part, {dataIndex}), part.bufferType.shape,
                       std::as_bytes(std::span(values)));
}

Floats valuesOf(TensorAssembler assembler) {
  const std::vector<std::byte> bytes = std::move(assembler).take();
  Floats values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

TEST(AssemblyTest, JoinsSeveralIntervalsOfColumns) {
  TensorAssembler assembler(typeOf({2, 4}));
  EXPECT_TRUE(add(assembler, partOf({2, 2}, Split{1, {{0, 1}, {2, 3}}}), {0, 2, 4, 6}));
  EXPECT_TRUE(add(assembler, partOf({2, 3}, Split{1, {{1, 4}}}), {1, 2, 3, 5, 6, 7}));
  EXPECT_THAT(valuesOf(assembler), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(AssemblyTest, ZeroCutsTheRowsOfASplitAndPadsThem) {
  const ParameterPart part = partOf({2, 1}, Split{0, {{3, 4}, {0, 2}}}, typeOf({3, 1}));
  EXPECT_THAT(findBoxes(part, {1}), ElementsAre(Box{{1, 0}, {0, 0}, {1, 1}}));
  EXPECT_THAT(findBoxes(part, {2}), ElementsAre());

  TensorAssembler assembler(typeOf({4, 1}));
  EXPECT_TRUE(add(assembler, part, {13, 10}, 0));
  EXPECT_TRUE(add(assembler, part, {11, -1}, 1));
  EXPECT_TRUE(add(assembler, partOf({1, 1}, Split{0, {{2, 3}}}), {12}));
  EXPECT_THAT(valuesOf(assembler), ElementsAre(10, 11, 12, 13));
}

TEST(AssemblyTest, OverlapsMustAgreeInEveryBit) {
  TensorAssembler assembler(typeOf({3}));
  EXPECT_TRUE(add(assembler, partOf({2}, Split{0, {{0, 2}}}), {1, 0}));
  EXPECT_TRUE(add(assembler, partOf({3}), {1, 0, 2}));
  EXPECT_FALSE(add(assembler, partOf({2}, Split{0, {{1, 3}}}), {-0.0F, 2}));
  EXPECT_FALSE(add(assembler, partOf({3}), {1, 0, 3}));
}

TEST(AssemblyTest, AScalarIsOnTheFirstRank) {
  const ParameterPart part = partOf({1}, {}, typeOf({}));
  TensorAssembler assembler(typeOf({}));
  EXPECT_TRUE(add(assembler, part, {5}, 0));
  EXPECT_TRUE(add(assembler, part, {0}, 1));
  EXPECT_THAT(valuesOf(assembler), ElementsAre(5));
}

} // namespace
} // namespace graft::runtime::test
