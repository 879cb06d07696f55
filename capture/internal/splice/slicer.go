package splice

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Output receives one process's part of a slice. Its Bytes reads the payloads of the original events.
type Output interface {
	Write(*schema.Event) error
	Bytes(start, length int64) ([]byte, error)
	// These return the Data for a snapshot in the slice. CopyPayload takes a range of the original payloads, and
	// WritePayload new bytes.
	CopyPayload(start, length int64) (int64, error)
	WritePayload([]byte) (int64, error)
}

// Slicer writes one process's part of a slice.
//
//  1. A prologue defines what was live at the slice's start, except windows.
//  2. Each event is kept, trimmed to its kept operations, replaced by schema.Omitted, or dropped.
//  3. At the plan's barrier, the live windows and epochs are defined.
//
// Changes to a window before that barrier are collected, and added to the window's first snapshot in the slice.
type Slicer struct {
	*Plan
	survey  *Survey
	history *History
	output  Output

	lastOrdinal       []int64        // of each channel end, indexed like posting.ends
	barrierSeq        int64          // the Seq of the plan's barrier
	keepsRMANow       bool           // one-sided communication is kept from here on
	entered           map[int64]bool // the kept calls that have not returned, by Seq
	requests          map[int64]bool // the kept requests, until lateCompletions after their completion
	recentlyCompleted []int64
	persistent        map[int64]bool // the kept requests that are persistent
	// omittedWrites has the pending requests that are left out but write to exposed memory. While there are any, window
	// snapshots are marked as contested, since the slice cannot explain their changes.
	omittedWrites map[int64]bool

	operations int64 // counts the kept operations that move data
}

// NewSlicer writes the prologue, and returns a Slicer that is ready for the process's events.
func NewSlicer(p *Plan, s *Survey, output Output) (c *Slicer, err error) {
	c = &Slicer{
		Plan: p, survey: s, output: output, barrierSeq: s.outline.barrier(p.firstBarrier).seq, keepsRMANow: p.keepsWindows && p.firstBarrier == 0,
		lastOrdinal: make([]int64, len(s.ends)+1), entered: map[int64]bool{}, requests: map[int64]bool{}, omittedWrites: map[int64]bool{},
		persistent: map[int64]bool{},
	}
	for i, end := range s.ends {
		c.lastOrdinal[i+1] = s.outline.Extents[end].Discarded
	}
	c.history, err = s.decodePast()
	if err != nil {
		return nil, err
	}
	return c, c.writePrologue()
}

// Omitted counts the operations that the process has made so far and the slice lacks.
func (c *Slicer) Omitted() int64 { return max(c.history.Operations-c.operations, 0) }

// writePrologue writes the definitions that were live at the slice's start, except those of windows.
func (c *Slicer) writePrologue() error {
	if err := c.writeComms(); err != nil {
		return err
	}
	for request := range c.history.Messages.Templates {
		c.requests[request], c.persistent[request] = true, true
	}
	for request, o := range c.history.Messages.Pending {
		c.noteOmittedWrite(request, o.Destination)
	}
	if err := c.writeLiveDefinitions(false); err != nil {
		return err
	}
	return c.writeContent()
}

