package calls

import "github.com/verbatim-hpc/verbatim/replay/internal/plan"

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

// Forks reports whether the plan, as a C file, starts its own processes.
func (p *Planner) Forks() bool { return !p.NeedsLauncher() && len(p.layers) > 0 }

// startProcesses adds the step that gives each process its rank, once however many layers ask for it.
func (r *rank) startProcesses() {
	if r.pools == nil {
		r.pools = map[*plan.Class]*pool{} // Start's rank has no other use for pools, so this marks it as done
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
