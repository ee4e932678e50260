# Sets GRAFT_HAS_CUDA, and enables the language, if nvcc, cuBLASLt, NCCL and NVTX are there.
# GRAFT_CUDA_INCLUDE_DIRS then has the headers of those libraries.

set(GRAFT_WITH_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(GRAFT_CUDA_WHEELS "" CACHE STRING
  "Folders like site-packages/nvidia, for the libraries that the CUDA toolkit lacks")
set(GRAFT_HAS_CUDA OFF)
if(NOT GRAFT_WITH_CUDA)
  return()
endif()

# For a project that requires 3.25, Debian 12's CMake marks nvToolsExt as deprecated, and fails
# where the toolkit no longer has that library.
set(_graft_required_cmake ${CMAKE_MINIMUM_REQUIRED_VERSION})
set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
find_package(CUDAToolkit 12.0 QUIET)
find_program(_graft_nvcc nvcc NO_CACHE)
if(NOT CUDAToolkit_FOUND AND _graft_nvcc)
  # CMake looks for the link libcudart.so, which an nvcc that pip has installed lacks.
  file(REAL_PATH ${_graft_nvcc} _graft_nvcc)
  get_filename_component(_graft_nvcc_libraries ${_graft_nvcc}/../../lib ABSOLUTE)
  find_library(CUDA_CUDART NAMES libcudart.so.13 libcudart.so.12
    HINTS ${_graft_nvcc_libraries} NO_DEFAULT_PATH)
  find_package(CUDAToolkit 12.0 QUIET)
endif()
set(CMAKE_MINIMUM_REQUIRED_VERSION ${_graft_required_cmake})

# Finds GRAFT_<name>_INCLUDE_DIR, and GRAFT_<name>_LIBRARY if there are LIBRARIES: in the toolkit,
# then on the system, then in the wheels. HEADERS are the files and folders that it consists of.
function(_graft_find_cuda_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "WHEEL" "HEADERS;LIBRARIES")
  # Since CUDA 13, most wheels share one folder.
  set(wheel_roots "")
  foreach(folder IN LISTS GRAFT_CUDA_WHEELS)
    list(APPEND wheel_roots ${folder}/cu${CUDAToolkit_VERSION_MAJOR} ${folder}/${arg_WHEEL})
  endforeach()

  set(header_hints ${CUDAToolkit_INCLUDE_DIRS})
  if(arg_LIBRARIES)
    find_library(GRAFT_${name}_LIBRARY NAMES ${arg_LIBRARIES}
      HINTS ${CUDAToolkit_LIBRARY_DIR} PATHS ${wheel_roots} PATH_SUFFIXES lib)
    if(NOT GRAFT_${name}_LIBRARY)
      set(_graft_cuda_missing ${_graft_cuda_missing} ${name} PARENT_SCOPE)
      return()
    endif()
    # A wheel's library must not be paired with the headers of another copy.
    get_filename_component(root ${GRAFT_${name}_LIBRARY}/../.. ABSOLUTE)
    if(root IN_LIST wheel_roots)
      set(header_hints ${root})
    endif()
  endif()
  list(GET arg_HEADERS 0 header)
  find_path(GRAFT_${name}_INCLUDE_DIR ${header}
    HINTS ${header_hints} PATHS ${wheel_roots} PATH_SUFFIXES include)
  set(include_dir ${GRAFT_${name}_INCLUDE_DIR})
  if(NOT include_dir)
    set(_graft_cuda_missing ${_graft_cuda_missing} ${name} PARENT_SCOPE)
    return()
  endif()

  cmake_path(GET include_dir PARENT_PATH root)
  if(root IN_LIST wheel_roots)
    # That folder also has the CUDA runtime's headers, perhaps of another version than nvcc's.
    list(TRANSFORM arg_HEADERS PREPEND ${include_dir}/)
    set(include_dir ${PROJECT_BINARY_DIR}/cuda-wheel-headers)
    file(COPY ${arg_HEADERS} DESTINATION ${include_dir})
  endif()
  set(GRAFT_CUDA_INCLUDE_DIRS ${GRAFT_CUDA_INCLUDE_DIRS} ${include_dir} PARENT_SCOPE)
endfunction()

set(GRAFT_CUDA_INCLUDE_DIRS "")
set(_graft_cuda_missing "")
if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  # Wheels have no links, so their libraries go by their versioned names.
  _graft_find_cuda_library(CUBLASLT WHEEL cublas HEADERS cublasLt.h cublas_api.h
    LIBRARIES cublasLt libcublasLt.so.${CUDAToolkit_VERSION_MAJOR})
  _graft_find_cuda_library(NCCL WHEEL nccl HEADERS nccl.h LIBRARIES nccl libnccl.so.2)
  _graft_find_cuda_library(NVTX WHEEL nvtx HEADERS nvtx3)
else()
  set(_graft_cuda_missing "the CUDA toolkit, 12 or newer")
endif()
if(_graft_cuda_missing)
  list(JOIN _graft_cuda_missing " and " _graft_cuda_missing)
  if(NOT GRAFT_WITH_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "The CUDA back end needs ${_graft_cuda_missing}")
  endif()
  message(STATUS "There will be no CUDA back end, which needs ${_graft_cuda_missing}")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # The last comes with its PTX, for newer GPUs.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 89-real 90)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(CUDA_CUDART MATCHES "\\.so\\.[0-9]+$")
  # nvcc looks for its runtime in lib64, but pip has put it in lib.
  string(APPEND CMAKE_CUDA_FLAGS_INIT " -L${CUDAToolkit_LIBRARY_DIR}")
endif()
enable_language(CUDA)
# CMake learned that nvcc has C++20 only in 3.25.2.
if(NOT DEFINED CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
endif()
set(GRAFT_HAS_CUDA ON)
