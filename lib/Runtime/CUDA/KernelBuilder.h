#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELBUILDER_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELBUILDER_H

#include "Context.h"
#include "Operands/Ops.h"

namespace graft::runtime::cuda {

class AdamWBatch;
class MatmulPlans;
class SkinnyBatch;

/// What a kernel does when it runs: it puts work on the context's stream.
using Launch = std::function<void(const Rows &rows, std::byte *workspace)>;

/// A part of the workspace.
template <typename T> struct Scratch {
  int64_t offset = 0;

  T *in(std::byte *workspace) const { return reinterpret_cast<T *>(workspace + offset); }
};

/// What all kernels of a back end share. It outlives them.
struct Resources {
  Context &context;
  MatmulPlans &products;
  AdamWBatch &adamW;
  SkinnyBatch &skinnyGemms;
};

class KernelBuilder : public OperandReader {
public:
  KernelBuilder(const KernelRequest &request, const Resources &resources)
      : OperandReader(request), resources(resources) {}

  template <typename T> Scratch<T> scratch(int64_t count) {
    return {reserve(count * static_cast<int64_t>(sizeof(T)))};
  }

  Context &context() const { return resources.context; }
  MatmulPlans &products() const { return resources.products; }
  AdamWBatch &adamW() const { return resources.adamW; }
  SkinnyBatch &skinnyGemms() const { return resources.skinnyGemms; }

private:
  Resources resources;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELBUILDER_H
