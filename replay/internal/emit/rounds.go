package emit

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
)

// MostSeconds is how long a program that is given no argument goes on starting rounds. A round may take microseconds or
// seconds, and a program that finds no fault must still end soon.
const MostSeconds = 10

// TimeIsUp is the C condition that no further round is to start. Ranks may disagree about it.
const TimeIsUp = "(seconds && time(NULL) - began >= seconds)"

// Repetition is how a program repeats itself. A command-line argument overrides Rounds and MostSeconds, and 0 repeats
// without end.
type Repetition struct {
	Rounds int
	// Forks runs each round in a new process, for a library that cannot be initialised twice in one.
	Forks bool
	// Barrier, if set, is a function that is called after memory is refilled, so that no peer accesses that too early.
	Barrier string
	// Ending is a statement that ends a round on all ranks together. It ends the loop too, after a fault or once
	// TimeIsUp.
	Ending string
}

const (
	everyRound = "for (long round = 0, began = time(NULL); round < rounds || rounds == 0; round++)"

	tellWhere = `static void tell_where(long round) {
    char host[256] = "";
    time_t now = time(NULL);
    gethostname(host, sizeof host - 1);
    printf("that was round %ld on %s, at %s", round + 1, host, ctime(&now)), fflush(stdout);
}`
	forkRounds = `/* Returns in a new process for each round. */
static void fork_rounds(long rounds, long seconds) {
    ` + everyRound + ` {
        int status;
        if (fork() == 0) return;
        if (wait(&status) < 0 || status != 0) tell_where(round), exit(1);
        if ` + TimeIsUp + ` break;
    }
    exit(0);
}`
)

// countRounds returns the first statements of a program that repeats itself.
func (p *printer) countRounds() []statement {
	p.need(tellWhere)
	p.include("time.h", "unistd.h")
	first := []statement{{text: fmt.Sprintf("long rounds = argc > 1 ? atol(argv[1]) : %d, seconds = argc > 1 ? 0 : %d;", p.Repetition.Rounds, MostSeconds)}}
	if p.Repetition.Forks {
		p.need(forkRounds)
		first = append(first, statement{text: "fork_rounds(rounds, seconds);"})
	}
	return first
}

// rounds returns the program as a loop. Memory is allocated once but refilled in each round, since a lost transfer
// would go unnoticed if its destination still held the previous round's result.
func (p *printer) rounds() []statement {
	setups, fills := make([][]statement, len(p.Begins)), make([][]plan.Step, len(p.Begins))
	for rank, steps := range p.Begins {
		for _, step := range steps {
			call, isCall := step.(*plan.Call)
			if _, isStore := step.(*plan.Store); isStore || isCall && call.EachRound {
				fills[rank] = append(fills[rank], step)
			} else {
				setups[rank] = append(setups[rank], p.steps([]plan.Step{step})...)
			}
		}
		if p.Repetition.Barrier != "" {
			fills[rank] = append(fills[rank], &plan.Call{Function: p.Repetition.Barrier})
		}
	}
	round := []statement{{text: "int before = faults;"}}
	if p.Failing != "" {
		round = append(round, statement{text: "catch_death();"})
	}
	round = append(round, p.ranks(fills)...)
	round = append(round, statement{text: "if (faults && !before) tell_where(round);"}, statement{text: p.Repetition.Ending})
	return append(merge(setups), nested(statement{text: everyRound}, round))
}
