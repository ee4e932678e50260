add_library(GraftPlugin MODULE Plugin.cpp)
graft_configure_compiler_target(GraftPlugin)
graft_link_for_plugins(GraftPlugin)
# CMake would define a macro for a module, which the precompiled header was made without.
set_target_properties(GraftPlugin PROPERTIES
  DEFINE_SYMBOL ""
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_options(GraftPlugin PRIVATE LINKER:--no-undefined)
