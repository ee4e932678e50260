graft_tablegen(Dialect/Dialect.h.inc Dialect/Base.td -gen-dialect-decls)
graft_tablegen(Dialect/Dialect.cpp.inc Dialect/Base.td -gen-dialect-defs)
graft_tablegen(Dialect/Enums.h.inc Dialect/Base.td -gen-enum-decls)
graft_tablegen(Dialect/Enums.cpp.inc Dialect/Base.td -gen-enum-defs)
graft_tablegen(Dialect/Attributes.h.inc Dialect/Base.td -gen-attrdef-decls)
graft_tablegen(Dialect/Attributes.cpp.inc Dialect/Base.td -gen-attrdef-defs)
graft_tablegen(Dialect/Types.h.inc Dialect/Base.td -gen-typedef-decls)
graft_tablegen(Dialect/Types.cpp.inc Dialect/Base.td -gen-typedef-defs)
graft_tablegen(Dialect/Interfaces.h.inc Dialect/Interfaces.td -gen-op-interface-decls)
graft_tablegen(Dialect/Interfaces.cpp.inc Dialect/Interfaces.td -gen-op-interface-defs)
graft_tablegen(Dialect/Ops.h.inc Dialect/Ops.td -gen-op-decls)
graft_tablegen(Dialect/Ops.cpp.inc Dialect/Ops.td -gen-op-defs)
graft_tablegen(Transforms/Phases.h.inc Transforms/Phases.td -gen-enum-decls)
graft_tablegen(Transforms/Phases.cpp.inc Transforms/Phases.td -gen-enum-defs)
graft_tablegen(Transforms/Passes.h.inc Transforms/Passes.td -gen-pass-decls -name Graft)
graft_tablegen(Conversion/Passes.h.inc Conversion/Passes.td -gen-pass-decls -name GraftConversion)

# A test compares these with docs/reference, and `graft-reference` copies them there.
graft_tablegen(dialect.md Dialect/Ops.td -gen-dialect-doc)
graft_tablegen(passes.md Passes.td -gen-pass-doc)

# The passes' reference as a string literal, for `graft-opt --explain`.
set(quoted ${CMAKE_CURRENT_BINARY_DIR}/Transforms/Reference.inc)
add_custom_command(
  OUTPUT ${quoted}
  COMMAND ${CMAKE_COMMAND} -DINPUT=passes.md -DOUTPUT=${quoted}
          -P ${PROJECT_SOURCE_DIR}/cmake/QuoteFile.cmake
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/passes.md
  VERBATIM)

add_custom_target(graft-generated DEPENDS ${GRAFT_GENERATED} ${quoted})
add_custom_target(graft-reference
  COMMAND ${CMAKE_COMMAND} -E copy dialect.md passes.md ${PROJECT_SOURCE_DIR}/docs/reference)
add_dependencies(graft-reference graft-generated)
