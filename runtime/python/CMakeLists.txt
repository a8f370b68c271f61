# Assembles the package in build/python, as a folder that can be copied anywhere.

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${tvm_ffi}/include/tvm/ffi/c_api.h")
  message(STATUS "Leaving out the Python package: apache-tvm-ffi is not installed for ${Python_EXECUTABLE}")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/warpsmith)

# It calls only tvm-ffi's stable C functions, which that package has loaded by the time it is opened.
add_library(warpsmith_ffi MODULE binding.cpp)
target_include_directories(warpsmith_ffi SYSTEM PRIVATE ${tvm_ffi}/include)
target_link_libraries(warpsmith_ffi PRIVATE warpsmith_runtime)
set_target_properties(warpsmith_ffi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/lib CXX_VISIBILITY_PRESET hidden)
warpsmith_relocatable(warpsmith_ffi)
warpsmith_copy_abseil(warpsmith_core ${package}/lib package_libraries)

set(copies ${package}/lib/libwarpsmith.so.1)
add_custom_command(OUTPUT ${copies} COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:warpsmith_runtime> ${copies}
                   DEPENDS warpsmith_runtime)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/warpsmith warpsmith/*.py
     warpsmith/py.typed)
foreach(module ${modules})
  add_custom_command(
    OUTPUT ${package}/${module}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/warpsmith/${module} ${package}/${module}
    DEPENDS warpsmith/${module})
  list(APPEND copies ${package}/${module})
endforeach()
add_custom_target(warpsmith_python ALL DEPENDS ${copies} warpsmith_ffi)

# In a wheel, the package's folder is the installation prefix.
if(SKBUILD)
  install(TARGETS warpsmith_ffi DESTINATION lib)
  install(DIRECTORY warpsmith/ DESTINATION . PATTERN __pycache__ EXCLUDE)
  install(FILES _warpsmith_programs.py DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()
