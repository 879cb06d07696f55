// Package collectives gathers the ranks' parts of each collective and judges them together.
package collectives

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Meeting is one collective call across a group.
type Meeting struct {
	// Release is for its holder to forget it by.
	Release func()
	// Waiting is the job's ranks that cannot be read on until more members have entered.
	Waiting []int64

	group       *model.Group
	parts       [2][]*Part
	absent      []int64
	first       *Part
	lastToEnter *Part
	entered     [2]int
	ended       int
	merged      [2]*order.Clock
	judged      bool
	// room is where the next parts go, so that a pass over all of them reads memory in order.
	room []Part
	// What is known from the parts as they come saves such passes.
	failed bool
	source *model.Buffer // the first
	unlike bool          // another source may not fit that one
}

// Part is one member's call.
type Part struct {
	*model.Op
	Member  *model.Member
	Meeting *Meeting
	// Share is where its destination starts among the items of a reduce-scatter.
	Share   int64
	wrong   bool
	verdict model.Verdict
}

// NewMeeting returns a meeting that nobody has entered.
func NewMeeting(group *model.Group) *Meeting {
	return &Meeting{group: group, parts: [2][]*Part{make([]*Part, len(group.Sides[0])), make([]*Part, len(group.Sides[1]))}}
}

// Enter adds a member's call, and reports it if it is not the call that the others made.
func (m *Meeting) Enter(op *model.Op, member *model.Member) *Part {
	if len(m.room) == 0 {
		m.room = make([]Part, min(m.group.Size(), 32))
	}
	part := &m.room[0]
	part.Op, part.Member, part.Meeting, m.room = op, member, m, m.room[1:]
	if op.Send != nil {
		m.source = cmp.Or(m.source, op.Send)
		m.unlike = m.unlike || op.Send.Unknown || !agree(m.source.First, op.Send.First)
	}
	if m.parts[member.Side][member.Rank] == nil {
		m.entered[member.Side]++
	}
	m.parts[member.Side][member.Rank] = part
	if m.first == nil {
		m.first = part
	}
	m.noteEntry(part)
	if difference := part.differenceFrom(m.first); difference != "" && !m.group.OutOfStep {
		m.group.OutOfStep = true
		part.mismatch(m.first, difference)
	}
	return part
}

func (p *Part) differenceFrom(other *Part) string {
	a, b := p.Operation, other.Operation
	switch {
	case a.Kind != b.Kind || a.Kind == schema.KindCollective && (a.Variant != b.Variant || a.Form != b.Form):
		return "they are different collectives"
	case p.Operator != other.Operator:
		return "their operators differ"
	case a.Kind == schema.KindCollective && p.Peer != other.Peer && len(p.Member.Sides[1]) == 0:
		return "their roots differ"
	}
	return ""
}

func (p *Part) mismatch(other *Part, difference string) {
	p.Report(&model.Finding{
		Rule: model.Misuse, Cause: model.Program, Kind: "collective",
		Message: fmt.Sprintf("does not match rank %d's %s", other.Process.Rank, other.Operation.Name), Explanation: difference,
		Lines: []model.Line{other.Summary(), p.Summary()},
	})
}

// Await adds to those that are Waiting.
func (m *Meeting) Await(rank int64) {
	if m.Waiting == nil {
		m.Waiting = make([]int64, 0, m.group.Size())
	}
	m.Waiting = append(m.Waiting, rank)
}

// Recycle gives away the operations of a call that moves no data, once all have ended.
func (m *Meeting) Recycle(spares *model.SpareOps) {
	if m.first.Operation.Kind != schema.KindCollective && !m.group.OutOfStep {
		m.each(func(part *Part) { spares.Give(part.Op) })
	}
}

// Full reports whether every member has entered.
func (m *Meeting) Full() bool { return m.entered[0]+m.entered[1] == m.group.Size() }

// SideFull reports whether every member of one side has entered.
func (m *Meeting) SideFull(side int) bool { return m.entered[side] == len(m.parts[side]) }

// Era returns the one clock that all members have after a barrier of the whole job.
func (m *Meeting) Era(entry order.Position) *order.Clock {
	if m.merged[0] == nil {
		m.merged[0] = order.Era(entry)
	}
	return m.merged[0]
}

