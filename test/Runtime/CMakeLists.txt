add_executable(graft-runtime-tests
  Fixtures.cpp
  JobFixture.cpp
  MeshFixtures.cpp
  Checkpoint/CheckpointTest.cpp
  Data/BatchingTest.cpp
  Data/DatasetTest.cpp
  Execution/AllocationTest.cpp
  Execution/CoresTest.cpp
  Execution/DistantMemoryTest.cpp
  Execution/ExecutorTest.cpp
  IO/SafetensorsTest.cpp
  Planning/NcclBuffersTest.cpp
  Profiling/ProfileTest.cpp
  Program/MeshProgramTest.cpp
  Program/PipelineScheduleTest.cpp
  Program/ProgramTest.cpp
  Training/JobTest.cpp
  Training/ScheduleTest.cpp
  Training/TrainerTest.cpp
  Weights/AssemblyTest.cpp
  Weights/PartLoadingTest.cpp
  Weights/WeightsTest.cpp)
graft_configure_target(graft-runtime-tests)
target_include_directories(graft-runtime-tests PRIVATE . ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(graft-runtime-tests PRIVATE
  GraftRuntime GraftRuntimeCPU GTest::gmock GTest::gtest_main)
add_dependencies(graft-runtime-tests graft-run)
# These tests take far longer to optimize than to run.
target_compile_options(graft-runtime-tests PRIVATE -O0)

# Each on one file, so that the others compile the same in every checkout and ccache finds them.
set_source_files_properties(Fixtures.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAFT_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
set_source_files_properties(Training/JobTest.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAFT_RUN_PATH="$<TARGET_FILE:graft-run>")

include(GoogleTest)
gtest_discover_tests(graft-runtime-tests DISCOVERY_MODE PRE_TEST)
