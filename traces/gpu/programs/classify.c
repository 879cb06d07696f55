/* Says what the recorder makes of each GPU call that is named. It is linked with the recorder's objects. */
#include <stdio.h>

#include "recorder/device/hooks.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const struct hook *hook = hook_named(argv[i]);
        bool hides_stream = hook && hook->action >= ENQUEUE_CONFIGURED && hook->action <= ENQUEUE_ANYWHERE;
        if (hides_stream)
            printf("%s hooked\n", argv[i]);
        else if (hook)
            printf("%s hooked, stream %d\n", argv[i], hook->stream);
        else if (hook_name_is_gpu_call(argv[i]))
            printf("%s %s\n", argv[i], hook_is_missing(argv[i]) ? "unknown" : "harmless");
    }
    return 0;
}
