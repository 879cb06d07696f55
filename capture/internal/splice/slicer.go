package splice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

// slicer writes one process's part of a slice.
type slicer struct {
	*plan
	survey  *survey
	history *History
	input   *schema.Payloads
	output  *schema.Writer

	numbers     []int64 // of the last operation on each channel end
	seen        int64   // the last Seq that an earlier slice had
	first, last int64   // the Seq of the plan's barriers
	epochEnd    int64   // that of the barrier at which the last slice ended
	inWindows   bool    // between those barriers
	entered     map[int64]bool
	requests    map[int64]bool // that are kept, while they are pending and a little longer
	retired     []int64
	persistent  map[int64]bool
	// unseen has the requests that are left out, but write exposed memory.
	unseen map[int64]bool

	operations, repeated, needed int64
	accesses                     bool
}

func writeSlice(dir string, trace *schema.Trace, p *plan, s *survey) (c *slicer, err error) {
	c = &slicer{
		plan: p, survey: s, seen: p.cursor.seqs[s.process.Name], inWindows: p.windows && p.first == 0, needed: s.lastSeq + 1,
		numbers: make([]int64, len(s.ends)+1), entered: map[int64]bool{}, requests: map[int64]bool{}, unseen: map[int64]bool{},
		persistent: map[int64]bool{},
	}
	for i, l := range s.ends {
		c.numbers[i+1] = s.extents[l].discarded
	}
	c.first, c.last, c.epochEnd = s.barrier(p.first).seq, s.barrier(p.last).seq, s.barrier(p.cursor.barrier).seq
	sites, err := trace.Sites(s.process)
	if err != nil {
		return nil, err
	}
	c.history, err = s.history()
	if err != nil {
		return nil, err
	}
	c.input, err = trace.Payloads(s.process)
	if err != nil {
		return nil, err
	}
	c.output, err = schema.Create(dir, s.process.Name)
	if err != nil {
		return nil, err
	}
	defer c.output.Abandon()
	c.output.SetJobSize(s.process.Size)
	if err := c.writePrologue(); err != nil {
		return nil, err
	}
	if err := lower.ReadEvents(trace, s.process, c.take); err != nil {
		return nil, err
	}
	byID := func(a, b schema.Site) int { return cmp.Compare(a.ID, b.ID) }
	err = c.output.Close(c.manifest(), slices.SortedFunc(maps.Values(sites), byID))
	c.history, c.requests, c.input, c.output = nil, nil, nil, nil
	return c, err
}

func (c *slicer) manifest() schema.Process {
	process := *c.survey.process
	process.UCP, process.Omissions.SummaryBytes, process.Omissions.Operations = nil, 0, max(c.survey.operations-c.operations, 0)
	if !c.final {
		// As far as the slice goes, it is a whole job, and not the one that it was taken from.
		process.Ending, process.Omissions.Operations = schema.EndingFinalized, 0
		process.Job = strings.TrimSpace(fmt.Sprint(process.Job, " slice=", c.cursor.count))
	}
	return process
}

// writePrologue defines all communicators in an order that every member shares, which is how the
// checker tells them apart.
func (c *slicer) writePrologue() error {
	for _, identity := range c.comms {
		if own := c.survey.comms[identity]; own != nil {
			definition := own.Definition
			definition.Operation, definition.Object = schema.DefineComm, 0
			if err := c.output.Write(&definition); err != nil {
				return err
			}
		}
	}
	for request := range c.history.Messages.Templates {
		c.requests[request], c.persistent[request] = true, true
	}
	for request, o := range c.history.Messages.Pending {
		c.noteUnseen(request, o.Destination)
	}
	return c.writeLiveDefinitions(false)
}

func (c *slicer) writeLiveDefinitions(ofWindows bool) error {
	var definitions []liveDefinition
	for of, held := range c.history.Relics {
		if (held[0].Window != 0 || of.Epoch != "") == ofWindows {
			definitions = append(definitions, held...)
		}
	}
	slices.SortFunc(definitions, func(a, b liveDefinition) int { return cmp.Compare(a.Serial, b.Serial) })
	for _, r := range definitions {
		r.Event.Operation = schema.Lookup(r.Name)
		if err := c.output.Write(&r.Event); err != nil {
			return err
		}
	}
	return nil
}

func (c *slicer) noteUnseen(request, destination int64) {
	if c.history.Exposure.holds(destination) {
		c.unseen[request] = true
	}
}

