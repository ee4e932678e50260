# Finds the compiler and the libraries, and names all that are missing in one message.

set(missing_things "")
set(missing_packages "")

# `found` is the name of a variable. Debian's packages follow the description.
macro(graft_require found description)
  if(NOT ${found})
    string(APPEND missing_things "  - ${description}\n")
    list(APPEND missing_packages ${ARGN})
  endif()
endmacro()

function(graft_stop_if_missing)
  if(missing_packages)
    list(JOIN missing_packages " " names)
    message(FATAL_ERROR "Graft cannot be built here without:\n${missing_things}"
      "On Debian or Ubuntu:\n  sudo apt-get install ${names}\n"
      "docs/guide/installing.md has the whole list, and how to leave parts out.")
  endif()
endfunction()

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(any_compiler NAMES c++ g++ clang++ NO_CACHE)
  graft_require(any_compiler "a C++20 compiler" g++)
  graft_stop_if_missing()
endif()
enable_language(C CXX)

if(GRAFT_BUILD_COMPILER)
  # MLIR's package fails on the first file that it lacks, without naming a package. So the parts
  # that Debian ships apart are looked for first.
  set(llvm_home /usr/lib/llvm-22)
  find_path(mlir_package MLIRConfig.cmake NO_CACHE
    HINTS ${MLIR_DIR} $ENV{MLIR_DIR} ${llvm_home} PATH_SUFFIXES lib/cmake/mlir lib64/cmake/mlir)
  if(mlir_package)
    find_program(mlir_tablegen mlir-tblgen HINTS ${mlir_package}/../../../bin NO_CACHE)
    find_path(llvm_package LLVMConfig.cmake HINTS ${LLVM_DIR} ${mlir_package}/../llvm NO_CACHE)
  endif()
  if(mlir_tablegen AND llvm_package)
    find_package(MLIR 22.1 QUIET CONFIG HINTS ${mlir_package} ${llvm_home})
  endif()
  graft_require(MLIR_FOUND "MLIR and LLVM 22, with their headers and tools"
    libmlir-22-dev llvm-22-dev mlir-22-tools)
  if(GRAFT_WHEEL)
    find_library(GRAFT_Z_LIBRARY z)
    graft_require(GRAFT_Z_LIBRARY "zlib" zlib1g-dev)
    find_library(GRAFT_ZSTD_LIBRARY zstd)
    graft_require(GRAFT_ZSTD_LIBRARY "Zstandard" libzstd-dev)
  endif()
endif()

if(GRAFT_BUILD_RUNTIME)
  find_package(nlohmann_json 3.10 QUIET)
  graft_require(nlohmann_json_FOUND "JSON for Modern C++, 3.10 or newer" nlohmann-json3-dev)
  find_path(GRAFT_XXHASH_INCLUDE_DIR xxhash.h)
  graft_require(GRAFT_XXHASH_INCLUDE_DIR "xxHash" libxxhash-dev)
  find_package(GTest CONFIG QUIET)
  graft_require(GTest_FOUND "GoogleTest, for graft-selftest" libgtest-dev libgmock-dev)
  if(GRAFT_WITH_CPU)
    find_package(OpenMP QUIET COMPONENTS CXX)
    graft_require(OpenMP_FOUND "OpenMP, which GCC has and Clang has not" libomp-dev)
    # Debian's CMake package for oneDNN needs the OpenCL headers, which the CPU engine does not.
    find_library(GRAFT_DNNL_LIBRARY dnnl)
    find_path(GRAFT_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
    if(GRAFT_DNNL_LIBRARY AND GRAFT_DNNL_INCLUDE_DIR)
      set(has_onednn ON)
    endif()
    graft_require(has_onednn "oneDNN" libdnnl-dev)
  endif()
  if(GRAFT_WITH_MPI)
    find_package(MPI QUIET COMPONENTS C)
    graft_require(MPI_FOUND "Open MPI, for meshes" libopenmpi-dev openmpi-bin)
  endif()
endif()

graft_stop_if_missing()
