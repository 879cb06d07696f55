#include "job.h"

#include "journal_writer.h"
#include "manifest.h"

static int running[LAYER_LIMIT];
static bool restartable;

void job_join(enum layer layer) {
    running[layer]++;
    if (layer == LAYER_UCP || layer == LAYER_OFI || layer == LAYER_DEVICE || layer == LAYER_NCCL)
        restartable = true;
    /* Cancel the note of an ending that job_leave may have written. */
    if (restartable)
        journal_note("ending", "%s", "");
}

void job_leave(enum layer layer) {
    bool counts_users = layer == LAYER_MPI || layer == LAYER_UCP || layer == LAYER_OFI;
    running[layer] = counts_users ? MAX(running[layer] - 1, 0) : 0;
    if (running[LAYER_MPI] || running[LAYER_SHMEM] || running[LAYER_UCP] || running[LAYER_OFI] ||
        running[LAYER_NCCL])
        return;
    if (restartable)
        journal_note("ending", "finalized");
    else
        recorder_finish("finalized");
}

bool job_runs(enum layer layer) { return running[layer] > 0; }

void job_announce(int rank, int size) {
    static bool announced;
    manifest_describe_software();
    if (announced)
        return;
    announced = recorder.has_communicated = true;
    recorder.job_size = size;
    journal_note("rank", "%d", rank);
    journal_note("size", "%d", size);
    journal_commit();
    journal_flush();
    if (rank == 0)
        recorder_say("recording %d rank%s to %s", size, size == 1 ? "" : "s", recorder.folder);
}
