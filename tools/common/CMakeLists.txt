# What the compiler's tools share.

add_library(GraftToolsCommon Plugins.cpp)
graft_configure_compiler_target(GraftToolsCommon)
target_include_directories(GraftToolsCommon INTERFACE .)
target_link_libraries(GraftToolsCommon PUBLIC GraftDialect)
if(GRAFT_WHEEL)
  target_compile_definitions(GraftToolsCommon PRIVATE GRAFT_WHEEL)
endif()

# Lets `tool` call `loadPlugins`. The wheel's tools only refuse them, and so export nothing.
function(graft_host_plugins tool)
  target_link_libraries(${tool} PRIVATE GraftToolsCommon)
  if(NOT GRAFT_WHEEL)
    graft_link_for_plugins(${tool})
    # ENABLE_EXPORTS would define a macro that the precompiled header was made without.
    target_link_options(${tool} PRIVATE LINKER:--export-dynamic-symbol=*graft*)
  endif()
endfunction()
