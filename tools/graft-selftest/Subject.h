#ifndef GRAFT_TOOLS_SELFTEST_SUBJECT_H
#define GRAFT_TOOLS_SELFTEST_SUBJECT_H

#include "graft/Runtime/Communicator.h"

namespace graft::runtime::selftest {

/// The device that all cases run on. `main` fills it in.
struct Subject {
  Backend *backend = nullptr;
  /// Null unless this process is one of several ranks.
  Communicator *communicator = nullptr;
  std::vector<std::string_view> kernels;
  bool isCpu = true;
  /// Whether matmuls of bf16 operands run in bf16.
  bool hasBFloat16 = false;
  /// Whether it is a GPU of compute capability 9.0, which alone can run persistent kernels.
  bool isHopper = false;
};

inline Subject &subject() {
  static Subject instance;
  return instance;
}

} // namespace graft::runtime::selftest

#endif // GRAFT_TOOLS_SELFTEST_SUBJECT_H
