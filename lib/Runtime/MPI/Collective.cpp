// Each rank owns a part of every tensor. In the scatter phase it receives the others' terms of its
// part, and sums them. In the gather phase it sends its part to the others. An all-reduce is both.

#include "Collective.h"

#include "Summation.h"

#include <algorithm>

namespace graft::runtime::mpi {
namespace {

constexpr int kFirstTag = static_cast<int>(Tag::FirstCollective);
constexpr int kAxes = static_cast<int>(Axis::All) + 1;
constexpr int kPhases = 2;
/// Only parts up to this size share one message. Larger ones are not worth a core's copy.
constexpr int64_t kMaxPackedBytes = 16384;

/// The standard promises only 32,767, and transports differ.
int findLargestTag() {
  int *largest = nullptr;
  int isSet = 0;
  check(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void *>(&largest), &isSet));
  return isSet != 0 ? *largest : INT16_MAX;
}

class DirectCollective final : public Collective, private Operation {
public:
  DirectCollective(const CollectiveRequest &request, int64_t ownRank, Engine &engine,
                   CollectiveTags &tagSource)
      : request(request), size(std::ssize(request.ranks)),
        own(std::ranges::find(request.ranks, ownRank) - request.ranks.begin()), engine(engine),
        tagSource(tagSource), messages(createMessages()), tags(size), terms(size) {
    layOutStaging();
  }

  void start(int64_t tokenCount) override {
    tokens = tokenCount;
    forEachPeer([&](int64_t peer) { tags[peer] = tagSource.next(request.axis, rankOf(peer)); });
    if (request.kind == CollectiveKind::AllGather)
      startGather();
    else
      startScatter();
    engine.add(*this);
  }

  void wait() override { engine.wait(*this); }

private:
  struct Slot {
    const CollectiveOperand *operand;
    bool isPacked;
    /// Within each rank's stretch of a staging area.
    int64_t offsetBytes;
  };

  /// The bytes of a part that lie inside the whole.
  struct Part {
    int64_t offsetBytes;
    int64_t bytes;
  };

  Messages createMessages() {
    int64_t bytes = 0;
    for (const CollectiveOperand &operand : request.operands)
      bytes += request.partBytes(operand, request.tokenCapacity);
    return {engine, 2 * size * (std::ssize(request.operands) + 1), 2 * size * bytes};
  }

  /// The packed parts come first, so that they are one message.
  void layOutStaging() {
    for (const bool packing : {true, false}) {
      for (const CollectiveOperand &operand : request.operands) {
        const int64_t bytes = request.partBytes(operand, request.tokenCapacity);
        if (packing != (request.isPacked(operand) && bytes <= kMaxPackedBytes))
          continue;
        slots.push_back({&operand, packing, stretchBytes});
        stretchBytes += roundUp(bytes, kBufferAlignment);
      }
      if (packing)
        packedBytes = stretchBytes;
    }
    // A gather receives the other parts in their places.
    if (request.kind == CollectiveKind::AllGather)
      stretchBytes = packedBytes;
  }

  int64_t rankOf(int64_t member) const { return request.ranks[member]; }
  std::byte *inbox(int64_t member) const { return request.staging + member * stretchBytes; }
  std::byte *outbox(int64_t member) const { return inbox(size) + member * packedBytes; }

  /// Each starts with its neighbour, so that all do not write to the first at once.
  template <typename Visitor> void forEachPeer(Visitor visit) const {
    for (int64_t distance = 1; distance < size; ++distance)
      visit((own + distance) % size);
  }

  Part partOf(const Slot &slot, int64_t member) const {
    const int64_t whole = slot.operand->wholeBytes(tokens);
    const int64_t part = request.partBytes(*slot.operand, tokens);
    const int64_t offset = std::min(member * part, whole);
    return {offset, std::min(part, whole - offset)};
  }

  void startScatter() {
    isGathering = false;
    forEachPeer([&](int64_t peer) {
      for (const Slot &slot : slots) {
        const Part part = partOf(slot, peer);
        const std::byte *source = slot.operand->input + part.offsetBytes;
        if (slot.isPacked)
          std::copy_n(source, part.bytes, outbox(peer) + slot.offsetBytes);
        else
          messages.send(rankOf(peer), tags[peer], source, part.bytes);
      }
      if (packedBytes != 0)
        messages.send(rankOf(peer), tags[peer], outbox(peer), packedBytes);
    });
    // Only now, since a receive may copy at once, while the peers wait for the sends.
    forEachPeer([&](int64_t peer) {
      for (const Slot &slot : slots)
        if (!slot.isPacked)
          messages.receive(rankOf(peer), tags[peer], inbox(peer) + slot.offsetBytes,
                           partOf(slot, own).bytes);
      messages.receive(rankOf(peer), tags[peer], inbox(peer), packedBytes);
    });
  }

