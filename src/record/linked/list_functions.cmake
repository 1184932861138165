# Writes OUTPUT, the part of the static recorder that tells of the program around it: a weak reference to each function
# of ggml and its runtimes that the sources in SOURCE_DIR name, and the ELF note through which that list is found.
file(GLOB sources ${SOURCE_DIR}/ggml/* ${SOURCE_DIR}/serving/* ${SOURCE_DIR}/device/* ${SOURCE_DIR}/cuda/* ${SOURCE_DIR}/vulkan/*.cpp)
set(names)
foreach(source IN LISTS sources)
  file(READ ${source} text)
  string(REGEX MATCHALL "\"(ggml_|llama_|whisper_|new_sd_ctx|_Z15pretty_progress|_ZN11ModelLoader|GOMP_barrier|__kmpc_barrier)[A-Za-z0-9_]*\"" found "${text}")
  list(APPEND names ${found})
endforeach()
list(REMOVE_DUPLICATES names)

set(lines ".pushsection .data.rel.ro,\"aw\"" ".balign 8" ".globl opscope_linked_functions" "opscope_linked_functions:")
foreach(quoted IN LISTS names)
  string(REPLACE "\"" "" name ${quoted})
  list(APPEND lines ".weak ${name}" ".pushsection .rodata" "1: .asciz ${quoted}" ".popsection" ".quad 1b, ${name}")
endforeach()
list(APPEND lines ".quad 0, 0" ".hidden opscope_linked_functions" ".popsection" ".pushsection .note.opscope,\"a\",%note" ".balign 4"
  ".long 8, 4, 2" ".asciz \"opscope\"" ".long opscope_linked_functions - ." ".popsection")
list(JOIN lines "\n" text)
file(WRITE ${OUTPUT} "asm(R\"(\n${text}\n)\");\n")
