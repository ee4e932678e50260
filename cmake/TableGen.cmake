# Used by Graft's own build, and installed for plugins.

# Runs mlir-tblgen on `source` with the remaining arguments. It finds MLIR's and Graft's .td files.
# `output` is in the current binary folder, and joins the list `GRAFT_GENERATED`.
function(graft_tablegen output source)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  set(includes $<TARGET_PROPERTY:graft::PluginHeaders,INTERFACE_INCLUDE_DIRECTORIES>)
  add_custom_command(
    OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} "-I$<JOIN:${includes},;-I>" -I${CMAKE_CURRENT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${path} -d ${path}.d
    DEPENDS ${source}
    DEPFILE ${path}.d
    COMMAND_EXPAND_LISTS
    VERBATIM)
  set(GRAFT_GENERATED ${GRAFT_GENERATED} ${path} PARENT_SCOPE)
endfunction()
