# Each NAME.cpp here is a libFuzzer program, fuzz_NAME. The `sanitize` preset gives the code under test coverage and
# sanitizers; in any other build, a short run only keeps the programs working.

# warpsmith_fuzzer(NAME SEEDS LIBRARY...) starts from the files that the pattern SEEDS matches.
function(warpsmith_fuzzer name seeds)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  file(GLOB files CONFIGURE_DEPENDS ${seeds})
  file(COPY ${files} DESTINATION ${PROJECT_BINARY_DIR}/corpus/${name})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${WARPSMITH_FUZZ_RUNS} -malloc_limit_mb=200 -timeout=10
                                     ${PROJECT_BINARY_DIR}/corpus/${name})
endfunction()

set(WARPSMITH_FUZZ_RUNS 2000 CACHE STRING "How many inputs each fuzzer tries as a test")

warpsmith_fuzzer(bundle ../compatibility/*.wsb warpsmith_core)
warpsmith_fuzzer(ptx seeds/*.ptx warpsmith_simulator)
warpsmith_fuzzer(safetensors seeds/*.safetensors warpsmith_commands)

if(WARPSMITH_BUILD_COMPILER)
  warpsmith_fuzzer(spec ${PROJECT_SOURCE_DIR}/kernels_spec/examples/demo.json warpsmith_spec)
  warpsmith_fuzzer(config ${PROJECT_SOURCE_DIR}/kernels_spec/examples/tiny_moe.json warpsmith_spec)
endif()
