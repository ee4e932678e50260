// Expert parallelism: how many rows each rank has for each expert, and the all-to-alls that take
// those rows to their experts' ranks and back.

#ifndef GRAFT_LIB_RUNTIME_EXECUTION_EXPERTEXCHANGE_H
#define GRAFT_LIB_RUNTIME_EXECUTION_EXPERTEXCHANGE_H

#include "graft/Runtime/Communicator.h"
#include "graft/Runtime/Program.h"

namespace graft::runtime {

class RoutingCounts;

/// The routings of the micro-batch in one area of the activations. A backward pass finds here what
/// its forward pass has counted. It must outlive what it creates, and all throw `InputError`.
class ExpertExchange {
public:
  ExpertExchange(const Program &program, Backend &backend, Communicator *communicator);
  ~ExpertExchange();

  /// For `count_received`, which must come before all else of its site.
  std::unique_ptr<Kernel> createCount(const KernelRequest &request);
  std::unique_ptr<Collective> createAllToAll(const CollectiveStart &start,
                                             const KernelRequest &request) const;
  /// Runs `kernel` on as many rows as have been received, which no micro-batch tells.
  std::unique_ptr<Kernel> onReceivedRows(const Extent &extent,
                                         std::unique_ptr<Kernel> kernel) const;

private:
  const RoutingCounts &countsOf(const Extent &received) const;

  const Program &program;
  Backend &backend;
  Communicator *communicator;
  /// By site.
  std::map<int64_t, std::unique_ptr<RoutingCounts>> counts;
};

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_EXECUTION_EXPERTEXCHANGE_H
