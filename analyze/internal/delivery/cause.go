package delivery

import (
	"bytes"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Choose returns the hypothesis, unless there is none, or it rests on a few common bytes that the
// program may just as well have written.
func Choose(hypothesis *model.Finding, to End, want, got []byte, sent []schema.Snapshot) *model.Finding {
	if hypothesis != nil && (got == nil || len(got) != len(want) || Distinctive(got) || hypothesis.Rule == model.EarlyCompletion) {
		return hypothesis
	}
	if plain := Unexplained(to, want, got, sent); hypothesis == nil || plain.Cause != model.Library {
		return plain
	}
	return hypothesis
}

// Unexplained returns the finding for a destination that no hypothesis fits. The program's stores
// are invisible, so the cause follows from when the wrong bytes appeared. Want and got may be nil;
// sent has the snapshots of what should have arrived, if there are any.
func Unexplained(to End, want, got []byte, sent []schema.Snapshot) *model.Finding {
	if to.Content().Has(schema.MarkUntouched) {
		return Accuse(model.WrongData, "missing", "delivered nothing", "the buffer still holds what it held before")
	}
	finding := Accuse(model.WrongData, "corrupt", "delivered wrong data", "the digests differ")
	wrong := span{0, to.Payload().Length}
	if want != nil && got != nil {
		first := int64(FirstDifference(want, got))
		wrong, finding.Explanation = span{first, first + 1}, Describe(want, got, to.bytesOf(to.Marked(schema.MarkInitial)))
	} else if block := firstWrongBlock(sent, to.Content().Of(to.Index)); block != nil {
		wrong = span{block.Offset, block.Offset + block.Length}
		finding.Explanation = fmt.Sprintf("the first difference is within bytes %d to %d", wrong.start, wrong.end-1)
	}
	blame(finding, to, wrong, func(version *model.Version) bool {
		if data := to.bytesOf(version); want != nil && int64(len(data)) >= wrong.end {
			return bytes.Equal(data[wrong.start:wrong.end], want[wrong.start:wrong.end]) && !to.sameAsBefore(version, wrong)
		}
		right, known := wrong.digest(sent)
		held, alsoKnown := wrong.digest(version.Of(to.Index))
		return known && alsoKnown && right == held
	})
	return finding
}

// Blame sets the cause of a finding about the byte at an offset in a destination.
func Blame(finding *model.Finding, to End, offset int64, want []byte) {
	wrong := span{offset, offset + int64(len(want))}
	blame(finding, to, wrong, func(version *model.Version) bool {
		data := to.bytesOf(version)
		return int64(len(data)) >= wrong.end && bytes.Equal(data[wrong.start:wrong.end], want)
	})
}

type span struct{ start, end int64 }

// digest returns that of the smallest snapshot that holds the span.
func (s span) digest(snapshots []schema.Snapshot) (digest uint64, known bool) {
	for _, snapshot := range snapshots {
		if snapshot.Part != schema.PartSample && snapshot.Offset <= s.start && s.end <= snapshot.Offset+snapshot.Length {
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

func (e End) sameAsBefore(version *model.Version, wrong span) bool {
	initial := e.Marked(schema.MarkInitial)
	return initial != nil && !e.differs(initial, version, wrong)
}

// differs reports whether the span may differ between two versions.
func (e End) differs(earlier, later *model.Version, wrong span) bool {
	if a, b := e.bytesOf(earlier), e.bytesOf(later); int64(min(len(a), len(b))) >= wrong.end {
		return !bytes.Equal(a[wrong.start:wrong.end], b[wrong.start:wrong.end])
	}
	a, known := wrong.digest(earlier.Of(e.Index))
	b, alsoKnown := wrong.digest(later.Of(e.Index))
	return !known || !alsoKnown || a != b
}

// blame leaves the library as the cause only if the span took its last value inside a call.
func blame(finding *model.Finding, to End, wrong span, wasRight func(*model.Version) bool) {
	if to.Exposed {
		finding.Cause = model.Unclear
		finding.Explanation += "; the buffer lies in a window, so another rank may have written them"
		return
	}
	if to.Op.Operation.Form == schema.FormBlocking {
		return
	}
	var previous, last, beforeLast *model.Version
	for i := range to.Versions {
		version := &to.Versions[i]
		if version.Has(schema.MarkLate) || version.Has(schema.MarkUnchanged) {
			continue
		}
		if !version.Has(schema.MarkInitial) && (previous == nil || to.differs(previous, version, wrong)) {
			last, beforeLast = version, previous
		}
		previous = version
	}
	switch {
	case last == nil || last.InsideCall():
	case beforeLast != nil && beforeLast.Interim() && wasRight(beforeLast):
		finding.Rule, finding.Cause, finding.Kind = model.BufferReuse, model.Program, "destination"
		finding.Message = "had its data overwritten before it completed"
		finding.Explanation = "the right data was there at " + beforeLast.Seen.String() + ", and had changed by " + last.Seen.String()
	default:
		finding.Cause = model.Unclear
		finding.Explanation += "; they appeared outside any call that was watched, so the program may have written them"
	}
}
