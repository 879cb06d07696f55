package op

import (
	"cmp"
	"fmt"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Line is one call that a finding lists, with the text to show for it.
type Line struct {
	Call Call
	Text string
}

// Line returns a line about the call.
func (c Call) Line(text string) Line { return Line{Call: c, Text: text} }

// Named returns the line that only names the call.
func (c Call) Named() Line { return c.Line(c.Operation.Name) }

// SeenAt returns the line that says that something was seen at the call.
func (c Call) SeenAt() Line { return c.Line("seen at " + c.Operation.Name) }

// Lines returns the lines that introduce an operation and the call that completed it.
func (o *Op) Lines() []Line {
	if o.Ended.Operation == nil || o.Ended.Operation == o.Operation {
		return []Line{o.Summary()}
	}
	return []Line{o.Summary(), o.Ended.SeenAt()}
}

// Summary returns a line that describes the operation: its name, its data and its peer.
func (o *Op) Summary() Line {
	text := o.Operation.Name
	nameTellsOperator := o.Operator == o.Operation.Operator || o.Operator == schema.OperatorCompareSwap && !o.Operation.Takes(schema.RoleOp)
	if !nameTellsOperator {
		text += " " + o.Operator.String()
	}
	kind := o.Operation.Kind
	// An RMA write can carry remote CQ data, which is lowered to a message and described as one.
	if o.Kind == Message {
		kind = schema.KindMessage
	}
	switch kind {
	case schema.KindAccess:
		direction := "to"
		if o.Operation.Variant == schema.VariantGet {
			direction = "from"
		}
		target := o.Remote.Target
		text += fmt.Sprintf(" %s %s %s, %s", target.Type.Describe(target.Count), direction, describeRank(o.Peer), o.describeTarget())
	case schema.KindWatch, schema.KindLock:
		text += " on " + o.describeTarget()
	case schema.KindCollective, schema.KindLocal, schema.KindConvert, schema.KindFileAccess:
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
	return o.Line(text)
}

func describeRank(rank int64) string {
	switch rank {
	case schema.Any:
		return "any rank"
	case schema.Stranger:
		return "a process that was not recorded"
	case ReplyPeer:
		return "the sender of an earlier message"
	}
	return fmt.Sprintf("rank %d", rank)
}

func (o *Op) describeTag(tag int64) string {
	switch {
	case o.Operation.Variant == schema.VariantStream || o.Operation.Variant == schema.VariantUntagged || o.Semantics.ExactCounts:
		return ""
	case o.Operation.Kind == schema.KindAccess || o.Operation == schema.OFIRemoteData:
		return ", as remote CQ data"
	case o.Operation.Variant == schema.VariantActive:
		return fmt.Sprintf(", id %d", tag)
	case o.Semantics.MatchesByContent:
		return fmt.Sprintf(", tag %#x", uint64(tag))
	case tag == schema.Any:
		return ", any tag"
	}
	return fmt.Sprintf(", tag %d", tag)
}

func (o *Op) describeTarget() string {
	window, address := o.Remote.Window, o.Remote.Target.Address
	switch addressing := o.Semantics.Addressing; {
	case addressing == ByDisplacement && window == nil:
		return fmt.Sprintf("displacement %d", address)
	case addressing == ByDisplacement:
		return fmt.Sprintf("window %d, displacement %d", window.Number, address)
	case addressing == ByAddress || window == nil:
		return fmt.Sprintf("address %#x", uint64(address))
	case window.Number == 0:
		return fmt.Sprintf("byte %d of the static variables", address)
	}
	return fmt.Sprintf("byte %d of symmetric object %d", address, window.Number)
}

// Stack returns the call's site with its callers.
func (c Call) Stack() schema.CallStack { return schema.StackOf(c.Site, c.Process.SiteOf) }

// ProgramPlace names the innermost frame of the program's own code. It returns "" if that is the call's site itself,
// and not a caller of some library that made the call.
func (c Call) ProgramPlace() string {
	if stack := c.Stack(); stack.Own() > 0 {
		return stack[stack.Own()].String()
	}
	return ""
}
