// What a program declares, so that the runtime need not know its ops. Each throws `InputError`.

#ifndef GRAFT_LIB_RUNTIME_PROGRAM_DECLARATIONS_H
#define GRAFT_LIB_RUNTIME_PROGRAM_DECLARATIONS_H

#include "IO/Json.h"

#include "graft/Runtime/Program.h"

namespace graft::runtime {

Mesh parseMesh(const JsonValue &json);
Objective parseObjective(const JsonValue &json);
Extent parseExtent(const JsonValue &json, const Mesh &mesh);

/// Reads the cost of the instruction `json` and its role for the executor, and finds its extent.
void parseDeclarations(const JsonValue &json, const Program &program, Instruction &instruction);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_PROGRAM_DECLARATIONS_H
