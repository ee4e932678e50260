add_executable(graft-timeline
  Cluster.cpp
  KernelTimes.cpp
  Playback.cpp
  Recording.cpp
  graft-timeline.cpp)
graft_configure_target(graft-timeline)
graft_compile_together(graft-timeline)
target_include_directories(graft-timeline PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(graft-timeline PRIVATE GraftRuntime nlohmann_json::nlohmann_json)
