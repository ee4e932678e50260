add_test(NAME CudaMachineCode.HasNoSpillsAndUsesTensorCores
  COMMAND ${CMAKE_COMMAND}
    -DPLUGIN=$<TARGET_FILE:graft-cuda>
    -DTOOLKIT_BIN=${CUDAToolkit_BIN_DIR}
    -DVENV=${PROJECT_SOURCE_DIR}/.venv
    -P ${CMAKE_CURRENT_SOURCE_DIR}/CheckMachineCode.cmake)

# The conformance suite on the host harness.
set(emulated GRAFT_CUDA_PLUGIN=$<TARGET_FILE:graft-cuda-emulated>)
add_test(NAME cuda-kernels-emulated COMMAND graft-selftest --device cuda)
set_tests_properties(cuda-kernels-emulated PROPERTIES ENVIRONMENT ${emulated})
add_test(NAME cuda-hopper-kernels-emulated COMMAND
  graft-selftest --device cuda --gtest_filter=Attention.*:JointMatmuls.*-*.Persistent*)
set_tests_properties(cuda-hopper-kernels-emulated PROPERTIES
  ENVIRONMENT "${emulated};GRAFT_EMULATED_SM=90;GRAFT_HOPPER_KERNELS=always")
add_test(NAME cuda-persistent-kernels-emulated
  COMMAND ${CMAKE_COMMAND}
    -DSELFTEST=$<TARGET_FILE:graft-selftest>
    -DLOG=${CMAKE_CURRENT_BINARY_DIR}/tiles.log
    -P ${CMAKE_CURRENT_SOURCE_DIR}/CheckPersistentKernels.cmake)
set_tests_properties(cuda-persistent-kernels-emulated PROPERTIES ENVIRONMENT ${emulated})
if(GRAFT_WITH_MPI)
  add_test(NAME cuda-collectives-emulated COMMAND
    ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --bind-to none -n 3
    $<TARGET_FILE:graft-selftest> --device cuda)
  set_tests_properties(cuda-collectives-emulated PROPERTIES ENVIRONMENT ${emulated})
endif()
