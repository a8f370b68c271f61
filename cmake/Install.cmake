# What `cmake --install` and a wheel hold. Everything finds the rest by relative paths, so the prefix may be moved.

include(CMakePackageConfigHelpers)

install(TARGETS warpsmith_runtime EXPORT warpsmith DESTINATION lib)
install(TARGETS warpsmith_simulator DESTINATION lib)
install(TARGETS warpsmith-run DESTINATION bin)
install(FILES runtime/include/warpsmith.h runtime/include/warpsmith_simulator.h DESTINATION include)

install(EXPORT warpsmith NAMESPACE warpsmith:: FILE warpsmithConfig.cmake DESTINATION lib/cmake/warpsmith)
write_basic_package_version_file(warpsmithConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/warpsmithConfigVersion.cmake DESTINATION lib/cmake/warpsmith)
configure_file(cmake/warpsmith.pc.in warpsmith.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/warpsmith.pc DESTINATION lib/pkgconfig)

# Abseil's libraries are shipped, so its licence is too.
install(FILES /usr/share/doc/libabsl-dev/copyright DESTINATION share/licenses/abseil OPTIONAL)
install(FILES /usr/share/common-licenses/Apache-2.0 DESTINATION share/licenses/abseil OPTIONAL)

if(WARPSMITH_BUILD_COMPILER)
  # LLVM and MLIR stay where the system has them.
  set(tools warpsmith warpsmith-opt warpsmith-lsp)
  set_target_properties(${tools} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${LLVM_LIBRARY_DIR}")
  install(TARGETS ${tools} DESTINATION bin)
endif()
