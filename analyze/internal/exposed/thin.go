package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// An origin may use the same bytes for hours while their owner learns of none of it, so that nothing can be
// judged. Thinning keeps only the accesses that a look may still bear on. A put that follows others
// can no longer be told from a concurrent access, so it starts only once so many crowds have piled up.
const crowdsBeforeThinning = 4

func (o *Owner) thin() {
	first := slices.IndexFunc(o.accesses, func(a *Access) bool { return a.until == order.Never })
	if first < 0 || len(o.accesses)-first < crowdsBeforeThinning*o.crowd() {
		return
	}
	defer o.endJudging()
	known := map[int64]order.Position{} // the last completion on each rank
	for _, a := range o.accesses[:first] {
		known[a.Completed.Rank] = max(known[a.Completed.Rank], a.Completed.Position)
	}
	placed := o.ripen(0)
	if slices.ContainsFunc(o.accesses, func(a *Access) bool { return !a.located && a.region == nil }) {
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

// thinSpot takes the accesses to the same bytes for as long as one origin makes them, one after the other.
func thinSpot(accesses []*Access) {
	var put, get *Access // the last put, and the last get after it
	for i, a := range accesses {
		if i > 0 && (a.Process != accesses[i-1].Process || !accesses[i-1].Over(a.Began)) {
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
	if a.Effect != Writes && a.Effect != Reads || !a.Released || a.until != order.Never || a.judged || a.verdict != model.Checked || !a.Uneventful() {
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
	if get == nil {
		put.retire(model.Overwritten)
		return
	}
	put.retire(model.Checked)
	get.retire(model.Checked)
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
	a.judged, a.until = true, 0
}
