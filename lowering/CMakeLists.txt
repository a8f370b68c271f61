file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(warpsmith_lowering STATIC ${sources})
target_link_libraries(warpsmith_lowering PUBLIC warpsmith_dialects)
warpsmith_use_mlir(warpsmith_lowering)
