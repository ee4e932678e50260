# What the planner decides before it compiles anything. The lit tests beside these run all of it.

add_executable(graft-planner-tests PlannerTest.cpp)
graft_configure_target(graft-planner-tests)
target_include_directories(graft-planner-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Planner)
target_link_libraries(graft-planner-tests PRIVATE GraftPlanner GTest::gtest_main)
target_compile_options(graft-planner-tests PRIVATE -O0)
# One test for all, since loading MLIR takes longer than they do.
add_test(NAME planner COMMAND graft-planner-tests)
