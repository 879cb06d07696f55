package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A streak is one origin's atomics on one word, with nothing between them from which any rank could
// learn anything. To the order of accesses it is one long access, so its first stands for it, and
// the rest keep only their values. That costs some explanations, so it starts only in a long run.
const accessesBeforeStreaks = 1 << 14

const (
	wordSize = 8
	// A longer streak takes a new head, which is cheaper than moving its values to more room.
	maxRepeats = 1 << 12
)

// act is one atomic of a streak, or any access on its own.
type act struct {
	seq, began, ended        int64
	operand, compare, result [wordSize]byte
	call                     int32 // among the head's calls
	operator                 schema.Operator
	effect                   Effect
}

func (a *Access) act() act {
	return act{seq: a.Seq, began: a.Time, ended: a.Ended.Time, operator: a.Operator, effect: a.Effect}
}

func (a *act) writes() bool { return a.effect&Writes != 0 }

func (a *act) overwrites() bool {
	return a.writes() && (a.effect&Atomic == 0 || a.operator == schema.OperatorReplace)
}

// Absorb merges a completed access into the head of its streak, and reports whether it could.
// If so, nothing here refers to it any more.
func (o *Owner) Absorb(head, a *Access) bool {
	if o.added < accessesBeforeStreaks || len(head.repeats) == maxRepeats || head.judged || a.judged || !head.is(Writes) || !head.isPlainWord() || !a.isPlainWord() {
		return false
	}
	repeat := a.act()
	if !keep(a.Send, &repeat.operand) || !keep(a.Compare, &repeat.compare) || !keep(a.Recv, &repeat.result) {
		return false
	}
	at := len(o.accesses) - 1
	for ; o.accesses[at] != a; at-- {
		if len(o.accesses)-at > maxLag {
			return false
		}
	}
	o.accesses, o.entries = slices.Delete(o.accesses, at, at+1), o.entries-1
	repeat.call = head.callNumber(a.Call)
	if len(head.repeats) == maxRepeats/16 {
		head.repeats = slices.Grow(head.repeats, maxRepeats-len(head.repeats))
	}
	head.repeats, head.until = append(head.repeats, repeat), order.Never
	head.Completed, head.Completer, head.Fetched = a.Completed, a.Completer, a.Fetched
	head.StandFor(a.Op)
	return true
}

// An access further back in the log than this is not worth finding.
const maxLag = 1 << 16

func (a *Access) callNumber(call model.Call) int32 {
	call.Seq, call.Time = 0, 0
	number := slices.Index(a.calls, call)
	if number < 0 {
		number, a.calls = len(a.calls), append(a.calls, call)
	}
	return int32(number)
}

func (a *Access) isPlainWord() bool {
	return a.is(Atomic) && !a.is(Opaque) && a.Target.Size() <= wordSize && a.Succeeded() && !a.Faulted &&
		a.Completed.Position != order.Never && (!a.Window.Relaxed || a.Completer.Seq == a.Seq)
}

// keep copies a buffer's value, unless there is more to know of the buffer than that.
func keep(buffer *model.Buffer, into *[wordSize]byte) bool {
	return buffer == nil || buffer.Plain() && copy(into[:], buffer.Bytes()) > 0
}
