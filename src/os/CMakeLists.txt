# The headers here name no system's types, and the folders implement them. The recorder with experiments links this
# too, so it needs only the standard library.
add_layer(os opscope_base ${CMAKE_DL_LIBS})
# It takes only the files that it needs, and has its own copy of the ELF reader.
set_target_properties(opscope_os PROPERTIES UNITY_BUILD OFF)
if(WIN32)
  find_package(SQLite3 REQUIRED)
  target_link_libraries(opscope_os PRIVATE SQLite::SQLite3)
  set_target_properties(opscope_os PROPERTIES UNITY_BUILD ${CMAKE_UNITY_BUILD})
endif()
