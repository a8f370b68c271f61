# The C99 program of a release, as a test on the bundle of that release.
function(warpsmith_client name source bundle)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE warpsmith_runtime)
  target_compile_options(${name} PRIVATE -pedantic)
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                                           RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} ${CMAKE_CURRENT_SOURCE_DIR}/${bundle})
endfunction()

warpsmith_client(client_0_1 client.c format1.wsb)
warpsmith_client(client_0_2 0.2/client.c 0.2/kernels.wsb)
