// The class `Image`: a program or library in memory, as this system's loader has laid it out.
#pragma once

#if defined(_WIN32)
#include "record/os/windows/image.h"
#else
#include "record/os/linux/image.h"
#endif
