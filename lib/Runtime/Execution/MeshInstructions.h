// The instructions that are the same on every back end: `start`, `wait`, `shard_tokens` and
// `count_received`.

#ifndef GRAFT_LIB_RUNTIME_EXECUTION_MESHINSTRUCTIONS_H
#define GRAFT_LIB_RUNTIME_EXECUTION_MESHINSTRUCTIONS_H

#include "ExpertExchange.h"

#include "graft/Runtime/Communicator.h"
#include "graft/Runtime/Extents.h"

namespace graft::runtime {

/// Makes the kernels of one function, in its order, since a `wait` needs its `start`.
class MeshInstructions {
public:
  /// All must outlive the kernels. `communicator` is null on a single device.
  MeshInstructions(const Program &program, const Function &function, Backend &backend,
                   Communicator *communicator, ExpertExchange &experts)
      : program(program), function(function), backend(backend), communicator(communicator),
        experts(experts) {}

  /// Null for another op. Unlike a back end's, the request keeps its extents. Throws `InputError`.
  std::unique_ptr<Kernel> createKernel(const Instruction &instruction,
                                       const KernelRequest &request);
  /// Throws `InputError` if a collective is still in flight.
  void finish() const;

private:
  std::unique_ptr<Collective> createCollective(const Instruction &instruction,
                                               const KernelRequest &request) const;
  std::unique_ptr<Kernel> createStart(const Instruction &instruction, const KernelRequest &request);
  std::unique_ptr<Kernel> createWait(int64_t id);
  std::unique_ptr<Kernel> createShardTokens(const KernelRequest &request) const;

  const Program &program;
  const Function &function;
  Backend &backend;
  Communicator *communicator;
  ExpertExchange &experts;
  /// By id.
  std::map<int64_t, Collective *> inFlight;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_EXECUTION_MESHINSTRUCTIONS_H
