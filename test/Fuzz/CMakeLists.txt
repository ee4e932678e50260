# Without libFuzzer these are never built. They are still targets, so that they can be linted.
function(graft_add_fuzz_objects target)
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  graft_configure_target(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
  target_link_libraries(${target} PUBLIC GraftRuntime)
endfunction()

set(fixtures ${PROJECT_SOURCE_DIR}/test/python/frozen)
graft_add_fuzz_objects(GraftFuzzSupport Fuzzer.cpp JsonMutator.cpp)
set_source_files_properties(Fuzzer.cpp PROPERTIES COMPILE_DEFINITIONS GRAFT_FIXTURES="${fixtures}")

add_custom_target(graft-fuzzers)

# Its test replays the seeds, and the inputs in Inputs/NAME.
function(graft_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "SOURCES;SEEDS")
  graft_add_fuzz_objects(GraftFuzz_${name} ${given_SOURCES})
  if(NOT GRAFT_WITH_LIBFUZZER)
    return()
  endif()
  set(target graft-fuzz-${name})
  add_executable(${target})
  target_link_libraries(${target} PRIVATE
    GraftFuzz_${name} GraftFuzzSupport GraftRuntimePlatforms GraftRuntimeCPU)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  add_dependencies(graft-fuzzers ${target})

  file(GLOB seeds CONFIGURE_DEPENDS ${given_SEEDS} Inputs/${name}/*)
  add_test(NAME fuzz-${name} COMMAND ${target} ${seeds})
  # For `tools/dev fuzz`.
  file(GENERATE OUTPUT ${name}.seeds CONTENT "$<JOIN:${seeds},\n>")
endfunction()

graft_add_fuzzer(manifest SOURCES ManifestFuzzer.cpp SEEDS ${fixtures}/*/manifest.json)
graft_add_fuzzer(program SOURCES FencedBackend.cpp ProgramFuzzer.cpp
  SEEDS ${fixtures}/*/program.json ${PROJECT_SOURCE_DIR}/test/Runtime/Inputs/*.json)
graft_add_fuzzer(safetensors SOURCES SafetensorsFuzzer.cpp
  SEEDS ${fixtures}/*/*.safetensors ${PROJECT_SOURCE_DIR}/test/Runtime/Inputs/*.safetensors)

if(GRAFT_FUZZER_COVERAGE)
  # Coverage guides the search. The inner loops are left out: they decide nothing about a file, and
  # would be many times slower.
  foreach(library GraftRuntime GraftRuntimeCPU)
    target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()
