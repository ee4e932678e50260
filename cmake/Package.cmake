# What other projects see of Graft: `graft::` targets, and with GRAFT_INSTALL a CMake package.

set(compiler_libraries Dialect Transforms Conversion Target Plugin PluginHeaders)
set(runtime_libraries Runtime RuntimeCPU RuntimePlatforms)
set(planner_libraries Planner)
set(mpi_libraries RuntimeMPI)

# Each folder tools/graft-NAME has a target of that name, unless its side is not being built.
file(GLOB tool_folders RELATIVE ${PROJECT_SOURCE_DIR}/tools ${PROJECT_SOURCE_DIR}/tools/graft-*)
set(GRAFT_TOOLS "")
foreach(tool IN LISTS tool_folders)
  if(TARGET ${tool})
    list(APPEND GRAFT_TOOLS ${tool})
  endif()
endforeach()

set(GRAFT_COMPONENTS "")
foreach(component compiler runtime planner mpi)
  foreach(name IN LISTS ${component}_libraries)
    if(TARGET Graft${name})
      add_library(graft::${name} ALIAS Graft${name})
      set_target_properties(Graft${name} PROPERTIES EXPORT_NAME ${name})
      list(APPEND ${component}_targets Graft${name})
    endif()
  endforeach()
  if(${component}_targets)
    list(APPEND GRAFT_COMPONENTS ${component})
  endif()
endforeach()

if(GRAFT_WHEEL)
  include(${CMAKE_CURRENT_LIST_DIR}/Wheel.cmake)
  return()
endif()

if(NOT GRAFT_INSTALL)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_folder lib/cmake/graft)

foreach(component IN LISTS GRAFT_COMPONENTS)
  # MLIR is seldom on the loader's path.
  set_target_properties(${${component}_targets} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${${component}_targets} EXPORT graft-${component}
    ARCHIVE DESTINATION lib LIBRARY DESTINATION lib INCLUDES DESTINATION include)
  install(EXPORT graft-${component} NAMESPACE graft:: DESTINATION ${package_folder})
endforeach()

set_target_properties(${GRAFT_TOOLS} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${GRAFT_TOOLS} DESTINATION bin)
if(TARGET graft-cuda)
  set_target_properties(graft-cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS graft-cuda DESTINATION lib/graft)
endif()

install(DIRECTORY include/graft DESTINATION include
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td)
if(GRAFT_BUILD_COMPILER)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/include/graft DESTINATION include
    FILES_MATCHING PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)
  install(FILES cmake/TableGen.cmake DESTINATION ${package_folder})
endif()

configure_file(cmake/graftConfig.cmake.in graftConfig.cmake @ONLY)
write_basic_package_version_file(graftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/graftConfig.cmake ${PROJECT_BINARY_DIR}/graftConfigVersion.cmake
  DESTINATION ${package_folder})
