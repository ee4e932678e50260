# The native part of the wheel. Installers put its scripts in PREFIX/bin and its data in PREFIX, so
# the tools land beside `graft`, and the libraries that they need in PREFIX/lib/graft.

set(libraries ${SKBUILD_DATA_DIR}/lib/graft)
set(licenses ${SKBUILD_METADATA_DIR}/licenses)

# Those in tools/wheel start without Open MPI. They get the plain names.
set(self_contained ${GRAFT_TOOLS})
set(need_mpi "")
foreach(tool IN LISTS GRAFT_TOOLS)
  if(TARGET ${tool}-alone)
    set_target_properties(${tool} PROPERTIES OUTPUT_NAME ${tool}-mpi)
    list(TRANSFORM self_contained APPEND -alone REGEX "^${tool}$")
    list(APPEND need_mpi ${tool})
  endif()
endforeach()

foreach(tool IN LISTS self_contained need_mpi)
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH $ORIGIN/../lib/graft)
  # An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
  target_link_options(${tool} PRIVATE LINKER:--disable-new-dtags LINKER:--gc-sections
    LINKER:--as-needed)
endforeach()
install(TARGETS ${self_contained} ${need_mpi} DESTINATION ${SKBUILD_SCRIPTS_DIR})

list(TRANSFORM self_contained REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE programs)
install(CODE "set(programs \"${programs}\")\nset(destination \"${libraries}\")")
install(CODE "set(licenses \"${licenses}\")")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/CopyLibraries.cmake)

# For what is compiled or linked into the tools. `path` is any file of its package.
function(graft_install_license name path)
  install(CODE "graft_copy_license(${name} \"${path}\" \"${licenses}\")")
endfunction()
if(GRAFT_BUILD_COMPILER)
  graft_install_license(llvm ${LLVM_LIBRARY_DIR}/libLLVMSupport.a)
  graft_install_license(mlir ${LLVM_LIBRARY_DIR}/libMLIRIR.a)
endif()
if(GRAFT_BUILD_RUNTIME)
  graft_install_license(googletest ${GTest_CONFIG})
  graft_install_license(nlohmann-json ${nlohmann_json_CONFIG})
  graft_install_license(xxhash ${GRAFT_XXHASH_INCLUDE_DIR}/xxhash.h)
endif()

if(TARGET graft-cuda)
  # cuBLASLt and NCCL are too large to carry. Where the toolkit is absent, PyTorch has brought them.
  set(paths "")
  foreach(minor RANGE 11 15)
    set(packages $ORIGIN/../python3.${minor}/site-packages/nvidia)
    list(APPEND paths ${packages}/cu${CUDAToolkit_VERSION_MAJOR}/lib ${packages}/cublas/lib
      ${packages}/nccl/lib)
  endforeach()
  set_target_properties(graft-cuda PROPERTIES
    INSTALL_RPATH "${paths}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS graft-cuda DESTINATION ${libraries})

  # The plugin holds CUDA's runtime. NVIDIA's installer and its wheels each keep the terms apart.
  file(GLOB terms ${CUDAToolkit_BIN_DIR}/../EULA.txt
    ${CUDAToolkit_BIN_DIR}/../*/nvidia_cuda_runtime*/licenses/*)
  if(terms)
    install(FILES ${terms} DESTINATION ${licenses}/cuda-runtime)
  else()
    graft_install_license(cuda-runtime ${CUDA_cudart_static_LIBRARY})
  endif()
endif()
