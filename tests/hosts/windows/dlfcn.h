// Lets the fake CUDA driver and its host be built for Windows, where the driver is nvcuda.dll.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define dlopen(name, flags) ((void*)LoadLibraryA("nvcuda.dll"))
#define dlsym(library, name) ((void*)GetProcAddress((HMODULE)(library), name))
