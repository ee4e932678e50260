#ifndef GRAFT_LIB_RUNTIME_PROGRAM_PROGRAMLOADER_H
#define GRAFT_LIB_RUNTIME_PROGRAM_PROGRAMLOADER_H

#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// As `loadRankPrograms`, from a program's text. Errors call it `name`.
std::vector<Program> readRankPrograms(std::string_view text, const std::string &name);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_PROGRAM_PROGRAMLOADER_H
