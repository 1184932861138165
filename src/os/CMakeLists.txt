# The headers here name no system's types, and linux/ implements them. The recorder with experiments links this too, so
# it needs only the standard library.
add_layer(os opscope_base ${CMAKE_DL_LIBS})
# That recorder has its own copy of this one, and must find it apart from the rest.
set_source_files_properties(linux/elf_file.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
