// A mistake that the harness makes on request, so that a test can show that a check finds it.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_PLANTEDFAULT_H
#define GRAFT_TEST_RUNTIME_EMULATION_PLANTEDFAULT_H

namespace graft::runtime::cuda::emulation {

/// With `GRAFT_EMULATED_FAULT=second-tile`, a thread's first bulk store of its second tile writes
/// zeros, as if it had overtaken the sums. That breaks no rule and gives no NaN, so only a
/// comparison finds it, and only where a persistent block goes round its loop.
///
/// A thread's second tile begins with its first `wgmma` after a bulk store.
class SecondTileFault {
public:
  /// Null unless the fault is planted. Otherwise that of the running thread.
  static SecondTileFault *ofThread();

  void noteThreadStart() { stage = Stage::FirstTile; }
  void noteMatmuls();
  /// Returns whether this store is the one that goes wrong.
  bool noteStore();

private:
  enum class Stage { FirstTile, StoringFirstTile, SecondTile, Past };

  Stage stage = Stage::FirstTile;
};

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_PLANTEDFAULT_H
