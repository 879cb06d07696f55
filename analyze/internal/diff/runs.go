package diff

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Run is one execution of an operation that moves data.
type Run struct {
	Operation  *schema.Operation
	Seq, Site  int64 // of the call that created it
	started    int64 // the Seq of the call that started it
	Start, End int64
	peer       int64
	from, tag  int64 // of the message that it received
	done       bool
	sides      [2]content // by schema.Side
}

// content stands for the bytes of a source as it was given, or of a destination as it was left.
type content struct {
	digest uint64
	length int64
	part   schema.Part
	seen   bool
	unsure bool
}

func (c content) comparable(other content) bool {
	return c.seen && other.seen && !c.unsure && !other.unsure && c.part == other.part
}

// history is a process's runs, in the order in which they began.
type history struct {
	process    *schema.Process
	reader     *calls.Reader
	runs       []Run
	templates  map[int64]Run
	latestRuns map[int64]int // of persistent requests
	// watched is the index of the run whose snapshots and layouts are kept, or -1.
	watched   int
	watchSeq  int64
	snapshots [2][]schema.Snapshot
	layouts   [2]calls.Layout
}

func readHistory(trace *schema.Trace, process *schema.Process, watched int, watchSeq int64) (h *history, err error) {
	h = &history{process: process, templates: map[int64]Run{}, latestRuns: map[int64]int{}, watched: watched, watchSeq: watchSeq}
	if h.reader, err = calls.Open(trace, process); err != nil {
		return nil, err
	}
	return h, h.reader.Rows(func(event *schema.Event) error {
		if event.Phase&schema.PhaseEntry != 0 && event.Flags&(schema.FlagBeneath|schema.FlagQueued) == 0 {
			h.enter(event)
		}
		for i := range event.Snapshots {
			h.observe(&event.Snapshots[i], event.End)
		}
		for _, completion := range event.Completions {
			if at := h.find(completion.Request); at >= 0 && completion.Outcome != schema.OutcomeMatched {
				run := &h.runs[at]
				run.done, run.End, run.from, run.tag = true, max(run.End, event.End), completion.Source, completion.Tag
			}
		}
		return nil
	})
}

func (h *history) enter(event *schema.Event) {
	switch event.Operation.Kind {
	case schema.KindMessage, schema.KindPartitioned, schema.KindCollective, schema.KindLocal, schema.KindAccess:
		if event.Send.Segments+event.Recv.Segments == 0 || event.Polls > 0 {
			return
		}
		if event.Seq == h.watchSeq {
			h.layouts = [2]calls.Layout{h.reader.Segments(event, schema.SideSend), h.reader.Segments(event, schema.SideRecv)}
		}
		run := Run{Operation: event.Operation, Seq: event.Seq, Site: event.Site, started: event.Seq, Start: event.Start, End: event.Start, peer: event.Peer}
		if event.Operation.Form == schema.FormPersistent {
			h.templates[event.Seq] = run
		} else {
			h.runs = append(h.runs, run)
		}
	case schema.KindStart:
		for _, request := range event.List(schema.RoleRequests) {
			if run, known := h.templates[request]; known {
				run.started, run.Start, run.End = event.Seq, event.Start, event.Start
				h.latestRuns[request], h.runs = len(h.runs), append(h.runs, run)
			}
		}
	}
}

// find returns the index of the latest run of the operation that a call created, or -1.
func (h *history) find(seq int64) int {
	if at, persistent := h.latestRuns[seq]; persistent {
		return at
	}
	if at, found := slices.BinarySearchFunc(h.runs, seq, func(run Run, seq int64) int { return cmp.Compare(run.started, seq) }); found {
		return at
	}
	return -1
}

func (h *history) observe(snapshot *schema.Snapshot, now int64) {
	side, mark := schema.SideSend, schema.MarkInitial
	if snapshot.Side == schema.SideRecv {
		side, mark = schema.SideRecv, schema.MarkFinal
	}
	if snapshot.Side == schema.SideExposed || !snapshot.Has(mark) || snapshot.Part != schema.PartPayload && snapshot.Part != schema.PartFolded {
		return
	}
	at := h.find(snapshot.Owner)
	if at < 0 {
		return
	}
	c := &h.runs[at].sides[side]
	c.digest, c.length = c.digest+schema.Fold(snapshot.Digest, snapshot.Segment, int64(snapshot.Side)), c.length+snapshot.Length
	c.part, c.seen, c.unsure = snapshot.Part, true, c.unsure || snapshot.Marks&(schema.MarkUnreadable|schema.MarkUnsettled) != 0
	if side == schema.SideRecv {
		h.runs[at].End = max(h.runs[at].End, now)
	}
	if at == h.watched {
		h.snapshots[side] = append(h.snapshots[side], *snapshot)
	}
}

// strands splits the runs into the sequences that pair up between two histories. Threads take
// turns as they please, so then only the calls from one place are in a fixed order.
func (h *history) strands(threaded bool) map[string][]int {
	strands := map[string][]int{}
	for at, run := range h.runs {
		key := ""
		if site := h.reader.Sites[run.Site]; threaded {
			key = run.Operation.Name + " " + site.Function + " " + schema.Site{File: site.File, Line: site.Line}.String()
		}
		strands[key] = append(strands[key], at)
	}
	return strands
}
