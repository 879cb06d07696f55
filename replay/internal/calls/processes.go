package calls

import (
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/schema"
)

// forking is the C support for a program that needs no launcher and forks its ranks. They exchange notes, which are
// small messages under a numeric key, through shared memory.
const forking = `static struct note { volatile int ready; char bytes[4092]; } (*notes)[4096];
static void (*while_waiting)(void) = NULL;
static int start_processes(int count) {
    notes = (struct note (*)[4096])mmap(NULL, count * sizeof *notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int child = 1; child < count; child++) if (fork() == 0) return child;
    return 0;
}
static void stop_processes(void) { for (int status; wait(&status) > 0;) faults += status != 0; }
static void share_bytes(int key, const void *bytes, size_t length) {
    memcpy(notes[rank][key].bytes, bytes, length);
    __atomic_store_n(&notes[rank][key].ready, 1, __ATOMIC_SEQ_CST);
}
static char *learn_bytes(int owner, int key) {
    while (!__atomic_load_n(&notes[owner][key].ready, __ATOMIC_SEQ_CST)) if (while_waiting) while_waiting();
    return notes[owner][key].bytes;
}`

// A launcher's ranks may be on several nodes, so their notes travel by the library that was launched. A rank must call
// serve_peers whenever it waits, or its peers may never get its notes.
const (
	notesByMPI = `static MPI_Comm note_comm;
static char *(*notes)[4096];
static void (*while_waiting)(void) = NULL;
static void start_notes(void) { notes = calloc(ranks, sizeof *notes), MPI_Comm_dup(MPI_COMM_WORLD, &note_comm); }
static void share_bytes(int key, const void *bytes, size_t length) {
    void *copy = memcpy(malloc(length), bytes, length);
    MPI_Request sent;
    for (int to = 0; to < ranks; to++) MPI_Isend(copy, length, MPI_BYTE, to, key, note_comm, &sent), MPI_Request_free(&sent);
}
static void serve_peers(void) {
    MPI_Status s;
    int found, length;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, note_comm, &found, &s);
    if (found) MPI_Get_count(&s, MPI_BYTE, &length);
    if (found) MPI_Recv(notes[s.MPI_SOURCE][s.MPI_TAG] = malloc(length), length, MPI_BYTE, s.MPI_SOURCE, s.MPI_TAG, note_comm, &s);
}
static char *learn_bytes(int owner, int key) {
    while (!notes[owner][key]) while_waiting ? while_waiting() : serve_peers();
    return notes[owner][key];
}`
	servePeersInSHMEM = `int opal_progress(void) __attribute__((weak)); /* Open MPI may serve a peer's access only in this call */
static void serve_peers(void) { if (opal_progress) opal_progress(); }`
	notesBySHMEM = `static struct note { int ready; char bytes[4092]; } notes[4096];
static void (*while_waiting)(void) = NULL;
static void start_notes(void) { shmem_barrier_all(); }
static void share_bytes(int key, const void *bytes, size_t length) {
    memcpy(notes[key].bytes, bytes, length);
    __atomic_store_n(&notes[key].ready, 1, __ATOMIC_SEQ_CST);
}
` + servePeersInSHMEM + `
static char *learn_bytes(int owner, int key) {
    static char bytes[sizeof notes->bytes];
    while (!shmem_int_g(&notes[key].ready, owner)) while_waiting ? while_waiting() : serve_peers();
    shmem_getmem(bytes, notes[key].bytes, sizeof bytes, owner);
    return bytes;
}`
)

// noteSupport returns the C definitions of share_bytes and learn_bytes.
func (p *Planner) noteSupport() string {
	switch {
	case p.Forks():
		return forking
	case p.layers[schema.LayerMPI]:
		return notesByMPI
	}
	return notesBySHMEM
}

// Forks reports whether the plan, as a C file, starts its own processes.
func (p *Planner) Forks() bool { return !p.NeedsLauncher() && len(p.layers) > 0 }

// startProcesses adds the step that gives each process its rank, once however many layers ask for it.
func (r *rank) startProcesses() {
	if !r.hasStarted {
		r.hasStarted = true
		call := assignResult(r.helper("start_processes", plan.Number(int64(len(r.Ranks)))), RankVariable)
		if r.Forks() {
			call.Support = forking
		}
	}
}

// What a note is about.
const (
	noteOfWorker = iota
	noteOfMapping
	noteOfHandover
	noteOfCommunicator
	kindsOfNote
)

// noteKey returns the key of one of a rank's notes. Keys 0 and 1 are reserved for starting and stopping libraries. A
// subset's keys are consecutive, since its C file keeps the notes in an array.
func (p *Planner) noteKey(rank int, kind, number int64) plan.Arg {
	const reserved = 2
	key := number*kindsOfNote + kind
	if !p.IsSubset {
		return plan.Number(key + reserved)
	}
	keys := p.ranks[rank].keys
	if _, known := keys[key]; !known {
		keys[key] = int64(len(keys))
	}
	return plan.Number(keys[key] + reserved)
}
