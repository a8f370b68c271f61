# Links the compiler's programs so that they need only glibc 2.34 and the libstdc++ of GCC 11.

# MLIR's exported targets all lead to the shared libLLVM, so the archives are named as files. The linker takes only the
# members that we refer to, and lld finds them in any order.
file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
# It defines main.
list(FILTER llvm_archives EXCLUDE REGEX MlirOptMain)
find_library(ZLIB_ARCHIVE libz.a REQUIRED)
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)
find_program(LLVM_NM llvm-nm HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

add_library(warpsmith_older_libc STATIC ${PROJECT_SOURCE_DIR}/compiler/tools/older_libc.cpp)
target_link_options(warpsmith_older_libc INTERFACE LINKER:--wrap=arc4random
                    LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)

target_link_libraries(warpsmith_mlir INTERFACE warpsmith_older_libc ${ZLIB_ARCHIVE} ${ZSTD_ARCHIVE})
# As options, the archives come before our objects on the command line.
target_link_options(warpsmith_mlir INTERFACE -fuse-ld=lld LINKER:--gc-sections ${llvm_archives})

# Of an inline function or a template, the linker keeps the first copy that it sees, and ours are not optimised. Asking
# for LLVM's symbols at the start brings its copies in first.
function(warpsmith_prefer_llvms_inlines program)
  set(libraries warpsmith_compiler warpsmith_dialects warpsmith_lowering warpsmith_spec_objects)
  list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  set(options ${CMAKE_CURRENT_BINARY_DIR}/${program}.undefined)
  add_custom_command(
    TARGET ${program} PRE_LINK
    COMMAND ${LLVM_NM} --undefined-only --just-symbol-name ${archives}
            | sed -En "s/^_Z[A-Z]*4(llvm|mlir)/--undefined=&/p" | sort -u > ${options}
    VERBATIM)
  target_link_options(${program} PRIVATE -Wl,@${options})
endfunction()