  void finishScatter() {
    for (const Slot &slot : slots) {
      const CollectiveOperand &operand = *slot.operand;
      const Part part = partOf(slot, own);
      forEachPeer([&](int64_t peer) { terms[peer] = inbox(peer) + slot.offsetBytes; });
      terms[own] = operand.input + part.offsetBytes;
      const bool keepsPart = request.kind == CollectiveKind::ReduceScatter;
      std::byte *sum = operand.output + (keepsPart ? 0 : part.offsetBytes);
      sumInOrder(operand.element, terms, sum, part.bytes / elementBytes(operand.element));
      if (keepsPart)
        std::fill(sum + part.bytes, sum + request.partBytes(operand, tokens), std::byte{0});
    }
  }

  const std::byte *ownPart(const Slot &slot) const {
    return request.kind == CollectiveKind::AllGather
               ? slot.operand->input
               : slot.operand->output + partOf(slot, own).offsetBytes;
  }

  void startGather() {
    isGathering = true;
    for (const Slot &slot : slots)
      if (slot.isPacked)
        std::copy_n(ownPart(slot), partOf(slot, own).bytes, inbox(own) + slot.offsetBytes);
    forEachPeer([&](int64_t peer) {
      for (const Slot &slot : slots)
        if (!slot.isPacked)
          messages.send(rankOf(peer), tags[peer] + 1, ownPart(slot), partOf(slot, own).bytes);
      if (packedBytes != 0)
        messages.send(rankOf(peer), tags[peer] + 1, inbox(own), packedBytes);
    });
    if (request.kind == CollectiveKind::AllGather)
      for (const Slot &slot : slots)
        store(slot, own, slot.operand->input);
    forEachPeer([&](int64_t peer) {
      for (const Slot &slot : slots)
        if (const Part part = partOf(slot, peer); !slot.isPacked)
          messages.receive(rankOf(peer), tags[peer] + 1, slot.operand->output + part.offsetBytes,
                           part.bytes);
      if (packedBytes != 0)
        messages.receive(rankOf(peer), tags[peer] + 1, inbox(peer), packedBytes);
    });
  }

  void finishGather() {
    for (const Slot &slot : slots)
      if (slot.isPacked)
        forEachPeer([&](int64_t peer) { store(slot, peer, inbox(peer) + slot.offsetBytes); });
  }

  void store(const Slot &slot, int64_t member, const std::byte *source) const {
    const Part part = partOf(slot, member);
    std::copy_n(source, part.bytes, slot.operand->output + part.offsetBytes);
  }

  bool advance() override {
    if (!messages.advance())
      return false;
    if (isGathering) {
      finishGather();
      return true;
    }
    finishScatter();
    if (request.kind == CollectiveKind::ReduceScatter)
      return true;
    startGather();
    return false;
  }

  const CollectiveRequest request;
  /// Members are indices into `request.ranks`.
  int64_t size;
  int64_t own;
  Engine &engine;
  CollectiveTags &tagSource;
  Messages messages;

  std::vector<Slot> slots;
  int64_t stretchBytes = 0;
  int64_t packedBytes = 0;

  int64_t tokens = 0;
  bool isGathering = false;
  /// By member.
  std::vector<int> tags;
  std::vector<const std::byte *> terms;
};

} // namespace

CollectiveTags::CollectiveTags(int64_t ranks)
    : period((findLargestTag() - kFirstTag) / (kAxes * kPhases)), counts(ranks * kAxes) {}

int CollectiveTags::next(Axis axis, int64_t peer) {
  const int index = static_cast<int>(axis);
  int &count = counts[peer * kAxes + index];
  count = (count + 1) % period;
  return kFirstTag + (count * kAxes + index) * kPhases;
}

std::unique_ptr<Collective> createCollective(const CollectiveRequest &request, int64_t ownRank,
                                             Engine &engine, CollectiveTags &tags) {
  return std::make_unique<DirectCollective>(request, ownRank, engine, tags);
}

} // namespace graft::runtime::mpi
