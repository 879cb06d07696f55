/* A job to follow for long: ROUNDS rounds, each after a sleep of PAUSE microseconds. */
#include "peers.h"

#include <unistd.h>

enum { COUNT = 16, TAG = 7 };

SCENARIO(steady) {
    for (int round = 1; round <= setting("ROUNDS", 100); round++) {
        int in[COUNT], out[COUNT];
        usleep(setting("PAUSE", 0));
        fill(out, COUNT, round);
        ucs_status_ptr_t sent = ucp_tag_send_nbx(endpoints[right], out, sizeof out, TAG, &plain);
        MUST(finish(ucp_tag_recv_nbx(worker, in, sizeof in, TAG, WHOLE_TAG, &plain)));
        MUST(finish(sent));
        expect_filled("message", in, COUNT, round);
    }
}
