find_program(LIT_PROGRAM lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_test(NAME lit COMMAND ${LIT_PROGRAM} -sv ${CMAKE_CURRENT_SOURCE_DIR} --param build=${PROJECT_BINARY_DIR} --param
                          llvm=${LLVM_TOOLS_BINARY_DIR})
