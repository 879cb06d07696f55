package rma

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// What changes while a target runs its own code may be its own store, which no trace shows. But to spoil a write, or
// the bytes beside it, the target must store just there and just then. One that has stored nothing during hundreds of
// writes to ever new places, and stores nothing else now, has not begun with the place of the next.
//
// Writes to a place that was used before, or that go on where another ended, prove nothing: the target knows where
// those go, and may keep a flag there that it sets once.

const (
	// ScatteredWrites is how many must have gone by without a store.
	ScatteredWrites = 256
	// The ends of at least so many of the latest writes are remembered.
	rememberedWrites = 1024
	// The places in a smaller region are soon all known.
	smallestRegion = 64 << 10
)

// storeRecord is what a region's snapshots show of its target's stores.
type storeRecord struct {
	readTo op.Position
	// scattered counts the writes to new places since the last store, less those to known places.
	scattered       int
	ends, olderEnds map[int64]bool
}

// isNewPlace reports whether no recent write began or ended where some bytes do, and remembers them.
func (r *storeRecord) isNewPlace(bytes op.Span) bool {
	isKnown := r.ends[bytes.Start] || r.ends[bytes.End]
	if r.ends == nil || len(r.ends) >= 2*rememberedWrites {
		r.ends, r.olderEnds = map[int64]bool{}, r.ends
	}
	r.ends[bytes.Start], r.ends[bytes.End] = true, true
	return !isKnown && !r.olderEnds[bytes.Start] && !r.olderEnds[bytes.End]
}

// storeSearch is the reading of one region's snapshots for a period.
type storeSearch struct {
	*Target
	*storeRecord
	period *period
	region *shadow.Region
	// clear has the period's writes that are clear of stores so far, and latest is where the last of all was complete.
	clear  []*Access
	latest op.Position
	strays []Stray
}

// findStores sets IsClearOfStores in the writes of a period that are ready, and returns what changed beside those.
func (t *Target) findStores(p *period) (strays []Stray) {
	var searches []*storeSearch
	byRegion := map[*shadow.Region]*storeSearch{}
	for _, a := range p.accesses {
		isRemoteWrite := a.Is(op.Writes) && !a.Is(op.OwnBuffer|op.Unknown) && a.Carried == nil
		isInSearchedRegion := !a.Region.Shared && a.Region.Size() >= smallestRegion
		if !a.Ready || !isRemoteWrite || !isInSearchedRegion {
			continue
		}
		if byRegion[a.Region] == nil {
			t.stores[a.Region] = cmp.Or(t.stores[a.Region], &storeRecord{})
			byRegion[a.Region] = &storeSearch{Target: t, storeRecord: t.stores[a.Region], period: p, region: a.Region}
			searches = append(searches, byRegion[a.Region])
		}
		byRegion[a.Region].take(a)
	}
	for _, s := range searches {
		if last := s.region.IndexFrom(s.latest); last < len(s.region.Snapshots) {
			s.latest = s.region.Snapshots[last].At
		}
		s.readOn(s.latest)
		s.doubtWritesAfter(s.readTo)
		strays = append(strays, s.strays...)
	}
	return strays
}

func (s *storeSearch) take(write *Access) {
	s.readOn(write.From)
	s.latest = max(s.latest, write.Until)
	if !s.isNewPlace(write.Bounds) {
		s.scattered = max(s.scattered-1, 0)
		return
	}
	if s.scattered >= ScatteredWrites && !s.HasUnrecordedAccesses && !s.WritesLate {
		write.IsClearOfStores, s.clear = true, append(s.clear, write)
	}
	s.scattered = min(s.scattered+1, 2*ScatteredWrites)
}

// doubtWritesAfter is for when the target may have stored after a position.
func (s *storeSearch) doubtWritesAfter(position op.Position) {
	for _, write := range s.clear {
		write.IsClearOfStores = write.Until <= position
	}
	s.clear = s.clear[:0]
}

// readOn reads the snapshots up to a position.
func (s *storeSearch) readOn(until op.Position) {
	snapshots := s.region.Snapshots
	for i := s.region.IndexAfter(s.readTo); i < len(snapshots) && snapshots[i].At <= min(until, s.period.until); i++ {
		isWorthReading := s.scattered > 0 || len(s.clear) > 0
		if isWorthReading && s.showsStore(i) {
			s.scattered = 0
			s.doubtWritesAfter(s.readTo)
		}
		s.readTo = snapshots[i].At
	}
}

// showsStore reports whether a snapshot may show one. A few bytes beside a write that is clear are a stray instead.
func (s *storeSearch) showsStore(index int) bool {
	seen := &s.region.Snapshots[index]
	lacksChanges := s.region.Snapshots[max(index-1, 0)].ChangedAt > s.readTo || s.gapUntil > s.readTo
	if lacksChanges {
		return true
	}
	var stray Stray
	for _, block := range seen.Changed {
		view := shadow.View{Region: s.region, Pieces: []shadow.Piece{{Span: s.region.BytesOf(block)}}}
		earlier := view.Before(seen.At - 1)
		if earlier == nil {
			return true
		}
		during, isStore := landing{s.period.written(), earlier.At, seen.At}, false
		isKnown := during.eachStrayByte(s.region, block, func(address int64) bool {
			writer := during.nearest(address)
			stray = cmp.Or(stray, Stray{Writer: writer, Region: s.region, Address: address, Seen: seen, IsOutsideCalls: true})
			isStore = writer == nil || writer != stray.Writer || !writer.IsClearOfStores || s.IsScratch(s.region, address)
			return !isStore
		})
		if isStore || !isKnown && !during.touches(view.Bounds()) {
			return true
		} else if !isKnown {
			s.scattered = max(s.scattered-1, 0) // that write does not show that nothing was stored beside it
		}
	}
	if stray.Writer == nil {
		return false
	}
	// Once the target knows of a write, it may answer beside it.
	if stray.Writer.Until < seen.At || stray.Writer.Layout.Type.Padded {
		return true
	}
	s.strays, s.scattered = append(s.strays, stray), 0
	return false
}
