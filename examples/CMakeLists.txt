# The examples are projects of their own. These targets are never built: they put the sources in
# compile_commands.json, for clang-tidy and editors.

if(GRAFT_BUILD_COMPILER)
  add_library(GraftExampleOwnPass OBJECT EXCLUDE_FROM_ALL own-pass/compile-llama.cpp)
  graft_configure_compiler_target(GraftExampleOwnPass)
endif()
if(GRAFT_BUILD_RUNTIME)
  add_library(GraftExampleDriveRuntime OBJECT EXCLUDE_FROM_ALL drive-runtime/train.cpp)
  target_link_libraries(GraftExampleDriveRuntime PRIVATE GraftRuntime)
endif()
if(GRAFT_BUILD_COMPILER AND GRAFT_BUILD_RUNTIME)
  add_library(GraftExamplePlanRun OBJECT EXCLUDE_FROM_ALL plan-run/plan.cpp)
  graft_configure_compiler_target(GraftExamplePlanRun)
endif()
