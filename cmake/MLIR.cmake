# How the compiler's targets use MLIR. Nothing here reaches the runtime.

if(GRAFT_WHEEL)
  # The shared libraries would bring all of LLVM's back ends, Z3 and ICU: ten times the bytes.
  # MLIR's targets for the archives link the shared LLVM, so the files are named instead.
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  list(JOIN archives "," archives)
  set(GRAFT_MLIR_LIBRARIES "$<LINK_GROUP:RESCAN,${archives}>" ${GRAFT_Z_LIBRARY}
    ${GRAFT_ZSTD_LIBRARY} ${CMAKE_DL_LIBS})
else()
  set(GRAFT_MLIR_LIBRARIES MLIR LLVM)
endif()

# What a plugin is compiled with. The tool that loads it has the code.
add_library(GraftPluginHeaders INTERFACE)
target_include_directories(GraftPluginHeaders SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include;${LLVM_INCLUDE_DIRS};${MLIR_INCLUDE_DIRS}>")
target_compile_features(GraftPluginHeaders INTERFACE cxx_std_20)
target_link_libraries(GraftPluginHeaders INTERFACE MLIR LLVM)

include(${CMAKE_CURRENT_LIST_DIR}/TableGen.cmake)

# For the dialect of a test or an example, which `graft_tablegen` writes into `folder`. Lint builds
# the target `graft-all-generated`.
add_custom_target(graft-all-generated)
add_dependencies(graft-all-generated graft-generated)
function(graft_use_generated target folder)
  add_custom_target(${target}-generated DEPENDS ${GRAFT_GENERATED})
  add_dependencies(${target} ${target}-generated)
  add_dependencies(graft-all-generated ${target}-generated)
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()

# Gives `target` all that a plugin may call, and not only what it uses itself.
function(graft_link_for_plugins target)
  set(libraries GraftDialect GraftTransforms GraftConversion)
  target_link_libraries(${target} PRIVATE ${libraries})
  # CMake's WHOLE_ARCHIVE cannot be used for a library that another one links plainly.
  list(TRANSFORM libraries REPLACE "(.+)" "$<TARGET_FILE:\\1>")
  target_link_options(${target} PRIVATE LINKER:--whole-archive ${libraries} LINKER:--no-whole-archive)
endfunction()

# Two thirds of a file's time would go to parsing these. GraftDialect, the first target, compiles
# them for all. Clang's precompiled headers record their folder, so ccache could not share them.
function(graft_precompile_headers target)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    return()
  endif()
  if(target STREQUAL GraftDialect)
    target_precompile_headers(${target} PRIVATE
      <graft/Dialect/Builders.h>
      <llvm/ADT/SetVector.h>
      <mlir/Dialect/Func/IR/FuncOps.h>
      <mlir/IR/IRMapping.h>
      <mlir/IR/PatternMatch.h>
      <mlir/IR/Remarks.h>
      <mlir/Pass/Pass.h>
      <mlir/Pass/PassManager.h>)
  else()
    target_precompile_headers(${target} REUSE_FROM GraftDialect)
  endif()
  # ccache needs the first. The second gives programs the libraries' flags, which the header needs.
  target_compile_options(${target} PRIVATE -fpch-preprocess -fPIC)
endfunction()

function(graft_configure_compiler_target target)
  graft_configure_target(${target})
  add_dependencies(${target} graft-generated)
  target_include_directories(${target} SYSTEM PUBLIC
    "$<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS};${MLIR_INCLUDE_DIRS};${PROJECT_BINARY_DIR}/include>")
  # The time goes to MLIR's own library, so more optimization here would only slow the build.
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  # Plugins link the libraries.
  get_target_property(type ${target} TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  graft_precompile_headers(${target})
  graft_compile_by_folder(${target})
endfunction()
