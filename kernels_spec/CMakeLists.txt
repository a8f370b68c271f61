# Recipes register themselves and nothing refers to them, so all of the archive is linked.
warpsmith_sources(sources . recipes)
add_library(warpsmith_spec_objects STATIC ${sources})
warpsmith_use_mlir(warpsmith_spec_objects)

add_library(warpsmith_spec INTERFACE)
target_link_libraries(warpsmith_spec INTERFACE "$<LINK_LIBRARY:WHOLE_ARCHIVE,warpsmith_spec_objects>")