// Absent returns the job's ranks of the members that have not entered. The caller must not change them.
func (m *Meeting) Absent() []int64 {
	if len(m.absent) == m.group.Size()-m.entered[0]-m.entered[1] {
		return m.absent
	}
	var ranks []int64
	for side, parts := range m.parts {
		for rank, part := range parts {
			if part == nil {
				ranks = append(ranks, m.group.Sides[side][rank])
			}
		}
	}
	m.absent = slices.Clip(ranks)
	return m.absent
}

// Root returns the root's part, or nil if it has not entered.
func (p *Part) Root() *Part {
	if !p.Operation.Takes(schema.RolePeer) {
		return nil
	} else if p.Peer == schema.ThisRoot {
		return p
	}
	if peers := p.peers(); p.Peer >= 0 && p.Peer < int64(len(peers)) {
		return peers[p.Peer]
	}
	return nil
}

func (p *Part) peers() []*Part { return p.Meeting.parts[p.Member.Across(p.Member.Side)] }

// PeersEntered reports whether every member that the part communicates with has entered.
func (p *Part) PeersEntered() bool {
	return p.Meeting.SideFull(p.Member.Across(p.Member.Side))
}

// PeersClock returns the clock of someone who has heard from every peer that has entered.
func (p *Part) PeersClock() *order.Clock {
	merged := &p.Meeting.merged[p.Member.Across(p.Member.Side)]
	if *merged == nil {
		var stamps []order.Stamp
		for _, peer := range p.peers() {
			if peer != nil {
				stamps = append(stamps, peer.Began)
			}
		}
		*merged = order.Merge(stamps...)
	}
	return *merged
}

// End says that the part has completed. It reports whether it was the last.
func (p *Part) End() bool {
	m := p.Meeting
	if p.Status.Outcome == schema.OutcomeFailed {
		m.group.OutOfStep = true // the others may be waiting for it to try again
	}
	if m.failed = m.failed || p.Done && !p.Succeeded(); m.group.Size() > cachedParts && p.Ticket == 0 {
		Fetch(p.Op)
	}
	if m.ended++; m.ended < m.group.Size() {
		return false
	}
	m.Judge()
	return true
}

func (m *Meeting) each(visit func(*Part)) {
	for _, parts := range m.parts {
		for part := range inTurn(parts) {
			if part != nil {
				visit(part)
			}
		}
	}
}

// Judge checks the data of whichever parts there are.
func (m *Meeting) Judge() {
	if observer := m.first.Process.Ledger.Observer; observer != nil && !m.judged {
		var parts []model.Attendee
		m.each(func(part *Part) { parts = append(parts, model.Attendee{Op: part.Op, Member: part.Member}) })
		observer.Meeting(parts)
	}
	if m.judged || m.first.Operation.Kind != schema.KindCollective {
		return
	}
	m.judged = true
	var explanations []func()
	switch m.first.Operation.Variant {
	case schema.VariantBarrier:
		m.checkBarrier()
	case schema.VariantCollect:
		m.checkCollect()
	case schema.VariantReduce, schema.VariantAllreduce, schema.VariantReduceScatter, schema.VariantScan, schema.VariantExscan:
		m.checkReductions()
	default:
		explanations = m.checkMoves()
	}
	conclude := func() {
		for _, explain := range explanations {
			explain()
		}
		m.each(func(part *Part) { part.Resolve(part.verdict) })
	}
	if len(explanations) == 0 {
		conclude()
	} else {
		m.first.Process.Ledger.Defer(conclude)
	}
}

// hindrance returns why the meeting's data cannot be judged, or Checked.
func (m *Meeting) hindrance() model.Verdict {
	if m.group.OutOfStep {
		m.each((*Part).disown)
		return model.Erroneous
	} else if m.failed {
		return model.Failed
	}
	return model.Checked
}

// disown excuses whatever the library did to the part's buffers, after the program's error.
func (p *Part) disown() {
	for _, buffer := range []*model.Buffer{p.Send, p.Recv} {
		if buffer != nil {
			buffer.Shared = true
		}
	}
}

func (p *Part) note(verdict model.Verdict) {
	if p != nil {
		p.verdict = p.verdict.Worse(verdict)
	}
}