// writeLiveDefinitions writes, in their original order, either the live definitions of windows and epochs or all the
// others.
func (c *Slicer) writeLiveDefinitions(ofWindows bool) error {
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

func (c *Slicer) noteOmittedWrite(request, destination int64) {
	if c.history.Exposure.isExposed(destination) {
		c.omittedWrites[request] = true
	}
}

// Take writes what the slice keeps of the process's next event.
func (c *Slicer) Take(original *schema.Event) error {
	event, h := *original, c.history
	if event.Seq == c.barrierSeq && event.Phase&schema.PhaseEntry != 0 {
		if err := c.writeLiveDefinitions(true); err != nil {
			return err
		}
		c.keepsRMANow = true
	}
	if event.Operation.Kind == schema.KindDefinition {
		return c.takeDefinition(original)
	}
	posted := h.Messages.posted
	keep := c.entered[event.Seq]
	if event.Phase&schema.PhaseEntry != 0 {
		keep = c.keepsCall(&event, posted)
	}
	delete(c.entered, event.Seq)
	if keep && event.Phase == schema.PhaseEntry {
		c.entered[event.Seq] = true
	}
	err := cmp.Or(c.filter(&event), h.track(original))
	switch {
	case err != nil:
		return err
	case keep:
		return c.output.Write(&event)
	case len(event.Snapshots)+len(event.Completions) > 0 || c.keepsRMANow && len(h.Exposure.Windows) > 0:
		// The call is left out, but it has snapshots or completions of kept operations, or may have ordered accesses.
		return c.output.Write(&schema.Event{Seq: event.Seq, Phase: schema.PhaseWhole, Operation: schema.Omitted, Thread: event.Thread,
			Site: event.Site, Start: event.Start, End: event.End, Snapshots: event.Snapshots, Completions: event.Completions})
	}
	return nil
}

func (c *Slicer) takeDefinition(event *schema.Event) error {
	keep := c.keepsDefinition(event)
	if err := c.history.track(event); err != nil {
		return err
	}
	// The prologue has dealt with the surveyed communicators. One that was created after the survey is defined here.
	if own := c.history.Comms[event.Handle]; event.Operation == schema.DefineComm {
		if _, wasSurveyed := c.memberCounts[own.Identity]; !wasSurveyed {
			return c.output.Write(own.definitionAt(event.Start))
		}
	}
	if !keep {
		return nil
	}
	return c.output.Write(event)
}

func (c *Slicer) keepsDefinition(event *schema.Event) bool {
	h := c.history
	switch {
	case definesContent(event.Operation):
		return c.keepsContent
	case isLeftOut(event), event.Operation == schema.DefineComm:
		return false
	case event.Operation == schema.Undefine && h.Comms[event.Handle] != nil:
		_, wasSurveyed := c.memberCounts[h.Comms[event.Handle].Identity]
		return !wasSurveyed
	case event.Operation == schema.DefineFile:
		return c.keepsFiles
	case event.Operation == schema.DefineWindow:
		return c.keepsRMANow && h.Comms[event.Object] != nil
	case event.Operation == schema.DefineAllocation && event.Object != 0:
		return c.keepsRMANow && h.Exposure.Windows[event.Object] != nil
	}
	return true
}

// keepsCall decides at a call's entry whether to keep it, and removes from the event the operations that are not kept.
// posting is the index in the log of the call's first operation.
func (c *Slicer) keepsCall(event *schema.Event, posting int) bool {
	operation := event.Operation
	_, open := c.survey.neverReturned[event.Seq]
	keep := false
	switch kind := operation.Kind; {
	case isContentMessage(event):
		keep = c.keepsContent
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
		keep = c.keepsRMANow
	case concernsFiles(operation):
		keep = c.keepsFiles
	case kind == schema.KindPartitioned:
	case kind == schema.KindCreateComm || kind == schema.KindFreeComm:
		// The prologue has defined the communicators, and some members may have discarded this call.
		keep = c.jobIsRunning || open
	default:
		keep = kind != schema.KindProbe || open && !c.jobIsRunning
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
		c.noteOmittedWrite(event.Seq, event.Recv.Address)
	}
	return keep
}

// keptHalves returns which halves of a posting the slice keeps. It must be called once for each posting, in order. It
// calls posted only for a posting that came after the survey.
func (c *Slicer) keptHalves(index int, posted func() *operation) (kept [2]bool) {
	if index >= len(c.survey.postings) {
		channels := posted().Channels
		for half, own := range channels {
			kept[half] = channels == [2]channel{} || own.Comm != 0 && !c.isLeftOut(own)
		}
		return kept
	}
	posting := c.survey.postings[index]
	_, unmatched := c.survey.unmatched[index]
	for half, channelEnd := range posting.ends {
		if channelEnd == 0 {
			// The half is absent or an unresolved wildcard. A wildcard is kept, and so is an operation with no channel
			// at all.
			kept[half] = posting.ends == [2]int32{} || unmatched && half == receiving
			continue
		}
		c.lastOrdinal[channelEnd]++
		own := c.survey.ends[channelEnd-1].Channel
		kept[half] = c.lastOrdinal[channelEnd] > c.spans[own].discarded && !c.isLeftOut(own)
	}
	return kept
}

// keepHalves reports whether either half of a call is kept, and clears the buffer of a half that is not.
func (c *Slicer) keepHalves(event *schema.Event, posting int) bool {
	kept := c.keptHalves(posting, func() *operation { return c.history.newOperation(event) })
	// Barriers order the kept accesses, so they are kept even if their channel is left out.
	if c.keepsRMANow && c.history.barrierOf(event) != 0 {
		return true
	}
	if event.Operation.Kind == schema.KindMessage && kept[sending] != kept[receiving] {
		if kept[sending] && event.Recv.Segments > 0 {
			c.noteOmittedWrite(event.Seq, event.Recv.Address)
		}
		if kept[sending] {
			event.Recv = schema.Buffer{}
		} else {
			event.Send = schema.Buffer{}
		}
	}
	return kept[sending] || kept[receiving]
}

// keepStarts removes from a start call the requests whose operations are not kept, and reports whether any remain.
func (c *Slicer) keepStarts(event *schema.Event, posting int) bool {
	m, requests := &c.history.Messages, []int64{}
	for _, request := range event.List(schema.RoleRequests) {
		keep := c.requests[request] // a persistent collective is kept if the call that created it was
		if template := m.Templates[request]; template != nil && m.Pending[request] == nil {
			kept := c.keptHalves(posting, func() *operation { return template })
			posting, keep = posting+1, kept[sending] || kept[receiving]
			if !keep {
				c.noteOmittedWrite(request, template.Destination)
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

// A snapshot of a buffer may come after its request's completion, so a request is remembered for this many further
// completions.
const lateCompletions = 64

// filter removes from an event the snapshots and completions of operations that are not kept, and copies the data of
// the other snapshots to the output.
func (c *Slicer) filter(event *schema.Event) error {
	x := &c.history.Exposure
	isInSlice := func(s *schema.Snapshot) bool {
		return c.keepsRMANow && (event.Seq != c.barrierSeq || s.Has(schema.MarkAtExit))
	}
	if !c.keepsRMANow || event.Seq == c.barrierSeq {
		if err := x.applyChanges(event, c.output.Bytes, func(s *schema.Snapshot) bool { return c.keepsWindows && !isInSlice(s) }); err != nil {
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
			if len(c.omittedWrites) > 0 {
				s.Marks |= schema.MarkContested
			}
			changes, err := x.takeChanges(x.Regions[s.Owner], s, c.output.WritePayload)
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

func (c *Slicer) copyData(s *schema.Snapshot) (err error) {
	if s.Data != schema.NoData {
		s.Data, err = c.output.CopyPayload(s.Data, s.DataLength())
	}
	return err
}

func (c *Slicer) filterCompletions(completions []schema.Completion) (kept []schema.Completion) {
	for _, done := range completions {
		delete(c.omittedWrites, done.Request)
		if !c.requests[done.Request] {
			continue
		}
		kept = append(kept, done)
		if done.Outcome == schema.OutcomeMatched || c.persistent[done.Request] {
			continue
		}
		c.recentlyCompleted = append(c.recentlyCompleted, done.Request)
		if len(c.recentlyCompleted) > lateCompletions {
			delete(c.requests, c.recentlyCompleted[0])
			c.recentlyCompleted = c.recentlyCompleted[1:]
		}
	}
	return kept
}
