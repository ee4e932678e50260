target_sources(graft-runtime-tests PRIVATE MachineTest.cpp ParallelTest.cpp WorkStealingTest.cpp)
target_include_directories(graft-runtime-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime/CPU)
target_link_libraries(graft-runtime-tests PRIVATE OpenMP::OpenMP_CXX)

add_executable(graft-if-simd graft-if-simd.cpp)
graft_configure_target(graft-if-simd)
target_link_libraries(graft-if-simd PRIVATE GraftRuntimeCPU)

set(selftest $<TARGET_FILE:graft-selftest> --device cpu)
add_test(NAME cpu-kernels COMMAND ${selftest})
# A single thread has large products of its own.
add_test(NAME cpu-kernels-avx2 COMMAND graft-if-simd ${selftest} --threads 1)
# Where the best is AMX, this is what other CPUs with bf16 instructions run.
add_test(NAME cpu-kernels-avx512_bf16 COMMAND graft-if-simd ${selftest})
# This leaves bf16 products to oneDNN.
add_test(NAME cpu-kernels-avx512 COMMAND graft-if-simd ${selftest})
add_test(NAME cpu-kernels-baseline COMMAND ${selftest})
# Work is divided by the thread count, and seven divides nothing evenly.
add_test(NAME cpu-kernels-seven-threads COMMAND ${selftest} --threads 7)
set_tests_properties(cpu-kernels-seven-threads PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
set_tests_properties(cpu-kernels-avx2 cpu-kernels-avx512_bf16 cpu-kernels-avx512 PROPERTIES
  SKIP_RETURN_CODE 77)
foreach(simd avx512_bf16 avx512 avx2 baseline)
  add_test(NAME cpu-machine-${simd} COMMAND graft-runtime-tests --gtest_filter=CpuMachine.*)
endforeach()
set_tests_properties(cpu-kernels-avx512_bf16 cpu-machine-avx512_bf16 PROPERTIES
  ENVIRONMENT "GRAFT_SIMD=avx512_bf16;DNNL_MAX_CPU_ISA=AVX512_CORE_BF16")
set_tests_properties(cpu-kernels-avx512 cpu-machine-avx512 PROPERTIES
  ENVIRONMENT "GRAFT_SIMD=avx512;DNNL_MAX_CPU_ISA=AVX512_CORE_BF16")
set_tests_properties(cpu-kernels-avx2 cpu-machine-avx2 PROPERTIES
  ENVIRONMENT "GRAFT_SIMD=avx2;DNNL_MAX_CPU_ISA=AVX2")
set_tests_properties(cpu-kernels-baseline cpu-machine-baseline PROPERTIES
  ENVIRONMENT "GRAFT_SIMD=baseline")

if(TARGET GraftSimd_avx512)
  add_subdirectory(StandIns)
endif()
