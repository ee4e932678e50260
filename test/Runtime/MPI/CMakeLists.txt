# Open MPI's, for any user and any number of cores.
set(mpirun_flags --allow-run-as-root --oversubscribe --bind-to none)
if(GRAFT_SANITIZERS)
  # It leaks, in libraries that it has unloaded before a suppression could name them.
  list(APPEND mpirun_flags -x LSAN_OPTIONS=detect_leaks=0)
endif()

add_executable(graft-collective-tests CollectiveTest.cpp)
graft_configure_target(graft-collective-tests)
target_link_libraries(graft-collective-tests PRIVATE GraftRuntimeMPI GTest::gtest)
target_compile_options(graft-collective-tests PRIVATE -O0)
add_test(NAME Collectives COMMAND
  ${MPIEXEC_EXECUTABLE} ${mpirun_flags} -n 3 $<TARGET_FILE:graft-collective-tests> --gtest_brief=1)

add_executable(graft-strict-library StrictLibrary.cpp)
graft_configure_target(graft-strict-library)
target_compile_definitions(graft-strict-library PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(graft-strict-library PRIVATE GraftRuntimeMPI MPI::MPI_C)
add_test(NAME StrictMpiLibrary COMMAND
  ${MPIEXEC_EXECUTABLE} ${mpirun_flags} -n 3 $<TARGET_FILE:graft-strict-library>)

add_executable(graft-slow-rank SlowRank.cpp)
graft_configure_target(graft-slow-rank)
target_link_libraries(graft-slow-rank PRIVATE GraftRuntimeMPI)

target_sources(graft-runtime-tests PRIVATE MeshJobTest.cpp)
add_dependencies(graft-runtime-tests graft-slow-rank)
list(JOIN mpirun_flags " " mpirun_flags)
graft_define_test_paths(
  GRAFT_MPIRUN_PATH="${MPIEXEC_EXECUTABLE}"
  GRAFT_MPIRUN_FLAGS="${mpirun_flags}"
  GRAFT_SLOW_RANK_PATH="$<TARGET_FILE:graft-slow-rank>")
