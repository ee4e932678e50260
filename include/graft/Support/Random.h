// Counter-based randomness: a value is a hash of where it is used, so no state needs saving.
//
// A `Word` is an unsigned integer, a vector of them, or what builds the ops of a lowered step. So
// the kernels and the lowering share one definition of the masks.

#ifndef GRAFT_SUPPORT_RANDOM_H
#define GRAFT_SUPPORT_RANDOM_H

#include <cstdint>
#include <type_traits>

namespace graft {

/// The first counter after the seed, which keeps its uses independent. Changing a value changes
/// the result of every run.
enum class RandomStream : uint8_t { InitialWeights = 0, Shuffle = 1, Dropout = 2, Rounding = 3 };

/// The finalizer of SplitMix64.
template <typename Word = uint64_t> constexpr Word scramble(std::type_identity_t<Word> bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// An independent key for each sequence of counters.
template <typename Word = uint64_t, typename... Counters>
constexpr Word deriveKey(std::type_identity_t<Word> key, Counters... counters) {
  ((key = scramble<Word>(scramble<Word>(key) +
                         (static_cast<Word>(counters) + 1) * 0x9e3779b97f4a7c15)),
   ...);
  return key;
}

/// Each run of so many of a token's elements has its own key.
inline constexpr int64_t kDropoutRunElements = 1024;

/// An element is kept, and multiplied by `scale`, if its 32 random bits are at least `threshold`.
struct DropoutRate {
  uint32_t threshold;
  float scale;
};

constexpr DropoutRate getDropoutRate(double probability) {
  return {static_cast<uint32_t>(probability * 0x1p32), static_cast<float>(1 / (1 - probability))};
}

/// The 32 random bits of element `index`, under the two halves of a key. It is always inlined,
/// since the linker could otherwise pick the copy of another instruction set.
template <typename Word>
[[gnu::always_inline]] constexpr Word getDropoutBits(Word keyLow, Word keyHigh, Word index) {
  Word bits = index * 0x9e3779b9U + keyLow;
  bits = ((bits ^ (bits >> 16)) * 0x85ebca6bU) ^ keyHigh;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16);
}

} // namespace graft

#endif // GRAFT_SUPPORT_RANDOM_H
