package delivery

import (
	"fmt"
	"math/bits"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// CheckCustody reports what happened to an operation's buffers, other than its delivery, while it
// owned them. Call it once that is judged, so that one fault gets one finding.
func CheckCustody(op *model.Op) {
	for _, buffer := range [...]*model.Buffer{op.Send, op.Recv} {
		checkOverlap(buffer)
		if buffer != nil && buffer.FreedBy != nil {
			op.Report(freed(buffer))
			return
		}
	}
	if op.Send != nil {
		checkSource(op, op.Send)
	}
	if op.Compare != nil {
		checkSource(op, op.Compare)
	}
	if op.Recv != nil {
		checkDestination(op)
	}
}

// freed is never harmless for a destination, since the allocator may have given that memory to anyone.
func freed(buffer *model.Buffer) *model.Finding {
	return &model.Finding{
		Rule: model.BufferReuse, Cause: model.Program, Kind: "freed", Message: "had its buffer freed before it completed",
		Harmless:    buffer != buffer.Op.Recv && buffer.Op.Verdict().Passed(),
		Explanation: "the program freed the buffer while the operation still owned it",
		Lines:       []model.Line{buffer.Op.Summary(), buffer.FreedBy.Line("%s", buffer.FreedBy.Operation.Name)},
	}
}

func checkSource(op *model.Op, source *model.Buffer) {
	altered := source.Altered()
	if source.Shared || altered == nil {
		return
	}
	finding := &model.Finding{
		Rule: model.BufferReuse, Cause: model.Program, Kind: "source", Message: "had its source changed before it completed",
		Explanation: "the program wrote to the buffer while the operation still owned it",
		Lines:       []model.Line{op.Summary(), altered.Seen.Line("seen at %s", altered.Seen.Operation.Name)},
	}
	switch {
	case altered.Has(schema.MarkUnreadable):
		finding.Explanation = "the program freed the buffer while the operation still owned it"
	case source.Exposed && altered.InsideCall():
		return // if a peer wrote it, the window's rules report the race
	case source.Unsettled():
		finding.Explanation = "GPU work that the program had not waited for was still writing the buffer"
	case altered.InsideCall() && altered.Has(schema.MarkContested):
		finding.Cause, finding.Explanation = model.Unclear, "it changed during a call, by the library, another thread or the GPU"
	case altered.InsideCall():
		finding.Rule, finding.Cause = model.StrayWrite, model.Library
		finding.Explanation = "it changed during a call, and no other operation was to write there"
	}
	finding.Harmless = finding.Cause != model.Library && op.Verdict().Passed()
	end := End{Buffer: source}
	if before, after := end.bytes(), end.bytesOf(altered); before != nil && after != nil {
		finding.Values = Show(end.Layout().Type, 0, before, after)
	}
	op.Report(finding)
}

// checkDestination reports writes near and into a destination that got the right data in the end.
func checkDestination(op *model.Op) {
	if op.Recv.Shared || op.Faulted || !op.Succeeded() {
		return
	}
	for _, patch := range op.Recv.Context(schema.PartNearby) {
		if patch.Has(schema.MarkWatched) && !patch.Has(schema.MarkContested) && patch.Changed != 0 {
			op.Report(strayWrite(op, &patch))
		}
	}
	// A collective may use its destination for partial results.
	if op.Operation.Kind != schema.KindCollective && !op.Recv.Exposed {
		checkScribbles(End{Buffer: op.Recv})
	}
}

func strayWrite(op *model.Op, patch *schema.Snapshot) *model.Finding {
	first, count := int64(bits.TrailingZeros64(patch.Changed)), bits.OnesCount64(patch.Changed)
	address := op.Recv.First.Address + patch.Offset + first
	where := "in a gap of its destination"
	if low, high := op.Recv.Bounds(); address < low {
		where = "before its destination"
	} else if address >= high {
		where = "past the end of its destination"
	} else if op.Status.Bytes >= 0 && op.Status.Bytes < op.Recv.Size() && op.Recv.First.Type.Dense(op.Recv.First.Count) {
		where = "past the end of its message"
	}
	finding := Accuse(model.StrayWrite, where, "wrote "+where,
		fmt.Sprintf("%d bytes changed during a call, from byte %d of the buffer, and nothing else could have written them", count, patch.Offset+first))
	finding.Lines = Story(op)
	return finding
}

// checkScribbles looks for a byte that was neither the old one nor the one that was to arrive.
func checkScribbles(to End) {
	for i := 1; i < len(to.Versions); i++ {
		version := &to.Versions[i]
		if !version.Interim() || !version.BetweenCalls() {
			continue
		}
		before, during, final := to.bytesOf(&to.Versions[i-1]), to.bytesOf(version), to.bytes()
		for at := range min(len(before), len(during), len(final)) {
			if during[at] != before[at] && during[at] != final[at] {
				to.Op.Report(&model.Finding{
					Rule: model.BufferReuse, Cause: model.Program, Kind: "destination", Message: "had its destination changed before it completed",
					Harmless:    to.Op.Verdict().Passed(),
					Explanation: fmt.Sprintf("the program wrote to byte %d of the buffer while the operation still owned it", at),
					Lines:       []model.Line{to.Op.Summary(), version.Seen.Line("seen at %s", version.Seen.Operation.Name)},
				})
				return
			}
		}
	}
}
