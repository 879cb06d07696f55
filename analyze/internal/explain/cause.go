package explain

import (
	"bytes"
	"fmt"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The trace does not show the program's stores. So if no hypothesis fits some wrong bytes, the time at which they
// appeared decides whether the library or the program wrote them.

// Appearance says when the wrong bytes of a destination took their final value.
type Appearance struct {
	When Moment
	// Right and Changed are the versions just before and after the change. They are set only if When is Overwritten.
	Right, Changed *op.Version
}

// Moment classifies the time at which wrong bytes appeared.
type Moment int

// The moments.
const (
	InsideCall  Moment = iota // during a library call, so the library wrote them
	InWindow                  // at any time: the buffer lies in a window, where another rank may write
	Overwritten               // between calls, after the right bytes had arrived
	Unwatched                 // outside any call during which the buffer was watched
)

// Damage describes how a destination is wrong, which bytes are wrong, and when they appeared. It uses the best evidence
// that was kept: the bytes, word sums, the digests of blocks, or that of the whole payload. Want, got and the source's
// buffer may each be nil.
func Damage(from, to End, want, got []byte) (text string, wrong op.Span, appeared Appearance) {
	var sent []schema.Snapshot
	if from.Buffer != nil {
		sent = from.Content().Of(from.Index)
	}
	if want != nil && got != nil {
		first := int64(op.FirstDifference(want, got))
		wrong, text = op.Span{Start: first, End: first + 1}, Describe(want, got, to.BytesOf(to.Marked(schema.MarkInitial)))
	} else if from.Buffer != nil {
		wrong, text = locateBySums(from, to)
	}
	if block := firstWrongBlock(sent, to.Content().Of(to.Index)); text == "" && block != nil {
		wrong = op.Span{Start: block.Offset, End: block.Offset + block.Length}
		text = fmt.Sprintf("the first difference is within bytes %d to %d", wrong.Start, wrong.End-1)
	} else if text == "" {
		wrong, text = op.Span{End: to.Payload().Length}, describeByDigests(from, to)
	}
	return text, wrong, to.appearance(wrong, func(version *op.Version) bool {
		if data := to.BytesOf(version); want != nil && int64(len(data)) >= wrong.End {
			initial := to.Marked(schema.MarkInitial)
			isNew := initial == nil || to.mayDiffer(initial, version, wrong)
			return isNew && bytes.Equal(data[wrong.Start:wrong.End], want[wrong.Start:wrong.End])
		}
		right, known := digestOf(wrong, sent)
		held, alsoKnown := digestOf(wrong, version.Of(to.Index))
		return known && alsoKnown && right == held
	})
}

// AppearanceAt returns when the wrong bytes at an offset in a destination appeared. Want is what they should be.
func AppearanceAt(to End, offset int64, want []byte) Appearance {
	wrong := op.Span{Start: offset, End: offset + int64(len(want))}
	return to.appearance(wrong, func(version *op.Version) bool {
		data := to.BytesOf(version)
		return int64(len(data)) >= wrong.End && bytes.Equal(data[wrong.Start:wrong.End], want)
	})
}

// AppearanceWithin is like AppearanceAt, for wrong bytes whose right values are not known.
func AppearanceWithin(to End, wrong op.Span) Appearance {
	return to.appearance(wrong, func(*op.Version) bool { return false })
}

// digestOf returns the digest of the smallest snapshot that contains the given bytes. A payload's blocks follow it in
// the list, so that is the last one.
func digestOf(bytes op.Span, snapshots []schema.Snapshot) (digest uint64, known bool) {
	for _, snapshot := range snapshots {
		if snapshot.Part != schema.PartSample && snapshot.Offset <= bytes.Start && bytes.End <= snapshot.Offset+snapshot.Length {
			digest, known = snapshot.Digest, true
		}
	}
	return digest, known
}

func firstWrongBlock(sent, got []schema.Snapshot) *schema.Snapshot {
	for i := range min(len(sent), len(got)) {
		if sent[i].Part == schema.PartBlock && got[i].Part == schema.PartBlock && sent[i].Digest != got[i].Digest {
			return &got[i]
		}
	}
	return nil
}

// mayDiffer reports whether the given bytes may differ between two versions of the buffer.
func (e End) mayDiffer(earlier, later *op.Version, wrong op.Span) bool {
	if a, b := e.BytesOf(earlier), e.BytesOf(later); int64(min(len(a), len(b))) >= wrong.End {
		return !bytes.Equal(a[wrong.Start:wrong.End], b[wrong.Start:wrong.End])
	}
	a, known := digestOf(wrong, earlier.Of(e.Index))
	b, alsoKnown := digestOf(wrong, later.Of(e.Index))
	return !known || !alsoKnown || a != b
}

// appearance finds the last version in which the wrong bytes changed, and classifies it. wasRight reports whether a
// version had the right bytes there.
func (e End) appearance(wrong op.Span, wasRight func(*op.Version) bool) Appearance {
	if e.Exposed {
		return Appearance{When: InWindow}
	}
	if e.Op.Operation.Form == schema.FormBlocking {
		return Appearance{When: InsideCall}
	}
	var previous, last, beforeLast *op.Version
	for i := range e.Versions {
		version := &e.Versions[i]
		if version.Has(schema.MarkLate) || version.Has(schema.MarkUnchanged) {
			continue
		}
		if !version.Has(schema.MarkInitial) && (previous == nil || e.mayDiffer(previous, version, wrong)) {
			last, beforeLast = version, previous
		}
		previous = version
	}
	switch {
	case last == nil || last.InsideCall():
		return Appearance{When: InsideCall}
	case beforeLast != nil && beforeLast.Interim() && wasRight(beforeLast):
		return Appearance{Overwritten, beforeLast, last}
	}
	return Appearance{When: Unwatched}
}

// ChangedOnlyInCalls reports whether the program is known not to have written a destination while an operation owned it.
func ChangedOnlyInCalls(destination *op.Buffer) bool {
	for i := range destination.Versions {
		if version := &destination.Versions[i]; version.Interim() && !version.InsideCall() {
			return false
		}
	}
	final := destination.Content()
	return destination.Op.Operation.Form == schema.FormBlocking || final == nil || final.Has(schema.MarkWatched)
}
