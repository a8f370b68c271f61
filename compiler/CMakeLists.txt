warpsmith_sources(sources interpreter/numeric)
add_library(warpsmith_numeric STATIC ${sources})

warpsmith_sources(sources . backend bundle commands interpreter tuning verify)
add_library(warpsmith_compiler STATIC ${sources})
warpsmith_use_mlir(warpsmith_compiler)
target_link_libraries(warpsmith_compiler PUBLIC warpsmith_numeric warpsmith_spec warpsmith_lowering warpsmith_commands)
set_property(SOURCE pipeline.cpp PROPERTY COMPILE_DEFINITIONS WARPSMITH_COMPILER_VERSION="${PROJECT_VERSION}")

add_executable(warpsmith tools/warpsmith.cpp)
warpsmith_use_mlir(warpsmith)
target_link_libraries(warpsmith PRIVATE warpsmith_compiler)
# `verify` opens the simulator's library.
set_target_properties(warpsmith PROPERTIES BUILD_RPATH "$ORIGIN/../lib")

foreach(tool opt lsp)
  add_executable(warpsmith-${tool} tools/warpsmith_${tool}.cpp)
  warpsmith_use_mlir(warpsmith-${tool})
  target_link_libraries(warpsmith-${tool} PRIVATE warpsmith_compiler)
endforeach()
