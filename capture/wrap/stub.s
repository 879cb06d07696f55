# What the linker calls in place of one rocSHMEM function. It jumps, so the callee sees the program's own call.
# Each is an archive member of its own, because a release of rocSHMEM may lack the function.
    .text
    .globl __wrap_SYMBOL
    .hidden __wrap_SYMBOL
    .type __wrap_SYMBOL, @function
__wrap_SYMBOL:
    endbr64
    jmp *.Lslot(%rip)
    .size __wrap_SYMBOL, . - __wrap_SYMBOL

    .section .rodata
.Lname:
    .string "SYMBOL"

    .section verbatim_slots, "aw"
    .balign 8
.Lslot:
    .quad __real_SYMBOL, .Lname

    .globl verbatim_bind_stubs # an undefined symbol, to bring in bind.c
    .section .note.GNU-stack, "", @progbits
