// Lets the tests' programs be built for Windows. They open only the CUDA driver, and look elsewhere only for the
// recorder.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define RTLD_DEFAULT GetModuleHandleA("opscope-recorder.dll")
#define dlopen(name, flags) ((void*)LoadLibraryA("nvcuda.dll"))
#define dlsym(library, name) ((void*)GetProcAddress((HMODULE)(library), name))
