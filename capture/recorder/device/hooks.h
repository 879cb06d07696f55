/* The GPU runtime calls that the recorder intercepts, and what it does about each. None of this needs the
 * lock. */
#ifndef VERBATIM_DEVICE_HOOKS_H
#define VERBATIM_DEVICE_HOOKS_H

#include "../../abi/abi.h"
#include "sync.h"

/* What an intercepted call does. */
enum action {
    WAIT_FOR_STREAM,
    QUERY_STREAM,
    WAIT_FOR_EVENT,
    QUERY_EVENT,
    WAIT_FOR_DEVICE,  /* the current one */
    WAIT_FOR_CONTEXT, /* the first argument, or the current one if that is null */
    RECORD_EVENT,
    ORDER_AFTER_EVENT,
    DESTROY_STREAM,
    ENQUEUE,
    ENQUEUE_GRAPH,
    ENQUEUE_CONFIGURED, /* the stream is in the structure that the first argument points to */
    ENQUEUE_EACH,       /* the first argument is an array of such structures, and the second counts them */
    ENQUEUE_ANYWHERE,   /* the stream is not known */
    UPLOAD,             /* a blocking copy to the device, whose last bytes may land after it returns */
    COPY,               /* a blocking copy in any direction, which within a device waits for nothing */
    COPY_OF_KIND,       /* its hipMemcpyKind gives the direction */
    FREE,
    TAKE_ERROR, /* hipGetLastError */
    PEEK_AT_ERROR,
    FIND_FUNCTION, /* cuGetProcAddress */
};

enum { NONE = -1 };

struct hook {
    const char *name;
    enum vendor_id vendor;
    enum action action;
    int stream;      /* its index among the arguments, or the structure's words; or NONE */
    bool per_thread; /* a null stream means the thread's default stream */
    int since;       /* the CUDA version from which cuGetProcAddress gives this form */
};

/* The hooks of hooks.def, followed by one whose name is NULL. */
extern const struct hook hooks[];

/* The hook with that name, or NULL. */
const struct hook *hook_named(const char *name);

/* Whether the name is spelt like a GPU runtime's function. It calls nothing in the C library. */
bool hook_name_is_gpu_call(const char *name);

/* Whether the name is spelt like that, but has no hook and is not listed in harmless.def. */
bool hook_is_missing(const char *name);

/* A wrapper passes on more words than any call takes: hipExtModuleLaunchKernel has 14. Callers clean the
 * stack, so the surplus does no harm. */
enum { HOOK_WORDS = 16 };
#define HOOK_PARAMETERS                                                                                      \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m,  \
        word n, word o, word p, double x, double y, double z, double w
#define HOOK_ARGUMENTS                                                                                       \
    (&(struct hook_arguments){{a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}, {x, y, z, w}})

struct hook_arguments {
    word words[HOOK_WORDS];
    double reals[4]; /* in case an unknown call takes floating-point arguments */
};

typedef word hook_function(HOOK_PARAMETERS);

static inline word hook_invoke(hook_function *function, const struct hook_arguments *arguments) {
    const word *a = arguments->words;
    const double *r = arguments->reals;
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
                    a[14], a[15], r[0], r[1], r[2], r[3]);
}

/* The body of every wrapper. */
word hook_intercept(const struct hook *hook, hook_function *next, const struct hook_arguments *arguments);

/* Makes one of the program's calls, updates the pending work (work.h) and tells the listeners (sync.h). */
word sync_forward(const struct hook *hook, hook_function *next, const struct hook_arguments *arguments);

#endif