func (c *slicer) take(original *schema.Event) error {
	event, h := *original, c.history
	if event.Seq == c.first && event.Phase&schema.PhaseEntry != 0 {
		if err := c.writeLiveDefinitions(true); err != nil {
			return err
		}
		c.inWindows = true
	}
	if event.Operation.Kind == schema.KindDefinition {
		keep := c.keepsDefinition(&event)
		if err := h.follow(original); err != nil || !keep {
			return err
		}
		return c.output.Write(&event)
	}
	posted := len(h.Messages.log.postings)
	keep := c.entered[event.Seq]
	if event.Phase&schema.PhaseEntry != 0 {
		keep = c.keepsCall(&event, posted)
	}
	delete(c.entered, event.Seq)
	if keep && event.Phase == schema.PhaseEntry {
		c.entered[event.Seq] = true
	}
	err := cmp.Or(c.filter(&event), h.follow(original))
	wasInWindows := c.inWindows
	if event.Seq == c.last && event.Phase&schema.PhaseExit != 0 {
		c.inWindows = false
	}
	switch {
	case err != nil:
		return err
	case keep:
		return c.output.Write(&event)
	case len(event.Snapshots)+len(event.Completions) > 0 || wasInWindows && len(h.Exposure.Windows) > 0:
		// It saw something of what is kept, or may have ordered accesses.
		return c.output.Write(&schema.Event{Seq: event.Seq, Phase: schema.PhaseWhole, Operation: schema.Omitted, Thread: event.Thread,
			Site: event.Site, Start: event.Start, End: event.End, Snapshots: event.Snapshots, Completions: event.Completions})
	}
	return nil
}

func (c *slicer) keepsDefinition(event *schema.Event) bool {
	h := c.history
	switch {
	case isLeftOut(event), event.Operation == schema.DefineComm, event.Operation == schema.Undefine && h.Comms[event.Handle] != nil:
		return false
	case event.Operation == schema.DefineWindow:
		return c.inWindows && h.Comms[event.Object] != nil
	case event.Operation == schema.DefineAllocation && event.Object != 0:
		return c.inWindows && h.Exposure.Windows[event.Object] != nil
	}
	return true
}

// keepsCall decides on a call that is entered, and takes out of it what is not kept. Its operations
// have the postings from that one on.
func (c *slicer) keepsCall(event *schema.Event, posting int) bool {
	operation, isNew := event.Operation, event.Seq > c.seen
	_, open := c.survey.neverReturned[event.Seq]
	keep := false
	switch kind := operation.Kind; {
	case isLeftOut(event):
	case kind == schema.KindStart:
		return c.keepStarts(event, posting)
	case kind == schema.KindMessage && operation.Form == schema.FormPersistent:
		keep = true
	case kind == schema.KindMessage && operation.Takes(schema.RoleMessage):
		keep = c.requests[event.Handle]
	case isPaired(operation):
		keep = c.keepHalves(event, posting)
	case concernsWindows(operation):
		keep, c.accesses = c.inWindows, c.accesses || kind == schema.KindAccess
		if keep && event.Seq < c.epochEnd && movesData(event) {
			c.repeated++
		}
	case kind == schema.KindPartitioned:
	case kind == schema.KindFinalize || open:
		keep = c.final
	default:
		awaitsKept := kind == schema.KindWait && event.Result == 0 && !c.isIdleWait(event)
		keep = isNew && kind != schema.KindProbe || awaitsKept
	}
	if keep && movesData(event) {
		c.operations++
	}
	writes := event.Recv.Segments > 0 && operation.Kind != schema.KindWatch && operation.Form != schema.FormPersistent
	if keep && (isPaired(operation) || event.Send.Segments+event.Recv.Segments > 0) {
		c.requests[event.Seq] = true
		if operation.Form == schema.FormPersistent {
			c.persistent[event.Seq] = true
		}
	} else if !keep && writes {
		c.noteUnseen(event.Seq, event.Recv.Address)
	}
	return keep
}

func (c *slicer) isIdleWait(event *schema.Event) bool {
	return !slices.ContainsFunc(event.List(schema.RoleRequests), func(request int64) bool { return c.requests[request] })
}

// A pending operation keeps its part of the journal for so many later calls. One that listens for ever must not keep it all.
const patientCalls = 1024

