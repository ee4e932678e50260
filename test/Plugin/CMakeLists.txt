# Plugins for the lit tests in this folder.

graft_tablegen(TestDialect.h.inc Inputs/TestOps.td -gen-dialect-decls -dialect=test)
graft_tablegen(TestDialect.cpp.inc Inputs/TestOps.td -gen-dialect-defs -dialect=test)
graft_tablegen(TestOps.h.inc Inputs/TestOps.td -gen-op-decls)
graft_tablegen(TestOps.cpp.inc Inputs/TestOps.td -gen-op-defs)
add_library(GraftTestDialect OBJECT Inputs/TestPlugin.cpp)
graft_configure_compiler_target(GraftTestDialect)
graft_use_generated(GraftTestDialect ${CMAKE_CURRENT_BINARY_DIR})

add_library(GraftTestPlugin MODULE)
target_link_libraries(GraftTestPlugin PRIVATE GraftTestDialect GraftPluginHeaders)

# The mistake of linking Graft itself, in the form that the loader cannot make good.
add_library(GraftTestPluginWithCopy MODULE)
target_link_libraries(GraftTestPluginWithCopy PRIVATE GraftTestDialect GraftDialect)
target_link_options(GraftTestPluginWithCopy PRIVATE LINKER:--exclude-libs,ALL)
