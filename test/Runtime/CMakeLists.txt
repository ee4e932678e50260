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
  Training/LearningRateTest.cpp
  Training/TrainerTest.cpp
  Weights/AssemblyTest.cpp
  Weights/ExpertFilesTest.cpp
  Weights/PartLoadingTest.cpp
  Weights/ScaledFilesTest.cpp
  Weights/WeightsTest.cpp)
graft_configure_target(graft-runtime-tests)
graft_compile_together(graft-runtime-tests)
target_include_directories(graft-runtime-tests PRIVATE . ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(graft-runtime-tests PRIVATE
  GraftRuntime GraftRuntimeCPU GTest::gmock GTest::gtest_main)
add_dependencies(graft-runtime-tests graft-run)
# These tests take far longer to optimize than to run.
target_compile_options(graft-runtime-tests PRIVATE -O0)

# Only on the files that need them, so that the others compile the same in every checkout and ccache
# finds them. All get all of them, so that they make one unit.
function(graft_define_test_paths)
  set(folder ${PROJECT_SOURCE_DIR}/test/Runtime)
  set_property(SOURCE ${folder}/Fixtures.cpp ${folder}/MPI/MeshJobTest.cpp
    ${folder}/Training/JobTest.cpp TARGET_DIRECTORY graft-runtime-tests
    APPEND PROPERTY COMPILE_DEFINITIONS ${ARGN})
endfunction()
graft_define_test_paths(
  GRAFT_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs"
  GRAFT_RUN_PATH="$<TARGET_FILE:graft-run>")

include(GoogleTest)
gtest_discover_tests(graft-runtime-tests DISCOVERY_MODE PRE_TEST)
