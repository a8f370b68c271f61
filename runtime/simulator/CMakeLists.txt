warpsmith_sources(sources . driver instructions machine numerics ptx)
add_library(warpsmith_simulator_objects OBJECT ${sources})
# Without contraction a simulated multiply and add round twice on every host.
target_compile_options(warpsmith_simulator_objects PRIVATE -ffp-contract=off -fno-math-errno -fno-rtti)
set_target_properties(warpsmith_simulator_objects PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# The runtime opens it on first use. Only tests link to it, for the controls of simulator.h.
add_library(warpsmith_simulator SHARED $<TARGET_OBJECTS:warpsmith_simulator_objects>)
