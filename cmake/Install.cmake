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

include(${CMAKE_CURRENT_LIST_DIR}/Notices.cmake)

if(WARPSMITH_BUILD_COMPILER)
  install(TARGETS warpsmith warpsmith-opt warpsmith-lsp DESTINATION bin)
endif()
