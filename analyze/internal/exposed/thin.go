package exposed

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// An origin may use the same bytes for hours while their owner learns of none of it, so that nothing can be
// judged. Thinning keeps only the accesses that a later look may bear on. A concurrent get of what it
// has dropped cannot be checked, so it starts only once so many crowds have piled up.
const crowdsBeforeThinning = 4

// thin comes in an origin's turn, since the owner may be waiting in one call all the while.
func (o *Owner) thin() {
	o.restoreOrder()
	o.noteLearned()
	o.retireRepeats()
	before := len(o.accesses)
	o.accesses = slices.DeleteFunc(o.accesses, func(a *Access) bool {
		if a.retired {
			o.job.Recycle(a)
		}
		return a.retired
	})
	o.entries -= before - len(o.accesses)
	o.thinAt = o.nextThinning()
}

func (o *Owner) nextThinning() int {
	return len(o.accesses) + max(len(o.accesses)/2, crowdsBeforeThinning*o.crowd())
}

func (o *Owner) retireRepeats() {
	first := slices.IndexFunc(o.accesses, func(a *Access) bool { return a.until == order.Never })
	// The owner may have been read only as far as the middle of making a window.
	if first < 0 || slices.ContainsFunc(o.accesses, o.awaitsMemory) {
		return
	}
	defer o.endJudging()
	// What the owner knows of is left out, so an origin must have completed that before.
	known := map[int64]order.Position{}
	for _, a := range o.accesses[:first] {
		known[a.Completed.Rank] = max(known[a.Completed.Rank], a.Completed.Position)
	}
	placed := o.ripen(0)
	if slices.ContainsFunc(o.accesses, (*Access).mayBeAnywhere) {
		return
	}
	unknown := slices.DeleteFunc(placed, func(a *Access) bool { return a.serial < o.accesses[first].serial })
	spots, _, _ := o.job.scratch.findSpots(unknown)
	for i := range spots {
		if accesses := spots[i].accesses; len(accesses) > 1 && accesses[0].Began.Position > known[accesses[0].Began.Rank] {
			thinSpot(accesses)
		}
	}
}

func (o *Owner) awaitsMemory(a *Access) bool {
	return !a.located && (o.partIn(a.Window) == nil || len(o.partIn(a.Window).regions) == 0)
}

// thinSpot takes the accesses to the same bytes for as long as each is complete before the next. It
// leaves those of several origins, whose order is found from their values.
func thinSpot(accesses []*Access) {
	if slices.ContainsFunc(accesses, func(a *Access) bool { return a.Process != accesses[0].Process }) {
		return
	}
	var put, get *Access // the last put, and the last get after it
	for i, a := range accesses {
		if i > 0 && !accesses[i-1].Over(a.Began) {
			break
		}
		if i > 0 && !a.resembles(accesses[i-1]) {
			put, get = nil, nil
		}
		switch {
		case !a.isThinnable():
			put, get = nil, nil
		case a.is(Writes):
			if put != nil {
				a.supersede(put, get)
			}
			put, get = a, nil
		case get != nil && sameBytes(get.Recv, a.Recv):
			a.StandFor(get.Op)
			get.retire(model.Checked)
			get = a
		default:
			if get = a; put != nil && !sameBytes(put.Send, a.Recv) {
				put = nil
			}
		}
	}
}

// resembles reports whether the same accesses of other origins are concurrent with both, or may be.
func (a *Access) resembles(other *Access) bool {
	return a.Began.Clock == other.Began.Clock && a.from == other.from && a.Window == other.Window && a.Lock == other.Lock
}

func (a *Access) isThinnable() bool {
	if !a.isPutOrGet() || !a.Released || a.until != order.Never || a.judged || a.verdict != model.Checked || !a.Uneventful() {
		return false
	}
	return (a.Send == nil || a.Send.Plain()) && (a.Recv == nil || a.Recv.Plain())
}

func sameBytes(a, b *model.Buffer) bool {
	first, second := a.Content().Payload(0), b.Content().Payload(0)
	return first != nil && second != nil && first.Length == second.Length && first.Digest == second.Digest
}

// supersede retires the put before this one, and the get that read its bytes back unless that is nil.
func (a *Access) supersede(put, get *Access) {
	a.supersedes, a.replaced = true, payload{data: schema.NoData}
	if sent := put.Send.Content().Payload(0); sent != nil {
		a.replaced = payload{sent.Data, sent.Digest}
	}
	switch {
	case get != nil:
		put.retire(model.Checked)
		get.retire(model.Checked)
	case put.wasSeen():
		put.retire(model.Checked)
	default:
		put.retire(model.Overwritten)
	}
}

// wasSeen reports whether a put's bytes appeared at one of the latest looks that changed its first block.
func (a *Access) wasSeen() bool {
	first, _ := a.region.blocksOf(a.bounds)
	_, later := a.region.block(first).split(a.from)
	if len(later) == 0 {
		return false
	} else if a.load(); a.operand == nil {
		return false
	}
	held := make([]byte, len(a.operand))
	holds := func(at order.Position) bool {
		return a.region.read(held, a.bounds.start, at) && bytes.Equal(held, a.operand)
	}
	return slices.ContainsFunc(later[max(len(later)-storesTried, 0):], func(version content) bool { return holds(version.at) && !holds(version.at-1) })
}

// payload is what it takes to read the bytes of a put that has been retired.
type payload struct {
	data   int64
	digest uint64
}

// replacedBytes returns nil if they were not kept.
func (a *Access) replacedBytes() []byte {
	return a.Process.Bytes(&schema.Snapshot{Data: a.replaced.data, Digest: a.replaced.digest, Length: a.layout.Size()})
}

// retire gives it a verdict, and has the log forget it.
func (a *Access) retire(verdict model.Verdict) {
	a.Resolve(verdict)
	a.judged, a.retired = true, true
}
