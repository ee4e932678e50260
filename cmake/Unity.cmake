# Most of a file's time goes to its headers and their templates, so with GRAFT_UNITY several files
# become one unit. Their private names must then differ. A file stays alone if it has the property
# SKIP_UNITY_BUILD_INCLUSION.
#
# CMake's own UNITY_BUILD leaves out CUDA and every file that has flags of its own, and its units
# name the checkout, so ccache could not share them. tools/devtool/tidy.py reads these units too.

# Makes a unit of each folder's files, so that an edit compiles little again.
function(graft_compile_by_folder target)
  if(GRAFT_UNITY_BY_LIBRARY)
    _graft_join_at_end(${target} OFF)
  else()
    _graft_join_at_end(${target} ON)
  endif()
endfunction()

# Makes a unit of all the target's files.
function(graft_compile_together target)
  _graft_join_at_end(${target} OFF)
endfunction()

# Only at the end are all sources and their properties known.
function(_graft_join_at_end target by_folder)
  if(GRAFT_UNITY)
    cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${PROJECT_SOURCE_DIR}]]
      CALL _graft_join ${target} ${by_folder})")
  endif()
endfunction()

# The files of a unit agree in these, and in their extension.
set(_graft_unit_properties LANGUAGE COMPILE_OPTIONS COMPILE_DEFINITIONS)

function(_graft_join target by_folder)
  get_target_property(sources ${target} SOURCES)
  get_target_property(source_dir ${target} SOURCE_DIR)
  set(compiled "")
  set(groups "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${source_dir} NORMALIZE OUTPUT_VARIABLE path)
    _graft_unit_group(group ${target} ${path} ${by_folder})
    if(group)
      list(APPEND groups ${group})
      list(APPEND files_${group} ${path})
    else()
      list(APPEND compiled ${source})
    endif()
  endforeach()

  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    _graft_write_unit(unit ${target} ${files_${group}})
    list(APPEND compiled ${unit})
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${compiled})
endfunction()

# Sets `result` to a name that the files of one unit share, or to nothing.
function(_graft_unit_group result target path by_folder)
  set(${result} "" PARENT_SCOPE)
  cmake_path(GET path EXTENSION LAST_ONLY key)
  if(NOT key MATCHES "^\\.(cpp|cu)$")
    return()
  endif()
  get_source_file_property(stays_alone ${path} TARGET_DIRECTORY ${target} SKIP_UNITY_BUILD_INCLUSION)
  if(stays_alone)
    return()
  endif()
  if(by_folder)
    cmake_path(GET path PARENT_PATH folder)
    string(APPEND key " ${folder}")
  endif()
  foreach(property IN LISTS _graft_unit_properties)
    get_source_file_property(value ${path} TARGET_DIRECTORY ${target} ${property})
    string(APPEND key " ${value}")
  endforeach()
  string(MD5 group "${key}")
  set(${result} group_${group} PARENT_SCOPE)
endfunction()

# Sets `result` to a file that stands for `first` and the remaining arguments.
function(_graft_write_unit result target first)
  set(${result} ${first} PARENT_SCOPE)
  if(NOT ARGN)
    return()
  endif()

  set(text "")
  foreach(path ${first} ${ARGN})
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(APPEND text "#include \"${path}\"\n")
  endforeach()
  get_target_property(binary_dir ${target} BINARY_DIR)
  cmake_path(GET first FILENAME name)
  cmake_path(GET first PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set(unit ${binary_dir}/Unity/${target}/${folder}-${name})
  file(CONFIGURE OUTPUT ${unit} CONTENT "${text}" @ONLY)

  set(properties_of_unit SOURCE ${unit} TARGET_DIRECTORY ${target} PROPERTY)
  set_property(${properties_of_unit} INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR})
  foreach(property IN LISTS _graft_unit_properties)
    get_source_file_property(value ${first} TARGET_DIRECTORY ${target} ${property})
    if(value)
      set_property(${properties_of_unit} ${property} ${value})
    endif()
  endforeach()
  set(${result} ${unit} PARENT_SCOPE)
endfunction()
