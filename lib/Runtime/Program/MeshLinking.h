#ifndef GRAFT_LIB_RUNTIME_PROGRAM_MESHLINKING_H
#define GRAFT_LIB_RUNTIME_PROGRAM_MESHLINKING_H

#include "IO/Json.h"

#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// Checks that a mesh's rank programs fit together, and tells each what it must know of the others.
/// Only the one at `index` gets `wholeParameters`. Errors are placed at `document`.
void linkRankPrograms(std::vector<Program> &programs, int64_t index, const JsonValue &document);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_PROGRAM_MESHLINKING_H
