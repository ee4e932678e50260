// Experts that a model's files hold apart, as one or more tensors each.

#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_EXPERTPIECES_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_EXPERTPIECES_H

#include "graft/Runtime/Program.h"
#include "graft/Runtime/Safetensors.h"

namespace graft::runtime {

/// The pieces of `whole` among `tensors`, as the one tensor that other files would hold. None if
/// there is no piece. Throws `InputError` if one is missing, misshapen or unlike the others, if
/// there are more experts, or if the files also hold them in another way.
std::optional<StoredTensor> joinExperts(const WholeParameter &whole, const StoredTensors &tensors,
                                        const std::string &folder);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_EXPERTPIECES_H
