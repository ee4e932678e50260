# The licence texts of what a wheel bundles, from the packages that the build took it from.

set(common_licenses /usr/share/common-licenses)

# Copies the copyright file of the Debian package that holds `path` to `destination`/`name`, with
# the full texts that it refers to.
function(graft_copy_license name path destination)
  file(REAL_PATH ${path} real)
  # A package may list its files under /lib, which is a link into /usr.
  string(REGEX REPLACE "^/usr/" "/" unmerged ${real})
  execute_process(COMMAND dpkg-query --search ${real} ${unmerged}
    OUTPUT_VARIABLE owners ERROR_QUIET)
  string(REGEX MATCH "^[^:,]+" package "${owners}")
  set(copyright /usr/share/doc/${package}/copyright)
  if(NOT package OR NOT EXISTS ${copyright})
    message(WARNING "No licence text was found for ${path}. Add it before you pass the wheel on.")
    return()
  endif()

  file(MAKE_DIRECTORY ${destination}/${name})
  file(COPY_FILE ${copyright} ${destination}/${name}/copyright)
  file(READ ${copyright} text)
  string(REGEX MATCHALL "${common_licenses}/[A-Za-z0-9.-]*[A-Za-z0-9]" references "${text}")
  foreach(reference IN LISTS references)
    if(EXISTS ${reference})
      cmake_path(GET reference FILENAME license)
      file(COPY_FILE ${reference} ${destination}/${name}/${license})
    endif()
  endforeach()
endfunction()
