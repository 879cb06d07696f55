package delivery

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Place is somewhere that a lost offset reads or lands, with the head that was seen there.
type Place struct {
	Head schema.Snapshot
}

// Places returns the wrong places near a buffer.
func Places(buffer *model.Buffer) []Place {
	var places []Place
	for _, part := range []schema.Part{schema.PartHeadAtArgument, schema.PartHeadAtBase, schema.PartHeadFlat} {
		for _, head := range buffer.Context(part) {
			places = append(places, Place{head})
		}
	}
	return places
}

func (p Place) name() string {
	if p.Head.Part == schema.PartHeadAtBase {
		return "the base of its allocation"
	}
	return "the base of its buffer"
}

func (p Place) dropped() string {
	if p.Head.Part == schema.PartHeadAtBase {
		return fmt.Sprintf("offset of %d bytes into its allocation was dropped", -p.Head.Offset)
	}
	return fmt.Sprintf("datatype has an offset of %d bytes, which was dropped", -p.Head.Offset)
}

// SentFrom returns the finding that a source was read at the place.
func (p Place) SentFrom() *model.Finding {
	if p.Head.Part == schema.PartHeadFlat {
		return Accuse(model.OffsetLoss, "flat source", "got bytes that were read straight forwards",
			"the source's datatype was ignored: these are the adjacent bytes from its first address on")
	}
	finding := Accuse(model.OffsetLoss, "from base", "moved data sent from "+p.name(), "the source's "+p.dropped())
	finding.ReadAt = p.Head.Offset
	return finding
}

// LandedAt returns the finding that a destination was written at the place.
func (p Place) LandedAt() *model.Finding {
	if p.Head.Part == schema.PartHeadFlat {
		return Accuse(model.OffsetLoss, "flat destination", "wrote its data straight forwards", "the destination's datatype was ignored")
	}
	finding := Accuse(model.OffsetLoss, "to base", "landed at "+p.name(), "the destination's "+p.dropped())
	finding.WrittenAt = p.Head.Offset
	return finding
}

// Both returns the finding that an offset was lost at both ends.
func Both(sent, landed *model.Finding) *model.Finding {
	finding := Accuse(model.OffsetLoss, "both", sent.Message+", and "+landed.Message, sent.Explanation+"; "+landed.Explanation)
	finding.ReadAt, finding.WrittenAt = sent.ReadAt, landed.WrittenAt
	return finding
}

// head returns the digest of an end's first bytes.
func (e End) head() (uint64, bool) {
	if payload := e.Payload(); payload.Length <= schema.HeadSize {
		return payload.Digest, true
	}
	if heads := e.Context(schema.PartHead); len(heads) > 0 {
		return heads[0].Digest, true
	}
	return 0, false
}

// blank reports whether a head is all zeros, as so much memory is that it proves little.
func blank(head schema.Snapshot) bool {
	return head.Digest == schema.Digest(make([]byte, min(head.Length, schema.HeadSize)), 0)
}

// MayHaveLanded reports whether a destination could be in its state had the data gone to the place.
func (p Place) MayHaveLanded(to End) bool {
	final := to.Content()
	if final.Has(schema.MarkUntouched) {
		return !blank(p.Head) || p.Head.Part == schema.PartHeadAtBase
	}
	low, high := to.Layout().Bounds()
	overlaps := max(p.Head.Offset, -p.Head.Offset) < high-low
	// An earlier transfer may have been misplaced onto it, or its first state may not have been seen.
	return !blank(p.Head) && (overlaps || !final.InsideCall() || final.Has(schema.MarkUnchanged))
}

func (d *Delivery) lostOffset() *model.Finding {
	want, known := d.From.head()
	got, alsoKnown := d.To.head()
	if !known || !alsoKnown {
		return nil
	}
	untouched := d.To.Content().Has(schema.MarkUntouched)
	sources := slices.DeleteFunc(Places(d.From.Buffer), func(p Place) bool { return p.Head.Digest == want || untouched && blank(p.Head) })
	for _, source := range sources {
		if source.Head.Digest == got {
			return source.SentFrom()
		}
	}
	for _, destination := range Places(d.To.Buffer) {
		if !destination.MayHaveLanded(d.To) || want == got && !untouched {
			continue
		}
		landed := destination.LandedAt()
		if destination.Head.Digest == want && (untouched || !blank(destination.Head)) {
			return landed
		}
		for _, source := range sources {
			if sent := source.SentFrom(); source.Head.Digest == destination.Head.Digest {
				return Both(sent, landed)
			}
		}
	}
	return nil
}
