#ifndef GRAFT_LIB_RUNTIME_EXECUTION_ACTIONKERNEL_H
#define GRAFT_LIB_RUNTIME_EXECUTION_ACTIONKERNEL_H

#include "graft/Runtime/Backend.h"

namespace graft::runtime {

template <typename Action> class ActionKernel final : public Kernel {
public:
  explicit ActionKernel(Action action) : action(std::move(action)) {}
  void run(const Rows &rows, std::byte *) override { action(rows.tokens()); }

private:
  Action action;
};

/// `action` takes the micro-batch's token count.
template <typename Action> std::unique_ptr<Kernel> kernelOf(Action action) {
  return std::make_unique<ActionKernel<Action>>(std::move(action));
}

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_EXECUTION_ACTIONKERNEL_H
