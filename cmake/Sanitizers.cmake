# Compiles and links everything with the sanitizers in GRAFT_SANITIZERS.

set(GRAFT_SANITIZERS "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(GRAFT_WITH_LIBFUZZER "Link the fuzzers to Clang's libFuzzer" OFF)
option(GRAFT_FUZZER_COVERAGE "Tell libFuzzer which code an input reaches" OFF)

if(GRAFT_SANITIZERS)
  add_compile_options(-fsanitize=${GRAFT_SANITIZERS} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GRAFT_SANITIZERS})
  # An index past a vector's size may be within its capacity, where no sanitizer sees it.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
