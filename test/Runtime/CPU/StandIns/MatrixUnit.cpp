#include "MatrixUnit.h"

#include "Amx/Instructions.h" // So that clang-tidy reads it.
#include "Numbers.h"

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace graft::runtime::cpu::emulated {
namespace {

constexpr int kTiles = 8, kSide = 16, kRowBytes = 64;

struct Tile {
  uint32_t words[kSide][kSide];
};

thread_local bool isConfigured = false;
thread_local Tile tiles[kTiles];

[[noreturn]] void fault(const char *cause) {
  std::fprintf(stderr, "emulated AMX: %s\n", cause);
  std::abort();
}

Tile &tileAt(int index) {
  if (!isConfigured)
    fault("a register is used outside this thread's acquire and release; is a PairScope missing?");
  if (index < 0 || index >= kTiles)
    fault("there are only eight registers");
  return tiles[index];
}

} // namespace

void configureTiles(const void *configuration) {
  constexpr int kPalette = 0, kWidths = 16, kHeights = 48;
  uint8_t expected[64] = {};
  expected[kPalette] = 1;
  for (int tile = 0; tile < kTiles; ++tile) {
    expected[kWidths + 2 * tile] = kRowBytes;
    expected[kHeights + tile] = kSide;
  }
  if (std::memcmp(configuration, expected, sizeof expected) != 0)
    fault("only palette 1 with eight registers of 16 rows by 64 bytes is emulated");
  isConfigured = true;
  std::memset(tiles, 0, sizeof tiles);
}

void releaseTiles() { isConfigured = false; }

void clearTile(int tile) { tileAt(tile) = {}; }

void loadTile(int tile, const void *source, int64_t strideBytes) {
  for (int row = 0; row < kSide; ++row)
    std::memcpy(tileAt(tile).words[row], static_cast<const std::byte *>(source) + row * strideBytes,
                kRowBytes);
}

void storeTile(int tile, void *target, int64_t strideBytes) {
  for (int row = 0; row < kSide; ++row)
    std::memcpy(static_cast<std::byte *>(target) + row * strideBytes, tileAt(tile).words[row],
                kRowBytes);
}

void multiplyTiles(int sums, int lhs, int rhs) {
  Tile &result = tileAt(sums);
  const Tile &left = tileAt(lhs), &right = tileAt(rhs);
  for (int row = 0; row < kSide; ++row) {
    // The halves of the pairs have sums of their own, which meet at the end.
    float low[kSide] = {}, high[kSide] = {};
    for (int step = 0; step < kSide; ++step)
      for (int column = 0; column < kSide; ++column) {
        const uint32_t first = left.words[row][step], second = right.words[step][column];
        low[column] = addProduct(low[column], lowOf(first), lowOf(second));
        high[column] = addProduct(high[column], highOf(first), highOf(second));
      }
    for (int column = 0; column < kSide; ++column) {
      uint32_t &word = result.words[row][column];
      const float sum = flushed(word) + flushed(low[column] + high[column]);
      word = __builtin_bit_cast(uint32_t, flushed(sum));
    }
  }
}

} // namespace graft::runtime::cpu::emulated
