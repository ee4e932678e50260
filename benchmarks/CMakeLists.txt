add_subdirectory(timeline-model)

add_executable(graft-dequantize-speed EXCLUDE_FROM_ALL dequantize-speed.cpp)
graft_configure_target(graft-dequantize-speed)
target_link_libraries(graft-dequantize-speed PRIVATE GraftRuntimeCPU)

add_library(graft-task-timer MODULE EXCLUDE_FROM_ALL task-timer.cpp)
graft_configure_target(graft-task-timer)
target_link_libraries(graft-task-timer PRIVATE OpenMP::OpenMP_CXX)
set_target_properties(graft-task-timer PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
