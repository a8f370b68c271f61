find_program(FLATC_PROGRAM flatc REQUIRED)

# FlatBuffers 1.12, as on Ubuntu 22.04, has an unused function that Clang 22 refuses. A mended copy shadows that header.
find_file(FLATBUFFERS_HEADER flatbuffers/flatbuffers.h REQUIRED)
file(READ ${FLATBUFFERS_HEADER} header)
string(REGEX REPLACE "(TableKeyComparator &other[)] {)[ \n]+buf_ = other.buf_;" "\\1" mended "${header}")
if(NOT mended STREQUAL header)
  file(CONFIGURE OUTPUT ${WARPSMITH_GENERATED_DIR}/flatbuffers/flatbuffers.h CONTENT "@mended@" @ONLY)
endif()

set(generated ${WARPSMITH_GENERATED_DIR}/runtime/schema)
add_custom_command(
  OUTPUT ${generated}/bundle_generated.h
  COMMAND ${FLATC_PROGRAM} --cpp --cpp-std c++17 --scoped-enums --gen-object-api -o ${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/bundle.fbs
  DEPENDS bundle.fbs)

warpsmith_sources(sources .)
add_library(warpsmith_schema STATIC ${sources} ${generated}/bundle_generated.h)
target_link_libraries(warpsmith_schema PUBLIC absl::statusor absl::strings)
