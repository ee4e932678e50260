# Runs at install time. Copies the shared libraries that `programs` need to `destination`, and their
# licence texts to `licenses`.

include(${CMAKE_CURRENT_LIST_DIR}/Licenses.cmake)

# Every Linux has those that are left out, and PyTorch's wheels rely on them too.
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${programs}
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+|z)\\.so")

file(MAKE_DIRECTORY ${destination})
foreach(library IN LISTS libraries)
  # A wheel cannot hold links, so the file itself takes the name that the loader asks for.
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} original)
  file(COPY_FILE ${original} ${destination}/${name})
  graft_copy_license(${name} ${original} ${licenses})
endforeach()
