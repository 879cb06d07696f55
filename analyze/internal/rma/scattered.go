package rma

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A byte that changes while the target runs its own code may be a local store, which no trace shows. But to corrupt a
// write, or the bytes beside it, the target must store at just that place and time. If it has stored nothing during
// hundreds of writes to ever new places, and stores nothing else now, a local store is not a credible explanation. Such
// a write is called clear of stores.
//
// Writes that reuse a place, or that continue where another ended, are no evidence: the target knows where those go,
// and may keep a flag there that it sets once.

const (
	// ScatteredWrites is how many writes to new places must go by without a local store.
	ScatteredWrites = 256
	// The start and end addresses of at least this many recent writes are remembered.
	rememberedWrites = 1024
	// Smaller regions are not examined, because they soon run out of new places.
	smallestRegion = 64 << 10
)

// storeRecord is what a region's snapshots show of its target's stores.
type storeRecord struct {
	readTo op.Position // the last snapshot that has been examined
	// scattered counts the writes to new places since the last store, less those to known places.
	scattered       int
	ends, olderEnds map[int64]bool // start and end addresses of recent writes, in two generations
}

// isNewPlace reports whether no recent write began or ended at either end of a span, and remembers the span.
func (r *storeRecord) isNewPlace(bytes op.Span) bool {
	isKnown := r.ends[bytes.Start] || r.ends[bytes.End]
	if r.ends == nil || len(r.ends) >= 2*rememberedWrites {
		r.ends, r.olderEnds = map[int64]bool{}, r.ends
	}
	r.ends[bytes.Start], r.ends[bytes.End] = true, true
	return !isKnown && !r.olderEnds[bytes.Start] && !r.olderEnds[bytes.End]
}

// storeSearch looks for local stores in one region's snapshots during a period.
type storeSearch struct {
	*Target
	*storeRecord
	period *period
	region *shadow.Region
	// clear has the period's writes that are clear of stores so far. latest is the greatest Until of all its writes.
	clear  []*Access
	latest op.Position
	strays []Stray
}

// findStores sets IsClearOfStores in a period's Ready writes, and returns the stray bytes beside those that are clear.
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
			t.storeRecords[a.Region] = cmp.Or(t.storeRecords[a.Region], &storeRecord{})
			byRegion[a.Region] = &storeSearch{Target: t, storeRecord: t.storeRecords[a.Region], period: p, region: a.Region}
			searches = append(searches, byRegion[a.Region])
		}
		byRegion[a.Region].addWrite(a)
	}
	for _, s := range searches {
		if last := s.region.IndexFrom(s.latest); last < len(s.region.Snapshots) {
			s.latest = s.region.Snapshots[last].At
		}
		s.readUpTo(s.latest)
		s.revokeClearAfter(s.readTo)
		strays = append(strays, s.strays...)
	}
	return strays
}

func (s *storeSearch) addWrite(write *Access) {
	s.readUpTo(write.From)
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

// revokeClearAfter is called if the target may have stored after a position. Only the writes complete by then stay
// clear.
func (s *storeSearch) revokeClearAfter(position op.Position) {
	for _, write := range s.clear {
		write.IsClearOfStores = write.Until <= position
	}
	s.clear = s.clear[:0]
}

// readUpTo examines the snapshots up to a position. A local store restarts the count of scattered writes.
func (s *storeSearch) readUpTo(until op.Position) {
	snapshots := s.region.Snapshots
	for i := s.region.IndexAfter(s.readTo); i < len(snapshots) && snapshots[i].At <= min(until, s.period.until); i++ {
		isWorthReading := s.scattered > 0 || len(s.clear) > 0
		if isWorthReading && s.showsStore(i) {
			s.scattered = 0
			s.revokeClearAfter(s.readTo)
		}
		s.readTo = snapshots[i].At
	}
}

// showsStore reports whether a snapshot may show a local store. A few changed bytes beside one write that is clear of
// stores are recorded as a Stray instead.
func (s *storeSearch) showsStore(index int) bool {
	seen := &s.region.Snapshots[index]
	lacksChanges := s.region.Snapshots[max(index-1, 0)].ChangedAt > s.readTo || s.droppedUntil > s.readTo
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
		during, isStore := writesInFlight{s.period.written(), earlier.At, seen.At}, false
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
	// Once the target knows of a write, it may legally store a reply beside it.
	if stray.Writer.Until < seen.At || stray.Writer.Layout.Type.Padded {
		return true
	}
	s.strays, s.scattered = append(s.strays, stray), 0
	return false
}
