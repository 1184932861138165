#include "record/device/node_observer.h"

#if defined(__x86_64__)

// XSAVE's area for the SSE, AVX and AVX-512 registers takes 2688 bytes, and its header at 512 must start out zero.
extern "C" __attribute__((naked)) void opscope_node_observer() {
  asm(R"(
    cmpl $0, opscope_node_followers(%rip)
    jne 1f
    ret
1:  push %rbp
    mov %rsp, %rbp
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push %\register
    .endr
    sub $2688, %rsp
    and $-64, %rsp
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    movq $0, \offset(%rsp)
    .endr
    mov $0xE6, %eax
    xor %edx, %edx
    xsave (%rsp)
    call opscope_observe_node
    mov $0xE6, %eax
    xor %edx, %edx
    xrstor (%rsp)
    lea -72(%rbp), %rsp
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp
    pop %\register
    .endr
    ret)");
}

const void* opscope::record::device::node_observer() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx") ? reinterpret_cast<const void*>(opscope_node_observer) : nullptr;
}

#else

const void* opscope::record::device::node_observer() { return nullptr; }

#endif
