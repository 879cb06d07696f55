package collectives

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// operands is the sources of a reduction, in order of rank, with what is worked out once for all of
// the results. Each result comes from the first so many.
type operands struct {
	sources []*model.Buffer
	// absent is why there are no more sources, and missing why the one after the observed has no snapshot.
	absent, missing model.Verdict
	observed        int
	sampled         *model.Buffer // the first that has samples
	long            map[*model.Buffer][]byte
	prefixes        map[window]*arith.Prefix // of a scan
}

func (o *operands) gather(parts []*Part) {
	o.sources = make([]*model.Buffer, 0, len(parts))
	for part := range inTurn(parts) {
		if part == nil {
			o.absent = model.PeerMissing
			return
		} else if part.Send == nil {
			o.absent = model.Erroneous
			return
		}
		o.add(part.Send)
	}
}

func (o *operands) add(source *model.Buffer) {
	if o.sources = append(o.sources, source); o.missing != model.Checked {
		return
	} else if o.missing = source.Missing(0); o.missing != model.Checked {
		return
	}
	if o.observed++; o.sampled == nil && slices.ContainsFunc(source.Content().Of(0), isSample) {
		o.sampled = source
	}
}

func isSample(snapshot schema.Snapshot) bool { return snapshot.Part == schema.PartSample }

// Shorter payloads are read again sooner than they are looked up.
const longOperand = 256

// read returns a range of a buffer from its bytes or from a sample, or nil.
func (o *operands) read(buffer *model.Buffer, start, length int64) []byte {
	whole, cached := o.long[buffer]
	if !cached {
		if whole = buffer.Bytes(); len(whole) >= longOperand && buffer != buffer.Op.Recv {
			if o.long == nil {
				o.long = map[*model.Buffer][]byte{}
			}
			o.long[buffer] = whole
		}
	}
	if start >= 0 && start+length <= int64(len(whole)) {
		return whole[start : start+length]
	}
	snapshots := buffer.Content().Of(0)
	for i := range snapshots {
		if sample := &snapshots[i]; isSample(*sample) && sample.Offset == start && sample.Length == length {
			return buffer.Op.Process.Bytes(sample)
		}
	}
	return nil
}

// prefix returns the fold of a scan's operands so far, or nil if one of them lacks the bytes.
func (r *Reduction) prefix(w window) *arith.Prefix {
	prefix, element := r.shared.prefixes[w], r.Result.First.Type.Uniform
	if prefix == nil || prefix.Element != element {
		prefix = &arith.Prefix{Element: element, Operator: r.Operator}
		r.shared.prefixes[w] = prefix
	}
	for prefix.Terms < len(r.Operands) {
		term := r.shared.read(r.Operands[prefix.Terms], r.Offset+w.start, w.length)
		if term == nil {
			return nil
		}
		prefix.Add(term)
	}
	return prefix
}
