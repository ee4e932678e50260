#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_SAVEDTENSORS_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_SAVEDTENSORS_H

#include "Program/FileLayout.h"

#include "graft/Runtime/Safetensors.h"

namespace graft::runtime {

/// Gives the bytes of a parameter, or of one `expert`, in the order that they have in memory.
using ParameterFetcher = std::function<std::vector<std::byte>(std::optional<int64_t> expert)>;

/// A trained parameter as Transformers and PEFT store it: one tensor under `key`, or its pieces.
/// Their contents throw `Error` for a value that is not finite.
std::vector<TensorToWrite> describeSaved(const std::string &name, const std::string &key,
                                         const TensorType &type, const FileLayout &layout,
                                         const ParameterFetcher &fetch);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_SAVEDTENSORS_H
