package job

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/schema"
)

// pollLoop is the polls that a rank has made since its last other call.
type pollLoop struct {
	sites []int64
	// awaits is set if the latest new one tests a request, or is the progress that goes with such a test.
	awaits, tested bool
	// readOwnMemory is set if its last call did, and saw a write that is not known.
	readOwnMemory bool
}

const maxPollSites = 8

// notePassiveStint notes the program's own code before a call, in which it may have polled its memory.
func (r *rank) notePassiveStint(c *call) {
	kind, polls, loop := c.Operation.Kind, c.Operation.Form == schema.FormPoll, &r.pollLoop
	if kind == schema.KindCallback || c.Operation == schema.UCPArrival {
		// The program's code runs after these, not before.
		*loop = pollLoop{sites: loop.sites[:0]}
		r.owner.Ran(exposed.Stint{First: r.Now.Position + 2, Last: r.Now.Position + 2, End: c.event.End})
		return
	}
	stint := exposed.Stint{First: r.Now.Position, Last: r.Now.Position, End: c.Time, Continues: polls}
	stint.Watches, loop.readOwnMemory = loop.readOwnMemory, false
	stint.Idle = polls && slices.Contains(loop.sites, c.Site)
	switch {
	case !polls:
		*loop = pollLoop{sites: loop.sites[:0]}
	case !stint.Idle && len(loop.sites) < maxPollSites:
		// A loop that waits for a request makes progress between its tests.
		stint.Idle = kind == schema.KindProgress && loop.tested
		loop.sites, loop.awaits, loop.tested = append(loop.sites, c.Site), kind == schema.KindWait || stint.Idle, kind == schema.KindWait
	}
	if stint.Awaits = stint.Idle && loop.awaits; kind == schema.KindAccess && c.event.Send.Segments > 0 {
		stint.Signals = 1
	}
	r.owner.Ran(stint)
	// A row of failed polls stands for the code between them too.
	if c.event.Polls > 1 {
		r.owner.Ran(exposed.Stint{First: r.Now.Position + 1, Last: r.Now.Position + 1, End: c.event.End, Idle: true, Awaits: loop.awaits, Continues: true})
	}
	if kind == schema.KindWait && c.event.Phase == schema.PhaseWhole && c.event.Polls == 0 {
		*loop = pollLoop{sites: loop.sites[:0]}
	}
}
