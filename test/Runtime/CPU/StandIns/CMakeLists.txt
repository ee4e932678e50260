# The conformance suite on the AVX-512 and AMX loops' own sources, for any x86 processor.
#
# The linker takes a member of a library only for a symbol that is still undefined. So the objects
# here replace their namesakes in GraftRuntimeCPU, and the rest of it is the product's own code.

set(backend ${PROJECT_SOURCE_DIR}/lib/Runtime/CPU)

add_executable(graft-selftest-emulated
  Coverage.cpp
  Gemm.cpp
  Intrinsics.cpp
  MatrixUnit.cpp
  X86Features.cpp
  $<TARGET_OBJECTS:graft-selftest>)
graft_configure_target(graft-selftest-emulated)
target_include_directories(graft-selftest-emulated PRIVATE . ${backend} ${backend}/..)
# Vectors are wider than the target's registers, and are passed in memory.
target_compile_options(graft-selftest-emulated PRIVATE -Wno-psabi)
get_target_property(libraries graft-selftest LINK_LIBRARIES)
target_link_libraries(graft-selftest-emulated PRIVATE ${libraries} OpenMP::OpenMP_CXX)
set_source_files_properties(Gemm.cpp Intrinsics.cpp MatrixUnit.cpp PROPERTIES COMPILE_OPTIONS -O3)

foreach(simd avx512 avx512_bf16 amx)
  get_target_property(sources GraftSimd_${simd} SOURCES)
  get_target_property(definitions GraftSimd_${simd} COMPILE_DEFINITIONS)
  list(TRANSFORM sources PREPEND ${backend}/)

  set(loops GraftSimdEmulated_${simd})
  add_library(${loops} OBJECT ${sources})
  graft_configure_target(${loops})
  graft_compile_by_folder(${loops})
  # This folder comes first, for its immintrin.h and Amx/Instructions.h.
  target_include_directories(${loops} PRIVATE . ${backend} ${backend}/..)
  target_compile_definitions(${loops} PRIVATE ${definitions} __AVX2__ __AVX512F__)
  target_compile_options(${loops} PRIVATE -O1 -Wno-psabi)
  # clang-tidy reads these sources as the product compiles them.
  set_target_properties(${loops} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(graft-selftest-emulated PRIVATE ${loops})
endforeach()

function(graft_add_emulated_test simd)
  add_test(NAME cpu-kernels-emulated-${simd} COMMAND graft-selftest-emulated --device cpu ${ARGN})
  set_tests_properties(cpu-kernels-emulated-${simd} PROPERTIES ENVIRONMENT GRAFT_SIMD=${simd})
endfunction()

graft_add_emulated_test(amx)
# The three sets differ only in their products, so the other suites need not run again.
set(only_products --gtest_filter=*-Elementwise.*:Formats.*:Norms.*:Optimizer.*:Shapes.*)
graft_add_emulated_test(avx512_bf16 ${only_products})
# It has no loop that the others lack, so it would not repay its minute under the sanitizers.
if(NOT GRAFT_SANITIZERS)
  graft_add_emulated_test(avx512 ${only_products})
endif()
