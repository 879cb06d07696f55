package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Op is one execution of an operation that moves data. A persistent request makes one at each start.
type Op struct {
	Call                // that created it; the time is when it began
	Began   order.Stamp // its Position orders a rank's operations
	Ended   Call        // that completed it, if Done
	Done    bool
	Status  schema.Completion
	Overlap bool // another thread was in a call while it was posted, or an info key leaves its order open

	Send, Recv, Compare *Buffer
	Peer, Tag           int64
	Source, SourceTag   int64
	Operator            schema.Operator
	Target              Segment // of a one-sided operation; its Address is the displacement
	Window              int64   // numbered as the program's windows were created
	Faulted             bool    // an error names it
	warned              bool
	Kept                bool // a rule may still refer to it after its verdict
	// Ticket is set if this is the copy of an operation that another share of the check has read.
	Ticket    int64
	partner   *Process // the sender of a receive, or the target of an access
	standsFor int64    // other operations that share its verdict
	open      int
	verdict   Verdict
}

// Succeeded reports whether it completed and handed its buffers back.
func (o *Op) Succeeded() bool { return o.Done && o.Status.Outcome == schema.OutcomeDone }

// Spent reports, once it has its verdict, whether nothing refers to it any more.
func (o *Op) Spent() bool {
	if kind := o.Operation.Kind; kind != schema.KindMessage && kind != schema.KindCollective ||
		o.Operation.Layer != schema.LayerMPI || o.Operation.Form == schema.FormPersistent {
		return false
	}
	return o.Uneventful()
}

// Uneventful reports whether it succeeded, and neither a finding nor another operation has to do with it.
func (o *Op) Uneventful() bool {
	alone := func(b *Buffer) bool { return b == nil || !b.Shared && !b.Exposed }
	return o.Succeeded() && !o.Kept && !o.Faulted && alone(o.Send) && alone(o.Recv)
}

// Visit makes an empty operation a copy, which is to get one verdict.
func (o *Op) Visit(ticket int64) { o.Ticket, o.open = ticket, 1 }

// Again returns a new run of a persistent operation.
func (o *Op) Again(time int64) *Op {
	run := *o
	run.Time = time
	for _, side := range []**Buffer{&run.Send, &run.Recv} {
		if *side != nil {
			buffer := **side
			buffer.Op, buffer.Versions = &run, slices.Clip(buffer.Versions)
			*side = &buffer
		}
	}
	return &run
}

// Side returns one of its buffers, or nil.
func (o *Op) Side(side schema.Side) *Buffer {
	switch side {
	case schema.SideSend:
		return o.Send
	case schema.SideRecv:
		return o.Recv
	case schema.SideCompare:
		return o.Compare
	}
	return nil
}

func describeRank(rank int64) string {
	switch rank {
	case schema.Any:
		return "any rank"
	case schema.Stranger:
		return "a process that was not recorded"
	}
	return fmt.Sprintf("rank %d", rank)
}

func (o *Op) describeTag(tag int64) string {
	switch {
	case o.Operation.Variant == schema.VariantStream:
		return ""
	case o.Operation.Variant == schema.VariantActive:
		return fmt.Sprintf(", id %d", tag)
	case o.Operation.Layer == schema.LayerUCP:
		return fmt.Sprintf(", tag %#x", uint64(tag))
	case tag == schema.Any:
		return ", any tag"
	}
	return fmt.Sprintf(", tag %d", tag)
}

func (o *Op) describeTarget() string {
	switch {
	case o.Operation.Layer == schema.LayerMPI:
		return fmt.Sprintf("window %d, displacement %d", o.Window, o.Target.Address)
	case o.Operation.Layer == schema.LayerUCP || o.Window < 0:
		return fmt.Sprintf("address %#x", uint64(o.Target.Address))
	case o.Window == 0:
		return fmt.Sprintf("byte %d of the static variables", o.Target.Address)
	}
	return fmt.Sprintf("byte %d of symmetric object %d", o.Target.Address, o.Window)
}

// Summary returns the line that introduces it in a finding.
func (o *Op) Summary() Line {
	text := o.Operation.Name
	if o.Operator != o.Operation.Operator && (o.Operator != schema.OperatorCompareSwap || o.Operation.Layer == schema.LayerUCP) {
		text += " " + o.Operator.String()
	}
	switch o.Operation.Kind {
	case schema.KindAccess:
		direction := "to"
		if o.Operation.Variant == schema.VariantGet {
			direction = "from"
		}
		text += fmt.Sprintf(" %s %s %s, %s", o.Target.Type.Describe(o.Target.Count), direction, describeRank(o.Peer), o.describeTarget())
	case schema.KindWatch, schema.KindLock:
		text += " on " + o.describeTarget()
	case schema.KindCollective, schema.KindLocal:
		if buffer := cmp.Or(o.Recv, o.Send); buffer != nil {
			text += " " + buffer.Describe()
		}
		if o.Operation.Takes(schema.RolePeer) && o.Peer >= 0 {
			text += fmt.Sprintf(", root %d", o.Peer)
		}
	default:
		if o.Send != nil {
			text += fmt.Sprintf(" %s to %s%s", o.Send.Describe(), describeRank(o.Peer), o.describeTag(o.Tag))
		}
		if o.Recv != nil {
			text += fmt.Sprintf(" %s from %s%s", o.Recv.Describe(), describeRank(o.Source), o.describeTag(o.SourceTag))
		}
	}
	return o.Line("%s", text)
}

// Segment is Count items of a type. The type is nil if it is not known.
type Segment struct {
	Address, Count int64
	Type           *datatype.Type
}

// Size returns how many bytes it packs to.
func (s Segment) Size() int64 {
	if s.Type == nil {
		return 0
	}
	return s.Count * s.Type.Size
}

// Bounds returns the range of addresses that it touches.
func (s Segment) Bounds() (low, high int64) {
	if s.Size() == 0 {
		return s.Address, s.Address
	}
	low, high = s.Type.Bounds(s.Count)
	return s.Address + low, s.Address + high
}
