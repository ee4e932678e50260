# A project outside Graft, with an op of its own: a plugin for the compiler, and kernels for the
# runtime.

cmake_minimum_required(VERSION 3.25)
project(own-op LANGUAGES CXX)

find_package(graft REQUIRED COMPONENTS compiler runtime)

graft_tablegen(OwnDialect.h.inc OwnOps.td -gen-dialect-decls -dialect=own)
graft_tablegen(OwnDialect.cpp.inc OwnOps.td -gen-dialect-defs -dialect=own)
graft_tablegen(OwnOps.h.inc OwnOps.td -gen-op-decls)
graft_tablegen(OwnOps.cpp.inc OwnOps.td -gen-op-defs)

add_library(OwnPlugin MODULE OwnOps.cpp Plugin.cpp ${GRAFT_GENERATED})
target_include_directories(OwnPlugin PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(OwnPlugin PRIVATE graft::PluginHeaders)

# Apart from the plugin, because the runtime must not need MLIR.
add_library(OwnKernels MODULE Kernels.cpp)
target_link_libraries(OwnKernels PRIVATE graft::Runtime)

find_program(LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(test/lit.site.cfg.py.in test/lit.site.cfg.py @ONLY)
add_custom_target(check COMMAND ${LIT} -v test DEPENDS OwnPlugin OwnKernels)
