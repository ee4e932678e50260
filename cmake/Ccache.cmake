find_program(GRAFT_CCACHE ccache)
if(GRAFT_CCACHE)
  # With paths made relative to the checkout, every checkout finds the others' objects. The
  # sloppiness is what ccache asks for before it takes precompiled headers. In depend mode, a miss
  # does not run the preprocessor a second time.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
    CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 ${GRAFT_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
