/* A job to follow for long: ROUNDS rounds, each after a sleep of PAUSE microseconds. The
 * messages of SHORT_ROUND lack their last item, so that a fault can single them out. */
#include "peers.h"

#include <unistd.h>

enum { COUNT = 16, TAG = 7 };

SCENARIO(steady) {
    for (int round = 1; round <= setting("ROUNDS", 100); round++) {
        int in[COUNT], out[COUNT];
        usleep(setting("PAUSE", 0));
        fill(out, COUNT, round);
        int count = round == setting("SHORT_ROUND", 0) ? COUNT - 1 : COUNT;
        ucs_status_ptr_t sent = ucp_tag_send_nbx(endpoints[right], out, count * sizeof *out, TAG, &plain);
        MUST(finish(ucp_tag_recv_nbx(worker, in, sizeof in, TAG, WHOLE_TAG, &plain)));
        MUST(finish(sent));
        expect_filled("message", in, count, round);
    }
}
