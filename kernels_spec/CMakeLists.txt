# The model families are data, embedded so that the compiler is one file.
file(GLOB_RECURSE families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/families families/*.json)
set(embedded "")
foreach(family ${families})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS families/${family})
  file(READ families/${family} text)
  cmake_path(REMOVE_EXTENSION family)
  string(APPEND embedded "{\"${family}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${WARPSMITH_GENERATED_DIR}/kernels_spec/families.inc CONTENT "@embedded@" @ONLY)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS keys/type_names.txt)
file(READ keys/type_names.txt text)
file(CONFIGURE OUTPUT ${WARPSMITH_GENERATED_DIR}/kernels_spec/type_names.inc CONTENT "R\"(@text@)\"\n" @ONLY)

# Recipes register themselves and nothing refers to them, so all of the archive is linked.
warpsmith_sources(sources . json keys models models/quantization recipes)
add_library(warpsmith_spec_objects STATIC ${sources})
warpsmith_use_mlir(warpsmith_spec_objects)
target_link_libraries(warpsmith_spec_objects PUBLIC warpsmith_dialects)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)
if(WARPSMITH_STATIC_LLVM)
  find_library(PCRE2_ARCHIVE libpcre2-8.a HINTS ${PCRE2_LIBDIR} REQUIRED)
  set_property(TARGET PkgConfig::PCRE2 PROPERTY INTERFACE_LINK_LIBRARIES ${PCRE2_ARCHIVE})
endif()
target_link_libraries(warpsmith_spec_objects PRIVATE PkgConfig::PCRE2)
# These run for each byte of a file, or each module of a model. The precompiled header serves only unoptimised code.
set_source_files_properties(ir_limits.cpp json/json.cpp json/parser.cpp text_file.cpp models/formula.cpp
                            models/matrix.cpp models/tensor_headers.cpp
                            models/quantization/module_list.cpp models/quantization/modelopt.cpp
                            PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

add_library(warpsmith_spec INTERFACE)
target_link_libraries(warpsmith_spec INTERFACE "$<LINK_LIBRARY:WHOLE_ARCHIVE,warpsmith_spec_objects>")
