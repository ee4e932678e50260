add_executable(graft-translate graft-translate.cpp)
graft_configure_compiler_target(graft-translate)
graft_host_plugins(graft-translate)
target_link_libraries(graft-translate PRIVATE GraftTarget)
