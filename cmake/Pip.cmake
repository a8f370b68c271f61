# What a build by pip needs before project(): it reads no preset, and nobody has run scripts/install.

option(WARPSMITH_CHECK_PACKAGES "Stop if a Debian or Ubuntu package that the build needs is missing" ON)
if(WARPSMITH_CHECK_PACKAGES)
  set(groups runtime)
  if(WARPSMITH_BUILD_COMPILER)
    list(APPEND groups compiler)
  endif()
  # Any other Python comes with its headers.
  file(REAL_PATH ${Python_EXECUTABLE} python)
  if(python MATCHES "^/usr/bin/")
    list(APPEND groups python)
  endif()
  execute_process(COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/scripts/install --check ${groups} RESULT_VARIABLE failed
                  ERROR_VARIABLE advice)
  if(failed)
    # CMake wraps a line unless it is indented.
    string(REPLACE "\n" "\n " advice " ${advice}")
    message(FATAL_ERROR "${advice}If you have them from elsewhere, set CMAKE_ARGS=-DWARPSMITH_CHECK_PACKAGES=OFF.")
  endif()
endif()

# pip sets CXX to whatever built Python. The compiler's sources need Clang.
find_program(CLANG_PROGRAM clang++-22)
if(CLANG_PROGRAM AND NOT CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER clang-22)
  set(CMAKE_CXX_COMPILER clang++-22)
endif()
