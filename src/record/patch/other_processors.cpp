// Capstone's table of processors refers to each one's decoder, 5 MB in all. These keep the unused ones out.
#include <capstone/capstone.h>

#define OPSCOPE_LEAVE_OUT(processor)                                  \
  extern "C" cs_err processor##_global_init() { return CS_ERR_ARCH; } \
  extern "C" cs_err processor##_option() { return CS_ERR_ARCH; }

#if defined(__x86_64__)
OPSCOPE_LEAVE_OUT(AArch64)
#else
OPSCOPE_LEAVE_OUT(X86)
#endif
OPSCOPE_LEAVE_OUT(ARM)
OPSCOPE_LEAVE_OUT(EVM)
OPSCOPE_LEAVE_OUT(M680X)
OPSCOPE_LEAVE_OUT(M68K)
OPSCOPE_LEAVE_OUT(Mips)
OPSCOPE_LEAVE_OUT(PPC)
OPSCOPE_LEAVE_OUT(Sparc)
OPSCOPE_LEAVE_OUT(SystemZ)
OPSCOPE_LEAVE_OUT(TMS320C64x)
OPSCOPE_LEAVE_OUT(XCore)
