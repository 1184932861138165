find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
find_library(YAML_LIBRARY yaml-cpp REQUIRED)

add_layer(flags opscope_os opscope_privacy)
target_link_libraries(opscope_flags PRIVATE ${YAML_LIBRARY})
target_include_directories(opscope_flags SYSTEM PRIVATE ${TOML_INCLUDE_DIR})

# The shipped registries and presets are part of the command.
foreach(kind IN ITEMS registries presets)
  file(GLOB paths CONFIGURE_DEPENDS ${kind}/*.toml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(entries "")
  foreach(path IN LISTS paths)
    cmake_path(GET path STEM name)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"toml(${text})toml\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT shipped_${kind}.inc CONTENT "@entries@" @ONLY)
endforeach()
target_include_directories(opscope_flags PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

if(APPLE)
  # toml++ takes this from <cfloat>, which in Zig's copy of the system's headers does not define it.
  set_source_files_properties(toml.cpp PROPERTIES COMPILE_DEFINITIONS FLT_RADIX=__FLT_RADIX__)
endif()
