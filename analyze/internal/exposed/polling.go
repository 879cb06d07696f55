package exposed

import (
	"bytes"
	"math"
	"math/bits"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The owner of passive memory may poll it, see a write and overwrite it, all between two looks. These
// tell what it would plausibly leave from what it would not.

// isBlank reports whether bytes are what a program clears a flag or a buffer to.
func isBlank(value []byte) bool {
	return bytes.Count(value, []byte{0}) == len(value) || bytes.Count(value, []byte{0xff}) == len(value)
}

// mayHaveBeenReset reports whether the owner of symmetric memory may have polled a flag with plain
// loads and cleared it. The standard calls that a race, but it works and is done.
func (w *walk) mayHaveBeenReset(p *phase, got []byte) bool {
	if w.discipline() != Symmetric || p.effects&Reads != 0 || !w.ranSince(w.since, w.stintsIn(w.since.from, p.until)) {
		return false
	}
	if got == nil || !w.known() || w.flagged(p.members[len(p.members)-1].Access) {
		return true
	}
	want, cleared := w.fold.Result(), 0
	for at := range got {
		restored := p.effects&Atomic == 0 && len(w.prior) == len(got) && got[at] == w.prior[at]
		if got[at] != want[at] && got[at] != 0 && got[at] != 0xff && !restored {
			return false
		} else if got[at] != want[at] {
			cleared++
		}
	}
	return cleared <= wordSize && (p.effects&Atomic == 0 || isBlank(got))
}

// flagged reports whether a write is followed by one to a flag, which its owner could poll and which no wait saw.
func (o *Owner) flagged(write *Access) bool {
	at, _ := slices.BinarySearchFunc(o.accesses, write.serial+1, func(a *Access, serial int) int { return a.serial - serial })
	return write.cue == NoCue && slices.ContainsFunc(o.accesses[at:min(at+maxSkippedLooks, len(o.accesses))], func(flag *Access) bool {
		return flag.Process == write.Process && flag.is(Writes) && flag.Target.Size() <= wordSize && flag.cue == NoCue && flag.from < write.until &&
			(flag.Seq == write.Seq || write.before(flag)) && flag.Target.Address != write.Target.Address
	})
}

// mayHaveBeenTold reports whether the owner may have read, in another's memory, that an access had been made.
func (w *walk) mayHaveBeenTold(first, last *phase) bool {
	members := w.members[first.first : last.first+len(last.members)]
	told := order.Stamp{Point: order.Point{Rank: w.process.Rank, Position: last.until - 1}, Clock: w.clockAt(last.until - 1)}
	return len(members) > maxRivals || slices.ContainsFunc(members, func(m member) bool {
		made := m.Began
		made.Position++
		return w.job.Hints.Plausible(made, told)
	})
}

// ranFreely reports whether the owner ran code of its own after a time, other than a loop that waits for a request.
func ranFreely(stints []Stint, after int64) bool {
	return len(stints) > maxStints || anyStint(stints, func(stint Stint) bool { return !stint.Awaits && stint.End >= after })
}

// mayHaveFlickered reports whether the owner of mapped memory may have stored a value for a get, been
// told in some way that it was read, and stored the old one again.
func (w *walk) mayHaveFlickered(p *phase) bool {
	return w.discipline() == Mapped && ranFreely(w.stintsIn(p.from, p.until), w.began(p))
}

// ignored reports whether an atomic was never seen to change a word that a polling owner is unlikely to
// have restored, as it would a flag, a small count or a mailbox.
func (w *walk) ignored(p *phase, author member, got []byte) bool {
	if !author.is(Atomic) || author.overwrites() || w.updates() != 1 || got == nil || isBlank(got) || !bytes.Equal(got, w.prior) ||
		author.Operator == schema.OperatorSum && w.size <= wordSize && arith.Unsigned(got) < 16 {
		return false
	}
	// A test sets its word up again in the same way, once it has been told that the atomic is complete. One
	// that sends messages is told by those, and may do the same only with a small number that is a state.
	toldByMessages := !w.job.ByClock && (w.size > wordSize || arith.Unsigned(got) > math.MaxUint8)
	return delivery.Distinctive(got) || toldByMessages || w.discipline() != Mapped || !anyStint(w.stintsIn(w.since.from, p.until), func(stint Stint) bool {
		return !stint.Idle && (stint.End > author.Completer.Time || author.Process.Clock != w.process.Clock)
	})
}

// undone reports whether a word holds what a peer had stored before the one atomic since. No owner would put just that back.
func (w *walk) undone(got []byte) bool {
	if w.discipline() == Epochs || w.shares || !w.priorPut || w.updates() != 1 {
		return false
	}
	author := w.authors[len(w.authors)-1]
	return author.is(Atomic) && !author.overwrites() && bytes.Equal(got, w.prior) && delivery.Distinctive(got)
}

// stale reports whether a write's target still holds older data, and not a blank, a repeated word or
// the sparse record that an owner resets a mailbox to.
func (w *walk) stale(got []byte) bool {
	return len(got) >= 4*wordSize && len(w.fold.Terms) == 1 && bytes.Equal(got, w.prior) && !bytes.Equal(got[wordSize:], got[:len(got)-wordSize]) &&
		2*(bytes.Count(got, []byte{0})+bytes.Count(got, []byte{0xff})) < len(got)
}

// flipped reports whether one bit of a payload is wrong, and not one that counting would change.
func (w *walk) flipped(got []byte) bool {
	if got == nil || len(w.fold.Terms) != 1 || len(got) <= 2*wordSize {
		return false
	}
	want := w.fold.Terms[0]
	at := delivery.FirstDifference(want, got)
	if at >= len(got) || !bytes.Equal(want[at+1:], got[at+1:]) {
		return false
	}
	return bits.OnesCount8(want[at]^got[at]) == 1 && got[at] != 0 && (want[at]^got[at] != 1 || at%4 != 0)
}

// imitable reports whether a polling owner's own stores could plausibly have left what a look shows.
func (w *walk) imitable(p *phase, author member, first *look, got []byte) bool {
	switch {
	case w.discipline() == Epochs:
		return true
	case w.region.window.Kernels:
		return !w.notByAKernel(author, got)
	}
	// Nobody polls a word for the work of a bitwise operation that fetches.
	bitwise := author.Operator == schema.OperatorBand || author.Operator == schema.OperatorBor || author.Operator == schema.OperatorBxor
	if bitwise && author.is(Reads) && len(w.fold.Terms) == 2 && got != nil && delivery.Distinctive(w.prior) && w.fold.Explain(got, []int64{0}) != nil {
		return false
	}
	return !w.flipped(got) && (!w.ignored(p, author, got) && !w.stale(got) || w.changedOutsideCalls(w.since.from, first.at))
}

// notByAKernel reports whether wrong bytes are unlike what a kernel would leave if it had waited
// for a write and then made its own: whole words of the old data, which is no blank, or all but one
// byte of the new. Once a kernel is known to write here, it may also restore what it wrote before.
func (w *walk) notByAKernel(author member, got []byte) bool {
	if !w.region.window.Kernels || got == nil || len(w.fold.Terms) != 1 {
		return false
	}
	want, wrong, old := w.fold.Terms[0], 0, len(w.prior) == len(got)
	var stale []byte
	for at := 0; at < len(got); at += wordSize {
		if end := min(at+wordSize, len(got)); !bytes.Equal(got[at:end], want[at:end]) {
			old, stale = old && bytes.Equal(got[at:end], w.prior[at:end]), append(stale, got[at:end]...)
		}
	}
	for at := range got {
		if got[at] != want[at] {
			wrong++
		}
	}
	unlike := old && !isBlank(stale) || wrong == 1 && len(got) > 2*wordSize && (!author.Cued || author.cue != NoCue)
	w.kernelsWrite = w.kernelsWrite || !unlike && !old
	return unlike && !w.kernelsWrite
}
