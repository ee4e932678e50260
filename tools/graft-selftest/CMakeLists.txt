add_executable(graft-selftest
  AttentionTest.cpp
  BackendTest.cpp
  CommunicatorTest.cpp
  ElementwiseTest.cpp
  ExpertTest.cpp
  FormatTest.cpp
  FusionTest.cpp
  Harness.cpp
  HeadTest.cpp
  LossTest.cpp
  Matrix.cpp
  NormTest.cpp
  OptimizerTest.cpp
  PartTest.cpp
  MatmulTest.cpp
  QuantizationTest.cpp
  RecurrentTest.cpp
  ShapeTest.cpp
  Tally.cpp
  graft-selftest.cpp)
graft_configure_target(graft-selftest)
graft_compile_together(graft-selftest)
# Optimizing the cases would cost more time than it saves in running them. Their loops over
# elements are in these two files. Under sanitizers, the small calls that remain are costly too.
if(GRAFT_SANITIZERS)
  target_compile_options(graft-selftest PRIVATE -O1)
else()
  target_compile_options(graft-selftest PRIVATE -O0)
endif()
set_source_files_properties(Harness.cpp Matrix.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_link_libraries(graft-selftest PRIVATE GraftRuntimePlatforms GTest::gtest)
if(GRAFT_WITH_MPI)
  target_link_libraries(graft-selftest PRIVATE GraftRuntimeMPI)
  set_source_files_properties(graft-selftest.cpp PROPERTIES COMPILE_DEFINITIONS GRAFT_WITH_MPI)
endif()