// halvesOf returns which halves of a posting the slice has, and whether an earlier one had the other.
func (c *slicer) halvesOf(seq int64, index int) (kept [2]bool, earlier bool) {
	posting := c.survey.postings[index]
	_, unmatched := c.survey.asked[index]
	if !posting.over && c.survey.lastSeq-seq < patientCalls {
		c.needed = min(c.needed, seq)
	}
	for half, channelEnd := range posting.ends {
		if channelEnd == 0 {
			// It pairs with nothing, or with something that is not known.
			isDue, tookUnknown := posting.over && seq > c.seen || !posting.over && c.final, unmatched && c.final && half == receiving
			kept[half] = posting.ends == [2]int32{} && isDue || tookUnknown
			continue
		}
		c.numbers[channelEnd]++
		own := c.survey.ends[channelEnd-1].Channel
		number, sp := c.numbers[channelEnd], c.spans[own]
		kept[half], earlier = sp.floor < number && number <= sp.ceiling, earlier || number <= c.cursor.channels[own]
		if posting.over && number > max(sp.floor, sp.ceiling) {
			c.needed = min(c.needed, seq)
		}
	}
	return kept, earlier
}

func (c *slicer) keepHalves(event *schema.Event, posting int) bool {
	kept, earlier := c.halvesOf(event.Seq, posting)
	// The barriers between the first and the last order the accesses.
	if c.inWindows && c.history.barrierOf(event) != 0 && c.survey.postings[posting].over {
		return true
	}
	if event.Operation.Kind == schema.KindMessage && kept[sending] != kept[receiving] {
		if kept[sending] && event.Recv.Segments > 0 {
			c.noteUnseen(event.Seq, event.Recv.Address)
		}
		if kept[sending] {
			event.Recv = schema.Buffer{}
		} else {
			event.Send = schema.Buffer{}
		}
		if earlier {
			c.repeated++
		}
	}
	return kept[sending] || kept[receiving]
}

// keepStarts leaves a call with the requests whose runs are kept.
func (c *slicer) keepStarts(event *schema.Event, posting int) bool {
	m, requests := &c.history.Messages, []int64{}
	for _, request := range event.List(schema.RoleRequests) {
		keep := c.requests[request] // a persistent collective goes with the call that made it
		if template := m.Templates[request]; template != nil && m.Pending[request] == nil {
			kept, _ := c.halvesOf(event.Seq, posting)
			posting, keep = posting+1, kept[sending] || kept[receiving]
			if !keep {
				c.noteUnseen(request, template.Destination)
			} else if template.Moves {
				c.operations++
			}
		}
		if keep {
			requests = append(requests, request)
		}
	}
	event.Args = nil
	event.SetList(schema.RoleRequests, requests...)
	return len(requests) > 0
}

// A buffer may be observed for this many completions after its own.
const lateCompletions = 64

// filter leaves an event with the snapshots and completions of what is kept, and copies their bytes.
func (c *slicer) filter(event *schema.Event) error {
	x := &c.history.Exposure
	isInSlice := func(s *schema.Snapshot) bool {
		atExit := s.Has(schema.MarkAtExit)
		isBefore, isAfter := event.Seq == c.first && !atExit, event.Seq == c.last && atExit
		return c.inWindows && !isBefore && !isAfter
	}
	if !c.inWindows || event.Seq == c.first {
		if err := x.applyChanges(event, c.input.Bytes, func(s *schema.Snapshot) bool { return c.windows && !isInSlice(s) }); err != nil {
			return err
		}
	}
	var snapshots []schema.Snapshot
	for _, s := range event.Snapshots {
		isOfWindow := s.Side == schema.SideExposed
		switch {
		case !isOfWindow && !c.requests[s.Owner], isOfWindow && (!isInSlice(&s) || x.Regions[s.Owner] == nil):
			continue
		case isOfWindow:
			if len(c.unseen) > 0 {
				s.Marks |= schema.MarkContested
			}
			changes, err := x.Regions[s.Owner].takeChanges(s, c.output.WritePayload)
			snapshots = append(snapshots, changes...)
			if err != nil {
				return err
			}
		}
		if err := c.copyData(&s); err != nil {
			return err
		}
		snapshots = append(snapshots, s)
	}
	event.Snapshots, event.Completions = snapshots, c.filterCompletions(event.Completions)
	return nil
}

func (c *slicer) copyData(s *schema.Snapshot) error {
	if s.Data == schema.NoData {
		return nil
	}
	data, err := c.input.Bytes(s.Data, s.DataLength())
	if err == nil {
		s.Data, err = c.output.WritePayload(data)
	}
	return err
}

func (c *slicer) filterCompletions(completions []schema.Completion) (kept []schema.Completion) {
	for _, done := range completions {
		delete(c.unseen, done.Request)
		if !c.requests[done.Request] {
			continue
		}
		kept = append(kept, done)
		if done.Outcome == schema.OutcomeMatched || c.persistent[done.Request] {
			continue
		}
		c.retired = append(c.retired, done.Request)
		if len(c.retired) > lateCompletions {
			delete(c.requests, c.retired[0])
			c.retired = c.retired[1:]
		}
	}
	return kept
}
