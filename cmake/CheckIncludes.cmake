# Fails the build if a folder includes a header that the table in docs/architecture.md does not allow it.
# Run as a script, with ROOT set to the project's root.

set(forbidden_in_dialects "kernels_spec|lowering|compiler|runtime")
set(forbidden_in_kernels_spec "dialects/(tile|host)|lowering|compiler|runtime")
set(forbidden_in_lowering "kernels_spec|compiler|runtime")
set(forbidden_in_runtime "dialects|kernels_spec|lowering|compiler|llvm|mlir|torch|cuda")

foreach(folder dialects kernels_spec lowering runtime)
  file(GLOB_RECURSE sources RELATIVE ${ROOT} ${ROOT}/${folder}/*.h ${ROOT}/${folder}/*.cpp)
  foreach(source ${sources})
    file(STRINGS ${ROOT}/${source} lines REGEX "^#include [\"<](${forbidden_in_${folder}})[/._]")
    if(lines)
      message(SEND_ERROR "${source} may not have ${lines}")
    endif()
  endforeach()
endforeach()
