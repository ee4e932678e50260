add_library(GraftPlanner
  Ladders.cpp
  MeshEstimates.cpp
  Meshes.cpp
  MeshSearch.cpp
  Options.cpp
  PlanPipeline.cpp
  Planner.cpp
  Prober.cpp
  Report.cpp
  SettingsSearch.cpp
  Shortfall.cpp
  StepTime.cpp
  Task.cpp)
graft_configure_compiler_target(GraftPlanner)
# The one library that has both the compiler and the runtime.
target_link_libraries(GraftPlanner PUBLIC GraftTransforms GraftRuntime
  PRIVATE GraftTarget GraftRuntimePlatforms)
