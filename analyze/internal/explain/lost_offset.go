package explain

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// wrongPlace is a place near a buffer that the library would read or write if it dropped an offset or ignored the
// datatype. The snapshot has the first bytes that the recorder saw there.
type wrongPlace struct{ schema.Snapshot }

// wrongPlacesNear returns the wrong places that were recorded for a buffer.
func wrongPlacesNear(buffer *op.Buffer) (places []wrongPlace) {
	for _, part := range []schema.Part{schema.PartHeadAtArgument, schema.PartHeadAtBase, schema.PartHeadFlat} {
		for _, head := range buffer.Around(part) {
			places = append(places, wrongPlace{head})
		}
	}
	return places
}

func (p wrongPlace) name() string {
	if p.Part == schema.PartHeadAtBase {
		return "the base of its allocation"
	}
	return "the base of its buffer"
}

// dropped says which offset must have been lost for data to be read or written at the place.
func (p wrongPlace) dropped() string {
	if p.Part == schema.PartHeadAtBase {
		return fmt.Sprintf("offset of %d bytes into its allocation was dropped", -p.Offset)
	}
	return fmt.Sprintf("datatype has an offset of %d bytes, which was dropped", -p.Offset)
}

// sentFrom returns the explanation that the data was read from the place.
func (p wrongPlace) sentFrom() *Explanation {
	if p.Part == schema.PartHeadFlat {
		return &Explanation{Kind: "flat source", Message: "got bytes that were read contiguously",
			Text: "the source's datatype was ignored: these are the adjacent bytes from its first address on"}
	}
	return &Explanation{Kind: "from base", Message: "moved data sent from " + p.name(), Text: "the source's " + p.dropped(), ReadAt: p.Offset}
}

// landedAt returns the explanation that the data was written to the place.
func (p wrongPlace) landedAt() *Explanation {
	if p.Part == schema.PartHeadFlat {
		return &Explanation{Kind: "flat destination", Message: "wrote its data contiguously", Text: "the destination's datatype was ignored"}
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

// isZeros reports whether the place holds only zeros. So much memory does that a match proves little.
func (p wrongPlace) isZeros() bool {
	return p.Digest == op.DigestOfZeros(min(p.Length, schema.HeadSize))
}

// mayHaveReceived reports whether the state of the destination is consistent with its data having gone to the place
// instead.
func (p wrongPlace) mayHaveReceived(to End) bool {
	if to.IsUntouched() {
		return !p.isZeros() || p.Part == schema.PartHeadAtBase
	}
	final, overlaps := to.Content(), max(p.Offset, -p.Offset) < to.Layout().Bounds().Size()
	// The destination may have changed even so: the place may overlap it, an earlier transfer may have been misplaced
	// onto it, or its initial content may not have been seen.
	return !p.isZeros() && (overlaps || !final.InsideCall() || final.Has(schema.MarkUnchanged))
}

// LostOffset tests whether the data was read from, or written to, the base of its buffer or of its allocation, or was
// moved without regard to its datatype. It compares only the first bytes, at the source, at the destination, and at
// both.
func LostOffset(t *Transfer) *Explanation {
	want, known := t.From.head()
	got, alsoKnown := t.To.head()
	if !known || !alsoKnown {
		return nil
	}
	untouched := t.To.IsUntouched()
	sources := slices.DeleteFunc(wrongPlacesNear(t.From.Buffer), func(p wrongPlace) bool { return p.Digest == want || untouched && p.isZeros() })
	for _, source := range sources {
		if source.Digest == got {
			return source.sentFrom()
		}
	}
	for _, destination := range wrongPlacesNear(t.To.Buffer) {
		if !destination.mayHaveReceived(t.To) || want == got && !untouched {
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
