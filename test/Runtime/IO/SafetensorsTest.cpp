#include "Fixtures.h"

#include <cmath>

#include <sys/stat.h>

namespace graft::runtime::test {
namespace {

using testing::ElementsAre;
using testing::Key;
using Halves = std::vector<uint16_t>;

class SafetensorsTest : public FolderTest {
protected:
  std::string writeRaw(const std::string &header, const std::string &data) const {
    const uint64_t length = header.size();
    return writeFile("raw",
                     std::string(reinterpret_cast<const char *>(&length), 8) + header + data);
  }

  std::function<void()> opening(const std::string &header, size_t dataBytes) const {
    return
        [this, header, dataBytes] { openSafetensors(writeRaw(header, std::string(dataBytes, 0))); };
  }

  void writeIndex(const json &weightMap) const {
    writeFile("model.safetensors.index.json", json{{"weight_map", weightMap}}.dump());
  }

  std::function<void()> openingIndex(const json &weightMap) const {
    writeIndex(weightMap);
    return [this] { openModelFolder(folder); };
  }

  static json entry(const std::string &dtype, const std::vector<int64_t> &shape, int64_t start,
                    int64_t end) {
    return {{"dtype", dtype}, {"shape", shape}, {"data_offsets", {start, end}}};
  }

  static std::string header(const json &a, const json &b) {
    return json{{"a", a}, {"b", b}}.dump();
  }

