find_package(absl REQUIRED GLOBAL)
find_package(Threads REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/Abseil.cmake)

add_subdirectory(schema)
add_subdirectory(simulator)

warpsmith_sources(sources core driver)
add_library(warpsmith_core STATIC ${sources})
target_link_libraries(warpsmith_core PUBLIC warpsmith_schema absl::cleanup Threads::Threads
                                            ${CMAKE_DL_LIBS})
add_dependencies(warpsmith_core warpsmith_simulator)
# A launch loops over a few axes and arguments at a time, where unrolled and vector loops only cost.
target_compile_options(warpsmith_core PRIVATE -fno-unroll-loops -fno-tree-vectorize)
set_target_properties(warpsmith_core PROPERTIES CXX_VISIBILITY_PRESET hidden)

warpsmith_sources(sources commands harness)
add_library(warpsmith_commands STATIC ${sources})
target_link_libraries(warpsmith_commands PUBLIC warpsmith_core absl::str_format)

add_executable(warpsmith-run tool/main.cpp)
target_link_libraries(warpsmith-run PRIVATE warpsmith_commands)

add_library(warpsmith_runtime SHARED api/c_api.cpp api/simulator_api.cpp)
target_link_libraries(warpsmith_runtime PRIVATE warpsmith_core)
target_include_directories(warpsmith_runtime INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                       $<INSTALL_INTERFACE:include>)
target_link_options(warpsmith_runtime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(warpsmith_runtime PROPERTIES OUTPUT_NAME warpsmith EXPORT_NAME warpsmith SOVERSION 1
                                                   CXX_VISIBILITY_PRESET hidden)

target_compile_definitions(warpsmith_commands PRIVATE WARPSMITH_VERSION="${PROJECT_VERSION}")
target_compile_definitions(warpsmith_runtime PRIVATE WARPSMITH_VERSION="${PROJECT_VERSION}")

warpsmith_relocatable(warpsmith-run)
warpsmith_relocatable(warpsmith_runtime)
warpsmith_copy_abseil(warpsmith_commands ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} abseil_libraries)
install(FILES ${abseil_libraries} DESTINATION lib)

# tests/compatibility reads the ABI from the debug information, in a version that libabigail understands.
target_compile_options(warpsmith_runtime PRIVATE -gdwarf-4)

foreach(name route moe_layer)
  add_executable(example_${name} examples/${name}.c)
  target_link_libraries(example_${name} PRIVATE warpsmith_runtime)
  set_target_properties(example_${name} PROPERTIES C_STANDARD 11 OUTPUT_NAME ${name}
                                                   RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()

add_subdirectory(python)
