# The compiler's lit tests. The runtime's tests are added apart, since they need no MLIR.

find_program(GRAFT_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
if(GRAFT_BUILD_RUNTIME AND GRAFT_WITH_CPU)
  set(GRAFT_HAS_PLANNER True)
else()
  set(GRAFT_HAS_PLANNER False)
endif()
add_subdirectory(Plugin)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${GRAFT_LIT} -v ${CMAKE_CURRENT_BINARY_DIR})
