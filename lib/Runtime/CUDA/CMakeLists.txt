# The CUDA back end is a plugin, so that the rest starts where there is no driver or toolkit.

set(sources
  Backend.cpp
  Context.cpp
  HostMemory.cpp
  Plugin.cpp
  Replayer.cpp
  Attention/Attention.cu
  Attention/AttentionGrad.cu
  Attention/AttentionProblem.cu
  Kernels/AdamW.cu
  Kernels/CausalConv.cu
  Kernels/Choices.cu
  Kernels/Copies.cu
  Kernels/Elementwise.cu
  Kernels/Embedding.cu
  Kernels/FusedLoss.cu
  Kernels/LinearAttention.cu
  Kernels/Norms.cu
  Kernels/Quantization.cu
  Kernels/Reductions.cu
  Kernels/Rotary.cu
  Kernels/Routing.cu
  Kernels/Selection.cu
  Kernels/Softmax.cu
  Kernels/SquaredNorms.cu
  Kernels/Weights.cu
  Matmul/Gemm.cpp
  Matmul/GroupedMatmul.cu
  Matmul/JointMatmul.cu
  Matmul/LibrarySums.cu
  Matmul/Linear.cu
  Matmul/SkinnyBatch.cpp
  Matmul/SkinnyGemm.cu
  NCCL/Collective.cpp
  NCCL/Communicator.cpp
  NCCL/Network.cpp
  NCCL/Settings.cpp
  NCCL/Staging.cu)
set(hopper_attention Hopper/Attention.cu Hopper/KeyGradients.cu Hopper/QueryGradient.cu)
set(hopper_sources ${hopper_attention} Hopper/MatmulSums.cu Hopper/RowMap.cu)
# The host harness compiles the same files.
set(GRAFT_CUDA_SOURCES ${sources} ${hopper_sources})
list(TRANSFORM GRAFT_CUDA_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(GRAFT_CUDA_SOURCES ${GRAFT_CUDA_SOURCES} PARENT_SCOPE)

add_library(graft-cuda-hopper OBJECT ${hopper_sources})
add_library(graft-cuda MODULE ${sources} $<TARGET_OBJECTS:graft-cuda-hopper>)
graft_compile_by_folder(graft-cuda)

set(cuda_options --expt-relaxed-constexpr -Xptxas=--warn-on-spills
  -Xcompiler=-Wall,-Wextra,-Wno-unused-parameter)
set(host_options -Wall -Wextra -Wno-unused-parameter)
if(GRAFT_WERROR)
  list(APPEND cuda_options -Werror=all-warnings)
  list(APPEND host_options -Werror)
endif()
foreach(target graft-cuda graft-cuda-hopper)
  target_include_directories(${target} PRIVATE . ..)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>" "$<$<COMPILE_LANGUAGE:CXX>:${host_options}>")
  set_target_properties(${target} PROPERTIES
    CUDA_STANDARD 20
    CUDA_STANDARD_REQUIRED ON
    CUDA_RUNTIME_LIBRARY Static
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON)
endforeach()
# Without subnormal numbers, the softmax's exponential is one instruction.
set_source_files_properties(Attention/Attention.cu Attention/AttentionGrad.cu Kernels/Softmax.cu
  ${hopper_attention} PROPERTIES COMPILE_OPTIONS --ftz=true)

# Only this one architecture has their instructions.
set_target_properties(graft-cuda-hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
target_link_libraries(graft-cuda-hopper PRIVATE GraftRuntime)

set_target_properties(graft-cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_include_directories(graft-cuda SYSTEM PRIVATE ${GRAFT_CUDA_INCLUDE_DIRS})
target_link_libraries(graft-cuda PRIVATE
  GraftRuntime CUDA::cudart_static ${GRAFT_CUBLASLT_LIBRARY} ${GRAFT_NCCL_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(graft-cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
