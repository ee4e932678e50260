# The sanitizers' builds leave the rest unoptimized, but kernels would then take too long.
if(GRAFT_SANITIZERS)
  add_compile_options(-O1)
endif()

add_library(GraftRuntimeCPU
  Backend.cpp
  KernelBuilder.cpp
  OffloadFile.cpp
  WorkStealing.cpp
  Simd.cpp
  Kernels/Attention.cpp
  Kernels/AttentionGrad.cpp
  Kernels/AttentionTiles.cpp
  Kernels/CausalConv.cpp
  Kernels/Choices.cpp
  Kernels/ChunkedHead.cpp
  Kernels/Copies.cpp
  Kernels/Elementwise.cpp
  Kernels/Embedding.cpp
  Kernels/FusedLoss.cpp
  Kernels/GroupedMatmul.cpp
  Kernels/JointMatmul.cpp
  Kernels/Linear.cpp
  Kernels/LinearAttention.cpp
  Kernels/Loss.cpp
  Kernels/Norms.cpp
  Kernels/Optimizer.cpp
  Kernels/PackedHeads.cpp
  Kernels/Quantization.cpp
  Kernels/Reductions.cpp
  Kernels/Rotary.cpp
  Kernels/Routing.cpp
  Kernels/RowMeasures.cpp
  Kernels/Selection.cpp
  Kernels/Softmax.cpp
  Kernels/SquaredNorms.cpp
  Kernels/StreamedHead.cpp
  Kernels/StridedView.cpp
  Matmul/FloatPanels.cpp
  Matmul/Gemm.cpp
  Matmul/PackedReader.cpp
  Matmul/PairPanels.cpp
  Matmul/PairTile.cpp
  Matmul/PanelMatmul.cpp
  Matmul/PanelSchedule.cpp
  Matmul/PanelTile.cpp
  Matmul/Matmuls.cpp
  Matmul/StackedSums.cpp
  Matmul/SkinnyOuterProduct.cpp
  Matmul/SkinnyWeightMatmul.cpp
  Matmul/Weight.cpp)
graft_configure_target(GraftRuntimeCPU)
graft_compile_by_folder(GraftRuntimeCPU)
# The tests' stand-ins replace the objects of the first two. The third's private names clash.
set_source_files_properties(Matmul/Gemm.cpp X86Features.cpp Matmul/FloatPanels.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(GraftRuntimeCPU PRIVATE . ..)
target_include_directories(GraftRuntimeCPU SYSTEM PRIVATE ${GRAFT_DNNL_INCLUDE_DIR})
# Scalar code must give the same bits whether or not the target fuses products and sums.
target_compile_options(GraftRuntimeCPU PRIVATE -ffp-contract=off)
target_link_libraries(GraftRuntimeCPU
  PUBLIC GraftRuntime
  PRIVATE OpenMP::OpenMP_CXX ${GRAFT_DNNL_LIBRARY})

# Compiles inner loops for one instruction set.
function(graft_add_instruction_set name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;FLAGS")
  set(target GraftSimd_${name})
  add_library(${target} OBJECT ${arg_SOURCES})
  graft_configure_target(${target})
  # Joining them changes what the compiler inlines, so it is only for builds whose speed is moot.
  if(GRAFT_UNITY_OF_INNER_LOOPS)
    graft_compile_by_folder(${target})
  endif()
  target_include_directories(${target} PRIVATE . ..)
  target_compile_definitions(${target} PRIVATE GRAFT_ISA=${name} GRAFT_ISA_NAME="${name}")
  target_compile_options(${target} PRIVATE -ffp-contract=fast -fno-math-errno ${arg_FLAGS})
  target_sources(GraftRuntimeCPU PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

set(vector_loops
  Simd/Attention.cpp
  Simd/Conversions.cpp
  Simd/Elementwise.cpp
  Simd/Install.cpp
  Simd/Panels.cpp
  Simd/Gemm.cpp
  Simd/Quantization.cpp
  Simd/Rows.cpp)
graft_add_instruction_set(baseline SOURCES ${vector_loops})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_sources(GraftRuntimeCPU PRIVATE X86Features.cpp)
  set(avx512_flags -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  graft_add_instruction_set(avx2 SOURCES ${vector_loops} FLAGS -mavx2 -mfma -mf16c)
  graft_add_instruction_set(avx512 SOURCES ${vector_loops} FLAGS ${avx512_flags})
  graft_add_instruction_set(avx512_bf16
    SOURCES Pairs/Packing.cpp VectorPairs/Install.cpp VectorPairs/Strip.cpp
    FLAGS ${avx512_flags} -mavx512bf16)
  graft_add_instruction_set(amx
    SOURCES Amx/Install.cpp Amx/Gemm.cpp Amx/Strip.cpp Pairs/Packing.cpp
    FLAGS ${avx512_flags} -mavx512bf16 -mamx-tile -mamx-bf16)
endif()
