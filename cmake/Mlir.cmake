# Finds LLVM and MLIR 22, and defines how the compiler's targets are built.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "warpsmith needs LLVM and MLIR 22, but found ${LLVM_PACKAGE_VERSION}. Set MLIR_DIR.")
endif()
find_program(MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

add_library(warpsmith_mlir INTERFACE)
target_include_directories(warpsmith_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
if(WARPSMITH_STATIC_LLVM)
  include(${PROJECT_SOURCE_DIR}/cmake/StaticLlvm.cmake)
else()
  target_link_libraries(warpsmith_mlir INTERFACE MLIR LLVM)
endif()
# Compiling a kernel spends its time inside LLVM and ptxas, so optimising our own passes would only slow the build.
target_compile_options(warpsmith_mlir INTERFACE -O0 -Wno-unused-parameter "SHELL:-Xclang -fno-pch-timestamp")

# Parsing MLIR's headers is most of a file's build time.
add_library(warpsmith_pch OBJECT ${PROJECT_SOURCE_DIR}/cmake/precompiled.cpp)
target_link_libraries(warpsmith_pch PRIVATE warpsmith_mlir)
# Neither line names the checkout's path, which would keep checkouts from sharing ccache's results.
target_precompile_headers(warpsmith_pch PRIVATE <cmake/precompiled.h>)
set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
# ccache hashes this file in place of the precompiled header, whose bytes depend on the checkout's path.
file(SHA256 ${PROJECT_SOURCE_DIR}/cmake/precompiled.h precompiled_hash)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/warpsmith_pch.dir/cmake_pch.hxx.pch.sum
     CONTENT "${precompiled_hash} ${LLVM_PACKAGE_VERSION}")

function(warpsmith_use_mlir target)
  target_link_libraries(${target} PUBLIC warpsmith_mlir)
  target_precompile_headers(${target} REUSE_FROM warpsmith_pch)
  # Executables too must match the precompiled header's -fPIC.
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()

# warpsmith_tablegen(TARGET FILE.td GENERATOR...) writes FILE.GENERATOR.inc for each mlir-tblgen generator.
function(warpsmith_tablegen target source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "FLAGS")
  file(RELATIVE_PATH stem ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  string(REGEX REPLACE "\\.td$" "" stem ${WARPSMITH_GENERATED_DIR}/${stem})
  cmake_path(GET stem PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  foreach(generator ${arg_UNPARSED_ARGUMENTS})
    set(output ${stem}.${generator}.inc)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${MLIR_TBLGEN} -gen-${generator} ${arg_FLAGS} -I ${PROJECT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIR}
              --write-if-changed ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output} -d ${output}.d
      DEPENDS ${source}
      DEPFILE ${output}.d)
    target_sources(${target} PRIVATE ${output})
  endforeach()
endfunction()
