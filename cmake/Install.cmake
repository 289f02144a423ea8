include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/dlpar)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/dlparConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(DIRECTORY include/dlpar DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS dlpar EXPORT dlparTargets)
install(EXPORT dlparTargets NAMESPACE dlpar:: DESTINATION ${package_dir})
install(FILES cmake/dlparConfig.cmake cmake/dlparIo.cmake cmake/dlparMpi.cmake
  cmake/dlparCuda.cmake cmake/dlparImages.cmake
  ${PROJECT_BINARY_DIR}/dlparConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
