add_executable(client_0_1 client.c)
target_link_libraries(client_0_1 PRIVATE warpsmith_runtime)
target_compile_options(client_0_1 PRIVATE -pedantic)
set_target_properties(client_0_1 PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME client_0_1 COMMAND client_0_1 ${CMAKE_CURRENT_SOURCE_DIR}/format1.wsb)