  static TensorToWrite scalar(const std::string &name, float value) {
    return tensorOf(name, "F32", {}, Floats{value});
  }
};

TEST_F(SafetensorsTest, ReadsWhatItWrites) {
  writeSafetensors(path("file"),
                   {tensorOf("bytes", "U8", {3}, std::vector<uint8_t>{1, 2, 3}),
                    tensorOf("matrix", "F32", {2, 3}, wave(6, 1)), scalar("scalar", 7),
                    tensorOf("empty", "F32", {0, 2}, Floats{})},
                   {{"format", "pt"}});
  const SafetensorsFile file = openSafetensors(path("file"));
  EXPECT_EQ(file.metadata.at("format"), "pt");
  EXPECT_THAT(file.tensors.at("matrix").shape, ElementsAre(2, 3));
  EXPECT_EQ(readFloats(file.tensors.at("matrix")), wave(6, 1));
  EXPECT_EQ(readFloats(file.tensors.at("scalar")), Floats{7});
  EXPECT_EQ(readFloats(file.tensors.at("empty")), Floats{});
  EXPECT_EQ(file.tensors.at("matrix").offsetBytes % 8, 0);
  EXPECT_THAT(fileNames(), ElementsAre("file"));
}

TEST_F(SafetensorsTest, BoundsTheIndex) {
  writeFile("model.safetensors.index.json", std::string(1'000'001, ','));
  EXPECT_THAT([&] { openModelFolder(folder); }, isRefused("limit of 1000000 JSON values"));
}

TEST_F(SafetensorsTest, BoundsTheHeaderAndTheDims) {
  const auto withDims = [](size_t dims) {
    return json{{"a", entry("U8", std::vector<int64_t>(dims, 1), 0, 1)}}.dump();
  };
  EXPECT_NO_THROW(opening(withDims(64), 1)());
  EXPECT_THAT(opening(withDims(65), 1), isRefused("more than 64 dims"));
  const uint64_t length = 25'000'001;
  writeFile("raw", std::string(reinterpret_cast<const char *>(&length), sizeof(length)));
  EXPECT_THAT([&] { openSafetensors(path("raw")); }, isRefused("header would have 25000001"));
}

TEST_F(SafetensorsTest, WidensHalfPrecisionExactly) {
  writeTensors("file", {tensorOf("f16", "F16", {7},
                                 Halves{0x3c00, 0xc100, 0x7bff, 1, 0x3ff, 0xfc00, 0x7e00}),
                        tensorOf("bf16", "BF16", {3}, Halves{0x3f80, 0xc020, 0x7f80})});
  const StoredTensors tensors = openSafetensors(path("file")).tensors;
  EXPECT_THAT(readFloats(tensors.at("f16")),
              ElementsAre(1, -2.5, 65504, 0x1p-24, 1023 * 0x1p-24, -INFINITY, testing::IsNan()));
  EXPECT_THAT(readFloats(tensors.at("bf16")), ElementsAre(1, -2.5, INFINITY));
}

TEST_F(SafetensorsTest, ReadsAnyPartOfALongTensor) {
  Halves halves(50'000, 0x3f80);
  halves[5] = halves[40'004] = 0x4000;
  const StoredTensor tensor =
      openSafetensors(writeTensors("file", {tensorOf("a", "BF16", {50'000}, halves)})).tensors["a"];
  Floats values(40'000);
  tensor.readAsFloats(5, values);
  Floats expected(values.size(), 1);
  expected.front() = expected.back() = 2;
  EXPECT_EQ(values, expected);
  EXPECT_THAT([&] { tensor.readAsFloats(10'001, values); }, fails("outside the tensor"));
}

TEST_F(SafetensorsTest, ReadsUnalignedDataBesideAnUnknownDtype) {
  const std::string data("\x01\x00\x00\x80\x3f", 5);
  const StoredTensors tensors =
      openSafetensors(writeRaw(header(entry("F4", {2}, 0, 1), entry("F32", {1}, 1, 5)), data))
          .tensors;
  EXPECT_EQ(readFloats(tensors.at("b")), Floats{1});
  EXPECT_THAT([&] { readFloats(tensors.at("a")); }, isRefused("raw: a has the dtype F4"));
}

TEST_F(SafetensorsTest, RefusesEveryTruncation) {
  const std::string whole = readFile(writeTensors("whole", {scalar("a", 1), scalar("b", 2)}));
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THAT([&] { openSafetensors(writeFile("cut", whole.substr(0, size))); },
                isRefused("cut is truncated"));
}

TEST_F(SafetensorsTest, RefusesRangesThatDoNotTileTheData) {
  const json first = entry("F32", {1}, 0, 4);
  EXPECT_THAT(opening(header(first, entry("F32", {1}, 8, 12)), 12), isRefused("b follows a hole"));
  EXPECT_THAT(opening(header(first, entry("F32", {1}, 2, 6)), 6), isRefused("b overlaps"));
  EXPECT_THAT(opening(header(first, first), 4), isRefused("overlaps"));
  EXPECT_THAT(opening(header(first, entry("F32", {1}, 4, 8)), 9), isRefused("after its last"));
  EXPECT_THAT(opening(header(first, entry("F32", {2}, 4, 8)), 8), isRefused("takes 8 bytes"));
  EXPECT_THAT(opening(header(first, entry("F32", {1}, 8, 4)), 8), isRefused("b.data_offsets[1]"));
}

TEST_F(SafetensorsTest, RefusesBadHeaders) {
  const json empty = entry("F32", {0}, 0, 0);
  const json huge = entry("F32", {int64_t{1} << 32, int64_t{1} << 32}, 0, 0);
  EXPECT_THAT(opening(header(empty, huge), 0), isRefused("too many elements"));
  EXPECT_THAT(opening("{\"a\":" + empty.dump() + ",\"a\":" + empty.dump() + "}", 0),
              isRefused("'a' appears twice"));
  EXPECT_THAT(opening(R"({"__metadata__": {"version": 1}})", 0), isRefused("expected a string"));
  EXPECT_THAT([&] { openSafetensors(writeFile("pointer", "version https://git-lfs\n")); },
              isRefused("pointer is not a safetensors file"));
}

TEST_F(SafetensorsTest, FailsIfTheFileShrinksWhileInUse) {
  const StoredTensor tensor = openSafetensors(writeTensors("file", {scalar("a", 1)})).tensors["a"];
  std::filesystem::resize_file(path("file"), tensor.offsetBytes + 2);
  EXPECT_THAT([&] { readFloats(tensor); }, fails("became shorter"));
}

TEST_F(SafetensorsTest, JoinsShards) {
  writeTensors("one", {scalar("a", 1), scalar("b", 2)});
  writeTensors("two", {scalar("c", 3)});
  writeIndex({{"a", "one"}, {"b", "./one"}, {"c", "two"}});
  const StoredTensors tensors = openModelFolder(folder);
  EXPECT_THAT(tensors, ElementsAre(Key("a"), Key("b"), Key("c")));
  EXPECT_EQ(readFloats(tensors.at("c")), Floats{3});
}

TEST_F(SafetensorsTest, RefusesBadShards) {
  EXPECT_THAT([&] { openModelFolder(folder); }, isRefused("with model.safetensors"));
  writeTensors("one", {scalar("a", 1)});
  writeTensors("two", {scalar("a", 1), scalar("b", 2)});
  EXPECT_THAT(openingIndex({{"a", "three"}}), isRefused("three: No such file"));
  EXPECT_THAT(openingIndex({{"b", "one"}}), isRefused("one does not hold"));
  EXPECT_THAT(openingIndex({{"a", "one"}, {"b", "two"}}), isRefused("two: a is also in"));
  EXPECT_THAT(openingIndex({{"a", path("one")}}), isRefused("not inside"));
  EXPECT_THAT(openingIndex({{"a", "x/../../" + folder.filename().string() + "/one"}}),
              isRefused("not inside"));
}

TEST_F(SafetensorsTest, AWriteThatReadsBackWrongLeavesTheOldFile) {
  writeFile("file", "old");
  int calls = 0;
  const auto changing = [&] { return std::vector{static_cast<std::byte>(++calls)}; };
  EXPECT_THAT([&] { writeTensors("file", {{"a", "U8", {1}, changing}}); }, fails("read back"));
  EXPECT_THAT([&] { writeTensors("file", {{"a", "U8", {2}, changing}}); }, fails("read back"));
  EXPECT_EQ(readFile(path("file")), "old");
  EXPECT_THAT(fileNames(), ElementsAre("file"));
}

TEST_F(SafetensorsTest, NeitherReplacesNorWaitsForAPipe) {
  ASSERT_EQ(::mkfifo(path("pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { writeTensors("pipe", {}); }, isRefused("not a regular file"));
  EXPECT_THAT([&] { openSafetensors(path("pipe")); }, isRefused("not a regular file"));
}

} // namespace
} // namespace graft::runtime::test
