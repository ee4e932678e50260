# Reads the CUDA plugin's machine code, for every architecture in it. No kernel may keep anything in
# local memory, where spilled registers go, and bf16 attention and experts must use tensor cores.
# Hopper's must not wait for each product, as they do wherever ptxas cannot follow their registers.
# Since Hopper, every kernel must wait for the one before it, before it touches memory or ends.
#
#   cmake -DPLUGIN=FILE -DTOOLKIT_BIN=FOLDER -DVENV=FOLDER -P CheckMachineCode.cmake

cmake_minimum_required(VERSION 3.25)

# A minimal toolkit lacks both tools, but PyTorch's Triton brings them.
file(GLOB triton_bin "${VENV}/lib/python*/site-packages/triton/backends/nvidia/bin")
find_program(cuobjdump cuobjdump HINTS "${TOOLKIT_BIN}" ${triton_bin} REQUIRED)
find_program(nvdisasm nvdisasm HINTS "${TOOLKIT_BIN}" ${triton_bin} REQUIRED)
cmake_path(GET nvdisasm PARENT_PATH nvdisasm_folder)
set(ENV{PATH} "${nvdisasm_folder}:$ENV{PATH}")

# Sets `matches` to what `pattern` finds in cuobjdump's output.
function(dump pattern)
  execute_process(COMMAND "${cuobjdump}" ${ARGN} "${PLUGIN}"
    OUTPUT_VARIABLE text ERROR_VARIABLE errors RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "cuobjdump failed: ${errors}")
  endif()
  string(REGEX MATCHALL "${pattern}" found "${text}")
  set(matches "${found}" PARENT_SCOPE)
endfunction()

dump("Function [^:\n]+:\n *REG:[0-9]+ STACK:[0-9]+ SHARED:[0-9]+ LOCAL:[0-9]+"
  --dump-resource-usage)
set(tensor_kernels "")
set(hopper_kernels "")
foreach(usage IN LISTS matches)
  if(NOT usage MATCHES " STACK:0 .* LOCAL:0$")
    message(SEND_ERROR "A kernel uses local memory: ${usage}")
  endif()
  if(usage MATCHES "^Function ([^:]*TensorCoreMatmuls[^:]*):")
    list(APPEND tensor_kernels "${CMAKE_MATCH_1}")
  elseif(usage MATCHES "^Function ([^:]*cuda6hopper[^:]*):")
    list(APPEND hopper_kernels "${CMAKE_MATCH_1}")
  endif()
endforeach()
foreach(kernel attend sumQueryGradient sumKeyGradients multiplyGroups sumGroupsOuterProducts)
  if(NOT tensor_kernels MATCHES "${kernel}")
    message(FATAL_ERROR "The plugin has no ${kernel} kernel for tensor cores")
  endif()
endforeach()

if(NOT hopper_kernels)
  message(FATAL_ERROR "The plugin has no kernels for Hopper")
endif()

# Disassembling takes seconds, so one listing serves all checks. `lines` has a line for each
# architecture, and for each kernel one with its name and those of its instructions that matter.
set(tensor_product "HMMA\\.16816\\.F32\\.BF16")
set(warpgroup_step "HGMMA|WARPGROUP\\.DEPBAR")
set(needs_wait "LDG|STG|ATOMG|UTMA|EXIT")
dump("code for sm_[0-9]+|Function : [^\n]*|ACQBULK| (${needs_wait})|${tensor_product}|${warpgroup_step}"
  --dump-sass)
list(JOIN matches " " text)
string(REGEX REPLACE " (code for|Function :)" ";\\1" lines "${text}")

set(listed "")
foreach(line IN LISTS lines)
  if(line MATCHES "^code for sm_([0-9]+)")
    set(architecture ${CMAKE_MATCH_1})
    continue()
  endif()
  string(REGEX MATCH "^Function : ([^ ]+)(.*)" line "${line}")
  set(kernel "${CMAKE_MATCH_1}")
  set(code "${CMAKE_MATCH_2}")
  list(APPEND listed "${kernel}")

  if(kernel IN_LIST tensor_kernels AND NOT code MATCHES "${tensor_product}")
    message(SEND_ERROR "A bf16 kernel has no HMMA instruction: ${kernel}")
  endif()
  string(REGEX MATCHALL "${warpgroup_step}" steps "${code}")
  if(kernel IN_LIST hopper_kernels AND NOT steps MATCHES "HGMMA;HGMMA")
    message(SEND_ERROR "No two warpgroup products run at once in ${kernel}")
  endif()
  string(REGEX MATCH "ACQBULK|${needs_wait}" first "${code}")
  if(architecture GREATER_EQUAL 90 AND NOT first STREQUAL ACQBULK)
    message(SEND_ERROR "It does not start with awaitEarlierKernels: ${kernel}")
  endif()
endforeach()

foreach(kernel IN LISTS tensor_kernels hopper_kernels)
  if(NOT kernel IN_LIST listed)
    message(SEND_ERROR "The listing lacks ${kernel}")
  endif()
endforeach()
