warpsmith_sources(sources . driver instructions machine numerics ptx)
add_library(warpsmith_simulator STATIC ${sources})
# Without contraction a simulated multiply and add round twice on every host.
target_compile_options(warpsmith_simulator PRIVATE -ffp-contract=off -fno-math-errno -fno-rtti)
set_target_properties(warpsmith_simulator PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
