# Each NAME.cpp here is a libFuzzer program, fuzz_NAME. The `sanitize` and `fuzz` presets give the code under test coverage
# and sanitizers; in any other build, a short run only keeps the programs working.

# warpsmith_fuzzer(NAME LIBRARY FILE...) starts from seeds/NAME and the given files.
function(warpsmith_fuzzer name library)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${library})
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  file(GLOB files CONFIGURE_DEPENDS seeds/${name}/*)
  file(COPY ${files} ${ARGN} DESTINATION ${PROJECT_BINARY_DIR}/corpus/${name})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${WARPSMITH_FUZZ_RUNS} -malloc_limit_mb=200 -timeout=10
                                     ${PROJECT_BINARY_DIR}/corpus/${name})
endfunction()

set(WARPSMITH_FUZZ_RUNS 2000 CACHE STRING "How many inputs each fuzzer tries as a test")

warpsmith_fuzzer(bundle warpsmith_core ../compatibility/format1.wsb)
# It plans calls on the simulator, whose library it must find.
warpsmith_relocatable(fuzz_bundle)
warpsmith_fuzzer(ptx warpsmith_simulator_objects)
warpsmith_fuzzer(safetensors warpsmith_commands)

if(WARPSMITH_BUILD_COMPILER)
  warpsmith_fuzzer(spec warpsmith_spec)
  warpsmith_fuzzer(formula warpsmith_spec)
  warpsmith_fuzzer(config warpsmith_spec ${PROJECT_SOURCE_DIR}/kernels_spec/examples/tiny_moe.json)
endif()
