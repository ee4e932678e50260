# The host harness: the CUDA back end's own sources, with stand-ins for CUDA, cuBLASLt and NCCL.

add_library(GraftEmulation STATIC
  CublasLt.cpp
  CudaRuntime.cpp
  Fiber.cpp
  Graphs.cpp
  Hopper/Barriers.cpp
  Hopper/BulkCopies.cpp
  Hopper/Warpgroup.cpp
  Machine.cpp
  Memory.cpp
  Nccl/Buffers.cpp
  Nccl/Calls.cpp
  Nccl/Exchange.cpp
  Nccl/Link.cpp
  Nccl/Peers.cpp
  Nccl/Sums.cpp
  Pages.cpp
  PlantedFault.cpp
  Scheduler.cpp
  Signals.cpp
  Streams.cpp)
graft_configure_target(GraftEmulation)
graft_compile_by_folder(GraftEmulation)
set_target_properties(GraftEmulation PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden)
target_include_directories(GraftEmulation PUBLIC
  .. ${PROJECT_SOURCE_DIR}/lib/Runtime ${PROJECT_SOURCE_DIR}/lib/Runtime/CUDA)
target_include_directories(GraftEmulation SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${GRAFT_CUDA_INCLUDE_DIRS})
target_link_libraries(GraftEmulation PUBLIC ${CMAKE_DL_LIBS})
# Only the scheduler, the products and the sums do enough work to repay optimizing.
set_source_files_properties(CudaRuntime.cpp Graphs.cpp Machine.cpp Memory.cpp Nccl/Buffers.cpp
  Nccl/Calls.cpp Nccl/Exchange.cpp Nccl/Link.cpp Nccl/Peers.cpp Signals.cpp Streams.cpp
  PROPERTIES COMPILE_OPTIONS -O0)
# Each library's stand-in has the same private names.
set_source_files_properties(CublasLt.cpp CudaRuntime.cpp Graphs.cpp Nccl/Calls.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set_source_files_properties(Hopper/Barriers.cpp Hopper/BulkCopies.cpp Hopper/Warpgroup.cpp
  PROPERTIES COMPILE_OPTIONS -Wno-unknown-pragmas)

# A misaligned access traps, as on a GPU.
set(kernel_options -O1 -fno-strict-aliasing -ffp-contract=off -Wno-unknown-pragmas
  -fsanitize=alignment -fsanitize-undefined-trap-on-error)
set(kernels ${GRAFT_CUDA_SOURCES})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${kernel_options}")
# Their private names clash with their neighbours'.
list(FILTER kernels INCLUDE REGEX "/CUDA/(Hopper/.*|Kernels/Softmax)\\.cu$")
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(graft-cuda-emulated MODULE ${GRAFT_CUDA_SOURCES})
graft_configure_target(graft-cuda-emulated)
graft_compile_by_folder(graft-cuda-emulated)
target_compile_options(graft-cuda-emulated PRIVATE -O0)
set_target_properties(graft-cuda-emulated PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(graft-cuda-emulated PRIVATE GraftRuntime GraftEmulation)
# Its signal handlers must outlive a `dlclose`.
target_link_options(graft-cuda-emulated PRIVATE
  LINKER:--no-undefined LINKER:--exclude-libs,ALL LINKER:-z,nodelete)

add_executable(graft-harness-tests HarnessTest.cpp Hopper/HopperTest.cpp ReplayerTest.cpp
  Hopper/SwitchesTest.cpp Nccl/NcclTest.cpp
  ${PROJECT_SOURCE_DIR}/lib/Runtime/CUDA/Hopper/RowMap.cu
  ${PROJECT_SOURCE_DIR}/lib/Runtime/CUDA/Context.cpp
  ${PROJECT_SOURCE_DIR}/lib/Runtime/CUDA/Replayer.cpp)
graft_configure_target(graft-harness-tests)
graft_compile_together(graft-harness-tests)
target_compile_options(graft-harness-tests PRIVATE ${kernel_options} -O0)
target_link_libraries(graft-harness-tests PRIVATE
  GraftEmulation GraftRuntime GTest::gmock GTest::gtest_main)
add_test(NAME cuda-harness COMMAND graft-harness-tests)
