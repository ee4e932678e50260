#include "LoneKernel.h"

#include <array>

namespace graft::runtime {

void runAlone(Backend &backend, KernelRequest request, int64_t tokens) {
  request.tokenCapacity = std::max<int64_t>(tokens, 1);
  const std::unique_ptr<Kernel> kernel = backend.createKernel(request);
  Backend::Memory workspace;
  if (kernel->workspaceBytes() != 0)
    workspace = backend.allocate(kernel->workspaceBytes());
  const std::array<int64_t, 2> offsets = {0, tokens};
  const std::array<uint64_t, 1> randomKeys = {0};
  kernel->run(tokens == 0 ? Rows{} : Rows{offsets, randomKeys}, workspace.get());
  backend.synchronize();
}

} // namespace graft::runtime
