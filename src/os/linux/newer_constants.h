// Numbers of the kernel's that the headers of glibc 2.17, with which wheels are built, do not have yet. A kernel that
// does not know one refuses the call.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#ifndef F_OFD_SETLK
#define F_OFD_SETLK 37
#endif
#ifndef MFD_CLOEXEC
#define MFD_CLOEXEC 1
#endif
#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif
#ifndef O_TMPFILE
#define O_TMPFILE (020000000 | O_DIRECTORY)
#endif
