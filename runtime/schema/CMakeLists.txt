find_program(FLATC_PROGRAM flatc REQUIRED)

set(generated ${WARPSMITH_GENERATED_DIR}/runtime/schema)
add_custom_command(
  OUTPUT ${generated}/bundle_generated.h
  COMMAND ${FLATC_PROGRAM} --cpp --cpp-std c++17 --scoped-enums --gen-object-api -o ${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/bundle.fbs
  DEPENDS bundle.fbs)

warpsmith_sources(sources .)
add_library(warpsmith_schema STATIC ${sources} ${generated}/bundle_generated.h)
target_link_libraries(warpsmith_schema PUBLIC absl::statusor absl::strings)
