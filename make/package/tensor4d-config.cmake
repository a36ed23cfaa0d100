# find_package(tensor4d) gives the target tensor4d::tensor4d, the shared library.
if(NOT TARGET tensor4d::tensor4d)
  add_library(tensor4d::tensor4d SHARED IMPORTED)
  set_target_properties(tensor4d::tensor4d PROPERTIES
    IMPORTED_LOCATION "@LIBDIR@/libtensor4d.so.@VERSION@"
    IMPORTED_SONAME "libtensor4d.so.@ABI@"
    INTERFACE_INCLUDE_DIRECTORIES "@PREFIX@/include"
    INTERFACE_LINK_LIBRARIES m)
endif()
