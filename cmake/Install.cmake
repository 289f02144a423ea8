include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/dlpar)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/dlparConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(DIRECTORY include/dlpar DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS dlpar EXPORT dlparTargets)
install(EXPORT dlparTargets NAMESPACE dlpar:: DESTINATION ${package_dir})
install(FILES cmake/dlparConfig.cmake cmake/dlparIo.cmake cmake/dlparMpi.cmake
  cmake/dlparCuda.cmake cmake/check-kernels.sh cmake/dlparCompiled.cmake
  ${PROJECT_BINARY_DIR}/dlparConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# A parent project has its own.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME dlpar-${PROJECT_VERSION})
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/[.]git/" "${PROJECT_SOURCE_DIR}/build" "_cache/" "__pycache__")
  include(CPack)
endif()
