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

# Debian's LLVM folder has another OpenMP under the name of GCC's, and MLIR puts that folder on the
# loader's path. That one can exhaust the memory on a malformed OMP_NUM_THREADS. Its package may be
# installed after the build, so Debian's folder is told by its name, not by what it holds now.
if(OpenMP_gomp_LIBRARY AND NOT GRAFT_WHEEL AND
    (LLVM_LIBRARY_DIR MATCHES "/llvm-[0-9]+/lib$" OR EXISTS ${LLVM_LIBRARY_DIR}/libgomp.so.1))
  file(REAL_PATH ${OpenMP_gomp_LIBRARY} gomp)
  cmake_path(GET gomp PARENT_PATH gomp_folder)
  target_link_options(GraftPlanner INTERFACE LINKER:-rpath,${gomp_folder})
  # Given the file, CMake would warn of the clash that this has settled.
  set_property(TARGET OpenMP::OpenMP_CXX PROPERTY INTERFACE_LINK_LIBRARIES gomp)
endif()
