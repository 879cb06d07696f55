package explain

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// place is somewhere that a lost offset reads or lands, with the first bytes that were seen there.
type place struct{ schema.Snapshot }

// placesNear returns the wrong places near a buffer.
func placesNear(buffer *op.Buffer) (places []place) {
	for _, part := range []schema.Part{schema.PartHeadAtArgument, schema.PartHeadAtBase, schema.PartHeadFlat} {
		for _, head := range buffer.Around(part) {
			places = append(places, place{head})
		}
	}
	return places
}

func (p place) name() string {
	if p.Part == schema.PartHeadAtBase {
		return "the base of its allocation"
	}
	return "the base of its buffer"
}

func (p place) dropped() string {
	if p.Part == schema.PartHeadAtBase {
		return fmt.Sprintf("offset of %d bytes into its allocation was dropped", -p.Offset)
	}
	return fmt.Sprintf("datatype has an offset of %d bytes, which was dropped", -p.Offset)
}

func (p place) sentFrom() *Explanation {
	if p.Part == schema.PartHeadFlat {
		return &Explanation{Kind: "flat source", Message: "got bytes that were read straight forwards",
			Text: "the source's datatype was ignored: these are the adjacent bytes from its first address on"}
	}
	return &Explanation{Kind: "from base", Message: "moved data sent from " + p.name(), Text: "the source's " + p.dropped(), ReadAt: p.Offset}
}

func (p place) landedAt() *Explanation {
	if p.Part == schema.PartHeadFlat {
		return &Explanation{Kind: "flat destination", Message: "wrote its data straight forwards", Text: "the destination's datatype was ignored"}
	}
	return &Explanation{Kind: "to base", Message: "landed at " + p.name(), Text: "the destination's " + p.dropped(), WrittenAt: p.Offset}
}

// atBothEnds joins an offset that was lost at the source with one that was lost at the destination.
func atBothEnds(sent, landed *Explanation) *Explanation {
	return &Explanation{Kind: "both", Message: sent.Message + ", and " + landed.Message, Text: sent.Text + "; " + landed.Text,
		ReadAt: sent.ReadAt, WrittenAt: landed.WrittenAt}
}

// head returns the digest of an end's first bytes.
func (e End) head() (digest uint64, known bool) {
	if payload := e.Payload(); payload.Length <= schema.HeadSize {
		return payload.Digest, true
	}
	if heads := e.Around(schema.PartHead); len(heads) > 0 {
		return heads[0].Digest, true
	}
	return 0, false
}

// isZeros reports whether the place has only zeros, as so much memory does that it proves little.
func (p place) isZeros() bool {
	return p.Digest == op.DigestOfZeros(min(p.Length, schema.HeadSize))
}

// mayHaveGot reports whether a destination could be in its state had the data gone to the place.
func (p place) mayHaveGot(to End) bool {
	if to.IsUntouched() {
		return !p.isZeros() || p.Part == schema.PartHeadAtBase
	}
	final, overlaps := to.Content(), max(p.Offset, -p.Offset) < to.Layout().Bounds().Size()
	// An earlier transfer may have been misplaced onto it, or its first state may not have been seen.
	return !p.isZeros() && (overlaps || !final.InsideCall() || final.Has(schema.MarkUnchanged))
}

// LostOffset fits data that was taken from, or left at, the base of a buffer or of its allocation, or that was moved
// without regard to its datatype.
func LostOffset(t *Transfer) *Explanation {
	want, known := t.From.head()
	got, alsoKnown := t.To.head()
	if !known || !alsoKnown {
		return nil
	}
	untouched := t.To.IsUntouched()
	sources := slices.DeleteFunc(placesNear(t.From.Buffer), func(p place) bool { return p.Digest == want || untouched && p.isZeros() })
	for _, source := range sources {
		if source.Digest == got {
			return source.sentFrom()
		}
	}
	for _, destination := range placesNear(t.To.Buffer) {
		if !destination.mayHaveGot(t.To) || want == got && !untouched {
			continue
		}
		if destination.Digest == want && (untouched || !destination.isZeros()) {
			return destination.landedAt()
		}
		for _, source := range sources {
			if source.Digest == destination.Digest {
				return atBothEnds(source.sentFrom(), destination.landedAt())
			}
		}
	}
	return nil
}
