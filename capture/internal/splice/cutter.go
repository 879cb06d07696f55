package splice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

// cutter writes one process's part of a stretch.
type cutter struct {
	*plan
	survey  *survey
	history *History
	input   *schema.Payloads
	output  *schema.Writer

	numbers     []int64 // of the last operation on each lane
	seen        int64   // the last Seq that an earlier stretch had
	first, last int64   // the Seq of the plan's barriers
	epochEnd    int64   // that of the barrier at which the last stretch ended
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

func cut(dir string, trace *schema.Trace, p *plan, s *survey) (c *cutter, err error) {
	c = &cutter{
		plan: p, survey: s, seen: p.cursor.seqs[s.process.Name], inWindows: p.windows && p.first == 0, needed: s.lastSeq + 1,
		numbers: make([]int64, len(s.lanes)+1), entered: map[int64]bool{}, requests: map[int64]bool{}, unseen: map[int64]bool{},
		persistent: map[int64]bool{},
	}
	for i, l := range s.lanes {
		c.numbers[i+1] = s.extents[l].discarded
	}
	for seq, number := range map[*int64]int64{&c.first: p.first, &c.last: p.last, &c.epochEnd: p.cursor.barrier} {
		b, _ := s.barrier(number)
		*seq = b.seq
	}
	sites, err := trace.Sites(s.process)
	if err != nil {
		return nil, err
	}
	if c.history, err = s.history(); err != nil {
		return nil, err
	}
	if c.input, err = trace.Payloads(s.process); err != nil {
		return nil, err
	}
	if c.output, err = schema.Create(dir, s.process.Name); err != nil {
		return nil, err
	}
	defer c.output.Abandon()
	c.output.SetJobSize(s.process.Size)
	if err := c.writePrologue(); err != nil {
		return nil, err
	}
	if err := each(trace, s.process, c.take); err != nil {
		return nil, err
	}
	byID := func(a, b schema.Site) int { return cmp.Compare(a.ID, b.ID) }
	err = c.output.Close(c.manifest(), slices.SortedFunc(maps.Values(sites), byID))
	c.history, c.requests, c.input, c.output = nil, nil, nil, nil
	return c, err
}

func (c *cutter) manifest() schema.Process {
	process := *c.survey.process
	process.UCP, process.Omissions.SummaryBytes, process.Omissions.Operations = nil, 0, max(c.survey.operations-c.operations, 0)
	if !c.final {
		// As far as the stretch goes, it is a whole job, and not the one that it was cut from.
		process.Ending, process.Omissions.Operations = schema.EndingFinalized, 0
		process.Job = strings.TrimSpace(fmt.Sprint(process.Job, " stretch=", c.cursor.stretches))
	}
	return process
}

// writePrologue defines all communicators in an order that every member shares, which is how the
// checker tells them apart.
func (c *cutter) writePrologue() error {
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
	for request, op := range c.history.Messages.Pending {
		c.noteUnseen(request, op.Destination)
	}
	return c.writeRelics(false)
}

func (c *cutter) writeRelics(ofWindows bool) error {
	var relics []relic
	for owner, held := range c.history.Relics {
		if (held[0].Window != 0 || owner.Epoch != "") == ofWindows {
			relics = append(relics, held...)
		}
	}
	slices.SortFunc(relics, func(a, b relic) int { return cmp.Compare(a.Serial, b.Serial) })
	for _, r := range relics {
		r.Event.Operation = schema.Lookup(r.Name)
		if err := c.output.Write(&r.Event); err != nil {
			return err
		}
	}
	return nil
}

func (c *cutter) noteUnseen(request, destination int64) {
	if c.history.Exposure.holds(destination) {
		c.unseen[request] = true
	}
}

func (c *cutter) take(original *schema.Event) error {
	event, h := *original, c.history
	if event.Seq == c.first && event.Phase&schema.PhaseEntry != 0 {
		if err := c.writeRelics(true); err != nil {
			return err
		}
		c.inWindows = true
	}
	if event.Operation.Kind == schema.KindDefinition {
		keep := c.keepsDefinition(&event)
		if h.follow(original); keep {
			return c.output.Write(&event)
		}
		return nil
	}
	posted := len(h.Messages.log.steps)
	keep := c.entered[event.Seq]
	if event.Phase&schema.PhaseEntry != 0 {
		keep = c.keepsCall(&event, posted)
	}
	if delete(c.entered, event.Seq); keep && event.Phase == schema.PhaseEntry {
		c.entered[event.Seq] = true
	}
	err := c.sift(&event)
	h.follow(original)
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

func (c *cutter) keepsDefinition(event *schema.Event) bool {
	h := c.history
	switch {
	case isApart(event), event.Operation == schema.DefineComm, event.Operation == schema.Undefine && h.Comms[event.Handle] != nil:
		return false
	case event.Operation == schema.DefineWindow:
		return c.inWindows && h.Comms[event.Object] != nil
	case event.Operation == schema.DefineAllocation && event.Object != 0:
		return c.inWindows && h.Exposure.Windows[event.Object] != nil
	}
	return true
}

// keepsCall decides on a call that is entered, and takes out of it what is not kept. Its operations
// have the steps from that one on.
func (c *cutter) keepsCall(event *schema.Event, step int) bool {
	operation, isNew := event.Operation, event.Seq > c.seen
	_, open := c.survey.neverReturned[event.Seq]
	keep := false
	switch kind := operation.Kind; {
	case isApart(event):
	case kind == schema.KindStart:
		return c.keepStarts(event, step)
	case kind == schema.KindMessage && operation.Form == schema.FormPersistent:
		keep = true
	case kind == schema.KindMessage && operation.Takes(schema.RoleMessage):
		keep = c.requests[event.Handle]
	case isPaired(operation):
		keep = c.keepHalves(event, step)
	case concernsWindows(operation):
		keep, c.accesses = c.inWindows, c.accesses || kind == schema.KindAccess
		if keep && event.Seq < c.epochEnd && movesData(event) {
			c.repeated++
		}
	case kind == schema.KindPartitioned:
	case kind == schema.KindFinalize || open:
		keep = c.final
	default:
		keep = isNew && kind != schema.KindProbe || kind == schema.KindWait && event.Result == 0 && !c.isIdleWait(event)
	}
	if keep && movesData(event) {
		c.operations++
	}
	if keep && (isPaired(operation) || event.Send.Segments+event.Recv.Segments > 0) {
		c.requests[event.Seq] = true
		if operation.Form == schema.FormPersistent {
			c.persistent[event.Seq] = true
		}
	} else if !keep && event.Recv.Segments > 0 && operation.Kind != schema.KindWatch && operation.Form != schema.FormPersistent {
		c.noteUnseen(event.Seq, event.Recv.Address)
	}
	return keep
}

func (c *cutter) isIdleWait(event *schema.Event) bool {
	return !slices.ContainsFunc(event.List(schema.RoleRequests), func(request int64) bool { return c.requests[request] })
}

// A pending operation keeps its part of the journal for so many later calls. One that listens for ever must not keep it all.
const patientCalls = 1024

// halvesOf returns which halves of a step the stretch has, and whether an earlier one had the other.
func (c *cutter) halvesOf(seq int64, index int) (kept [2]bool, earlier bool) {
	step := c.survey.steps[index]
	_, unmatched := c.survey.asked[index]
	if !step.over && c.survey.lastSeq-seq < patientCalls {
		c.needed = min(c.needed, seq)
	}
	for half, lane := range step.lanes {
		if lane == 0 {
			// It pairs with nothing, or with something that is not known.
			kept[half] = step.lanes == [2]int32{} && (step.over && seq > c.seen || !step.over && c.final) || unmatched && c.final && half == receiving
			continue
		}
		c.numbers[lane]++
		own := c.survey.lanes[lane-1].Channel
		number, sp := c.numbers[lane], c.spans[own]
		kept[half], earlier = sp.floor < number && number <= sp.ceiling, earlier || number <= c.cursor.channels[own]
		if step.over && number > max(sp.floor, sp.ceiling) {
			c.needed = min(c.needed, seq)
		}
	}
	return kept, earlier
}

func (c *cutter) keepHalves(event *schema.Event, step int) bool {
	kept, earlier := c.halvesOf(event.Seq, step)
	// The barriers between the first and the last order the accesses.
	if c.inWindows && c.history.barrierOf(event) != 0 && c.survey.steps[step].over {
		return true
	}
	if event.Operation.Kind == schema.KindMessage && kept[sending] != kept[receiving] {
		if kept[sending] && event.Recv.Segments > 0 {
			c.noteUnseen(event.Seq, event.Recv.Address)
		}
		*[]*schema.Buffer{&event.Send, &event.Recv}[slices.Index(kept[:], false)] = schema.Buffer{}
		if earlier {
			c.repeated++
		}
	}
	return kept[sending] || kept[receiving]
}

// keepStarts leaves a call with the requests whose runs are kept.
func (c *cutter) keepStarts(event *schema.Event, step int) bool {
	m, requests := &c.history.Messages, []int64{}
	for _, request := range event.List(schema.RoleRequests) {
		keep := c.requests[request] // a persistent collective goes with the call that made it
		if template := m.Templates[request]; template != nil && m.Pending[request] == nil {
			kept, _ := c.halvesOf(event.Seq, step)
			if step, keep = step+1, kept[sending] || kept[receiving]; !keep {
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

// A buffer may be looked at for this many completions after its own.
const lateCompletions = 64

// sift leaves an event with the snapshots and completions of what is kept, and copies their bytes.
func (c *cutter) sift(event *schema.Event) error {
	x := &c.history.Exposure
	looks := func(s *schema.Snapshot) bool {
		atExit := s.Has(schema.MarkAtExit)
		return c.inWindows && (event.Seq != c.first || atExit) && (event.Seq != c.last || !atExit)
	}
	if !c.inWindows || event.Seq == c.first {
		if err := x.absorb(event, c.input.Bytes, func(s *schema.Snapshot) bool { return c.windows && !looks(s) }); err != nil {
			return err
		}
	}
	var snapshots []schema.Snapshot
	for _, s := range event.Snapshots {
		if s.Side != schema.SideExposed && !c.requests[s.Owner] || s.Side == schema.SideExposed && (!looks(&s) || x.Regions[s.Owner] == nil) {
			continue
		}
		if s.Side == schema.SideExposed {
			if len(c.unseen) > 0 {
				s.Marks |= schema.MarkContested
			}
			recalled, err := x.Regions[s.Owner].recall(s, c.output.WritePayload)
			if snapshots = append(snapshots, recalled...); err != nil {
				return err
			}
		}
		if err := c.copyData(&s); err != nil {
			return err
		}
		snapshots = append(snapshots, s)
	}
	event.Snapshots, event.Completions = snapshots, c.siftCompletions(event.Completions)
	return nil
}

func (c *cutter) copyData(s *schema.Snapshot) error {
	if s.Data == schema.NoData {
		return nil
	}
	data, err := c.input.Bytes(s.Data, s.DataLength())
	if err == nil {
		s.Data, err = c.output.WritePayload(data)
	}
	return err
}

func (c *cutter) siftCompletions(completions []schema.Completion) (kept []schema.Completion) {
	for _, done := range completions {
		if delete(c.unseen, done.Request); !c.requests[done.Request] {
			continue
		}
		kept = append(kept, done)
		if done.Outcome == schema.OutcomeMatched || c.persistent[done.Request] {
			continue
		}
		if c.retired = append(c.retired, done.Request); len(c.retired) > lateCompletions {
			delete(c.requests, c.retired[0])
			c.retired = c.retired[1:]
		}
	}
	return kept
}
