# Defines dlpar::io, dlpar::images, dlpar::tokenizer and dlpar::onnx where their libraries are found, and
# else lists those in dlpar_io_MISSING and its kin. The source tree and the installed package both call
# this, so a component depends on what the user's machine has, and not on what the packager's had.

# dlpar_need(TARGET WORDS FIND_PACKAGE_ARGUMENT...): adds to `libraries`, or to `missing`.
macro(dlpar_need target words)
  if(NOT TARGET ${target} AND ${ARGC} GREATER 2)
    find_package(${ARGN} QUIET)
  endif()
  if(TARGET ${target})
    list(APPEND libraries ${target})
  else()
    list(APPEND missing "${words}")
  endif()
endmacro()

macro(dlpar_define component)
  list(JOIN missing " and " missing)
  set(dlpar_${component}_MISSING "${missing}" PARENT_SCOPE)
  if(NOT missing AND NOT TARGET dlpar::${component})
    add_library(dlpar::${component} INTERFACE IMPORTED ${ARGN})
    target_link_libraries(dlpar::${component} INTERFACE dlpar::dlpar ${libraries})
  endif()
endmacro()

# dlpar_find_library(NAME HEADER LIBRARY [GLOBAL]): defines dlpar::NAME. On Debian, PCRE2 has no
# package file, and libzip's stops with an error unless libzip's programs are there.
function(dlpar_find_library name header library)
  string(TOUPPER ${name} prefix)
  find_path(${prefix}_INCLUDE_DIR ${header})
  find_library(${prefix}_LIBRARY ${library})
  if(${prefix}_INCLUDE_DIR AND ${prefix}_LIBRARY AND NOT TARGET dlpar::${name})
    add_library(dlpar::${name} UNKNOWN IMPORTED ${ARGN})
    set_target_properties(dlpar::${name} PROPERTIES IMPORTED_LOCATION "${${prefix}_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}")
  endif()
endfunction()

function(dlpar_add_io)
  set(libraries "")
  set(missing "")
  dlpar_find_library(libzip zip.h zip ${ARGN})
  dlpar_need(dlpar::libzip "libzip (Debian: libzip-dev)")
  dlpar_need(ZLIB::ZLIB "zlib (Debian: zlib1g-dev)" ZLIB)
  dlpar_need(nlohmann_json::nlohmann_json "nlohmann/json (Debian: nlohmann-json3-dev)"
    nlohmann_json 3.9)
  # It is part of glibc, but not of every C library.
  dlpar_need(Iconv::Iconv iconv Iconv)
  dlpar_define(io ${ARGN})
endfunction()

function(dlpar_add_images)
  set(libraries "")
  set(missing "")
  dlpar_need(JPEG::JPEG "libjpeg-turbo (Debian: libjpeg-dev)" JPEG)
  # 1.6.32 is the first that reads EXIF data.
  dlpar_need(PNG::PNG "libpng (Debian: libpng-dev)" PNG 1.6.32)
  dlpar_define(images ${ARGN})
endfunction()

# After dlpar_add_io.
function(dlpar_add_tokenizer)
  set(libraries "")
  set(missing "")
  dlpar_need(dlpar::io "${dlpar_io_MISSING}")
  dlpar_find_library(pcre2 pcre2.h pcre2-8 ${ARGN})
  dlpar_need(dlpar::pcre2 "PCRE2 (Debian: libpcre2-dev)")
  dlpar_define(tokenizer ${ARGN})
endfunction()

# Likewise. protozero is only headers, and has no package file.
function(dlpar_add_onnx)
  set(libraries "")
  set(missing "")
  dlpar_need(dlpar::io "${dlpar_io_MISSING}")
  find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
  if(PROTOZERO_INCLUDE_DIR AND NOT TARGET dlpar::protozero)
    add_library(dlpar::protozero INTERFACE IMPORTED ${ARGN})
    target_include_directories(dlpar::protozero INTERFACE "${PROTOZERO_INCLUDE_DIR}")
  endif()
  dlpar_need(dlpar::protozero "protozero (Debian: libprotozero-dev)")
  dlpar_define(onnx ${ARGN})
endfunction()
