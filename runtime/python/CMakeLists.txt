# Assembles the package in build/python, as a folder that can be copied anywhere.

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${tvm_ffi}/include/tvm/ffi/c_api.h" OR NOT Python_Development.Module_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "${Python_EXECUTABLE} lacks apache-tvm-ffi or its own headers")
  endif()
  message(STATUS "Leaving out the Python package: ${Python_EXECUTABLE} lacks apache-tvm-ffi or its own headers")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/warpsmith)

# It calls only tvm-ffi's stable C functions, which that package has loaded by the time it is opened.
add_library(warpsmith_ffi MODULE binding.cpp)
target_include_directories(warpsmith_ffi SYSTEM PRIVATE ${tvm_ffi}/include)
target_link_libraries(warpsmith_ffi PRIVATE warpsmith_runtime)
set_target_properties(warpsmith_ffi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/lib CXX_VISIBILITY_PRESET hidden)
warpsmith_relocatable(warpsmith_ffi)

# It keeps to Python's stable ABI, so one build serves every version.
add_library(warpsmith_direct_call MODULE direct_call.cpp torch_tensor.cpp)
target_include_directories(warpsmith_direct_call SYSTEM PRIVATE ${tvm_ffi}/include ${Python_INCLUDE_DIRS})
target_link_libraries(warpsmith_direct_call PRIVATE warpsmith_runtime)
# It calls nothing in libc, but auditwheel reads from that dependency which libc the wheel is for.
target_link_options(warpsmith_direct_call PRIVATE -Wl,--push-state,--no-as-needed,-lc,--pop-state)
warpsmith_relocatable(warpsmith_direct_call)
set_target_properties(warpsmith_direct_call PROPERTIES PREFIX "" OUTPUT_NAME _direct_call.abi3 INSTALL_RPATH "$ORIGIN/lib"
                                                       LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)

warpsmith_copy_abseil(warpsmith_core ${package}/lib package_libraries)

set(copies ${package}/lib/libwarpsmith.so.1 ${package}/lib/libwarpsmith_simulator.so)
add_custom_command(
  OUTPUT ${copies}
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:warpsmith_runtime> ${package}/lib/libwarpsmith.so.1
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:warpsmith_simulator> ${package}/lib
  DEPENDS warpsmith_runtime warpsmith_simulator)
set(type_names ${PROJECT_SOURCE_DIR}/kernels_spec/keys/type_names.txt)
configure_file(${type_names} ${package}/type_names.txt COPYONLY)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} warpsmith/*.py warpsmith_plugins/*.py
     py.typed)
foreach(module ${modules} _warpsmith_transformers.py)
  add_custom_command(
    OUTPUT ${PROJECT_BINARY_DIR}/python/${module}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${PROJECT_BINARY_DIR}/python/${module}
    DEPENDS ${module})
  list(APPEND copies ${PROJECT_BINARY_DIR}/python/${module})
endforeach()

# Servers find their plug-ins in a package's metadata, so the folder has that of the wheel.
set(metadata ${PROJECT_BINARY_DIR}/python/warpsmith-${PROJECT_VERSION}.dist-info)
# An earlier version's would announce each plug-in a second time.
file(GLOB earlier ${PROJECT_BINARY_DIR}/python/warpsmith-*.dist-info)
file(REMOVE_RECURSE ${metadata} ${earlier})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/pyproject.toml)
file(READ ${PROJECT_SOURCE_DIR}/pyproject.toml entry_points)
string(REGEX MATCHALL "entry-points[.][^\n]+\n[^\n]+\n" entry_points "${entry_points}")
string(REGEX REPLACE ";?entry-points[.]" "[" entry_points "${entry_points}")
string(REPLACE "\"" "" entry_points "${entry_points}")
file(WRITE ${metadata}/entry_points.txt "${entry_points}")
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: warpsmith\nVersion: ${PROJECT_VERSION}\n")

add_custom_target(warpsmith_python ALL DEPENDS ${copies} warpsmith_ffi warpsmith_direct_call)

# In a wheel, the package's folder is the installation prefix.
if(SKBUILD)
  install(TARGETS warpsmith_ffi DESTINATION lib)
  install(TARGETS warpsmith_direct_call DESTINATION .)
  install(DIRECTORY warpsmith/ DESTINATION . PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY warpsmith_plugins DESTINATION ${SKBUILD_PLATLIB_DIR} PATTERN __pycache__ EXCLUDE)
  install(FILES ${type_names} DESTINATION .)
  # The binding holds inline code from its headers.
  file(GLOB notices ${tvm_ffi}/../apache_tvm_ffi-*.dist-info/licenses/*)
  install(FILES ${notices} DESTINATION share/licenses/tvm-ffi)
  install(FILES _warpsmith_programs.py _warpsmith_transformers.py warpsmith.pth DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()
