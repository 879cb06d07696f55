/* Wraps completion callbacks. A legacy callback has no argument for data of ours, so each of the program's
 * callbacks gets a trampoline of its own. That is sure to call it, even after recording has stopped. */
#include <stdatomic.h>

#include "ucp.h"

enum { MOST_CALLBACKS = 256 };

static _Atomic word callbacks[MOST_CALLBACKS];

__attribute__((noinline)) static void run_callback(word request, word status, word third, word fourth,
                                                   int number) {
    word arguments[ABI_MAX_PARAMS] = {request, status, third, fourth};
    struct ucp_call event = {.call = {.arguments = arguments, .event.operation = OPERATION_ucp_callback}};
    ucp_await_registration(request);
    ucp_call_program(&event, ucp_prepare_callback, callbacks[number], arguments);
}

/* clang-format off */
#define SIXTEEN(each, high) each(high##0) each(high##1) each(high##2) each(high##3) each(high##4) each(high##5) \
    each(high##6) each(high##7) each(high##8) each(high##9) each(high##a) each(high##b) each(high##c) each(high##d) \
    each(high##e) each(high##f)
#define ALL(each) SIXTEEN(each, 0x0) SIXTEEN(each, 0x1) SIXTEEN(each, 0x2) SIXTEEN(each, 0x3) SIXTEEN(each, 0x4) \
    SIXTEEN(each, 0x5) SIXTEEN(each, 0x6) SIXTEEN(each, 0x7) SIXTEEN(each, 0x8) SIXTEEN(each, 0x9) SIXTEEN(each, 0xa) \
    SIXTEEN(each, 0xb) SIXTEEN(each, 0xc) SIXTEEN(each, 0xd) SIXTEEN(each, 0xe) SIXTEEN(each, 0xf)
#define DEFINE(number) static void trampoline_##number(word a, word b, word c, word d) { run_callback(a, b, c, d, number); }
#define LIST(number) trampoline_##number,
ALL(DEFINE)
static void (*const trampolines[MOST_CALLBACKS])(word, word, word, word) = {ALL(LIST)};
/* clang-format on */

/* `callbacks` is a hash table without a lock. If it is full, the callback is left unwrapped. */
word ucp_wrap_callback(word callback) {
    for (int tries = 0, at = callback / 16 % MOST_CALLBACKS; tries < MOST_CALLBACKS;
         tries++, at = (at + 1) % MOST_CALLBACKS) {
        word holder = callbacks[at];
        if (holder == callback ||
            (!holder && atomic_compare_exchange_strong(&callbacks[at], &holder, callback)) ||
            holder == callback)
            return (word)trampolines[at];
    }
    return callback;
}
