add_subdirectory(unit)
if(WARPSMITH_BUILD_COMPILER)
  add_subdirectory(lit)
endif()
