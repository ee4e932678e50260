add_executable(graft-runtime-tests
  AllocationTest.cpp
  AssemblyTest.cpp
  BatchingTest.cpp
  CheckpointTest.cpp
  CoresTest.cpp
  DatasetTest.cpp
  DistantMemoryTest.cpp
  ExecutorTest.cpp
  Fixtures.cpp
  JobFixture.cpp
  JobTest.cpp
  MeshFixtures.cpp
  MeshProgramTest.cpp
  NcclBuffersTest.cpp
  PartLoadingTest.cpp
  PipelineScheduleTest.cpp
  ProfileTest.cpp
  ProgramTest.cpp
  SafetensorsTest.cpp
  ScheduleTest.cpp
  TrainerTest.cpp
  WeightsTest.cpp)
graft_configure_target(graft-runtime-tests)
target_link_libraries(graft-runtime-tests PRIVATE
  GraftRuntime GraftRuntimeCPU GTest::gmock GTest::gtest_main)
add_dependencies(graft-runtime-tests graft-run)
# These tests take far longer to optimize than to run.
target_compile_options(graft-runtime-tests PRIVATE -O0)

# Each on one file, so that the others compile the same in every checkout and ccache finds them.
set_source_files_properties(Fixtures.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAFT_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
set_source_files_properties(JobTest.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAFT_RUN_PATH="$<TARGET_FILE:graft-run>")

include(GoogleTest)
gtest_discover_tests(graft-runtime-tests DISCOVERY_MODE PRE_TEST)
