# Runs the conformance cases for persistent kernels on the host harness as an H100. They must pass,
# and give each block of each such kernel at least three tiles: with fewer, a fault in how barriers
# pass from one tile to the next could go unseen on a real H100.
#
#   GRAFT_CUDA_PLUGIN=FILE cmake -DSELFTEST=FILE -DLOG=FILE -P CheckPersistentKernels.cmake

cmake_minimum_required(VERSION 3.25)

set(multiprocessors 132)
set(least_tiles 3)
# Attention and dQ for two head sizes each, and the GEMM for both layouts of its weights.
set(expected_kernels 6)

set(ENV{GRAFT_EMULATED_SM} 90)
set(ENV{GRAFT_EMULATED_MULTIPROCESSORS} ${multiprocessors})
set(ENV{GRAFT_EMULATED_TILE_LOG} "${LOG}")
set(ENV{GRAFT_HOPPER_ATTENTION} always)
set(ENV{GRAFT_HOPPER_MATMUL} always)
file(WRITE "${LOG}" "")
execute_process(COMMAND "${SELFTEST}" --device cuda --gtest_filter=*.Persistent*
  COMMAND_ERROR_IS_FATAL ANY)

file(STRINGS "${LOG}" launches)
set(kernels "")
foreach(launch IN LISTS launches)
  string(REGEX MATCH "^([0-9]+) ([0-9]+) (.+)$" fields "${launch}")
  if(NOT CMAKE_MATCH_1 EQUAL multiprocessors OR CMAKE_MATCH_2 LESS least_tiles)
    message(SEND_ERROR "The kernel at ${CMAKE_MATCH_3} had ${CMAKE_MATCH_1} blocks, and one took "
      "${CMAKE_MATCH_2} tiles. Each of ${multiprocessors} must take ${least_tiles} or more.")
  endif()
  list(APPEND kernels "${CMAKE_MATCH_3}")
endforeach()
list(REMOVE_DUPLICATES kernels)
list(LENGTH kernels actual_kernels)
if(NOT actual_kernels EQUAL expected_kernels)
  message(FATAL_ERROR "${actual_kernels} persistent kernels ran, not ${expected_kernels}")
endif()
