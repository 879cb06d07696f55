/* A stand-in for the few calls of CUDA's driver that the tally of work needs. It runs nothing. Contexts and
 * streams are numbers, and a stream's context is its number's high half. */
#include <stdint.h>
#include <string.h>

enum { NEWER_THAN_THE_RECORDER = 99000 };

static uintptr_t current;

int cuCtxSetCurrent(uintptr_t context) {
    current = context;
    return 0;
}

int cuCtxGetCurrent(uintptr_t *context) {
    *context = current;
    return 0;
}

int cuStreamGetCtx(uintptr_t stream, uintptr_t *context) {
    *context = stream >> 32;
    return 0;
}

int cuStreamIsCapturing(uintptr_t stream, int *status) {
    (void)stream;
    *status = 0;
    return 0;
}

static int known_form(void) { return 0; }
static int newer_form(void) { return 0; }

/* It has every call, and only cuGraphLaunch has changed since the versions that the recorder knows. */
int cuGetProcAddress_v2(const char *name, void **found, int version) {
    *found =
        strcmp(name, "cuGraphLaunch") == 0 && version >= NEWER_THAN_THE_RECORDER ? newer_form : known_form;
    return 0;
}
