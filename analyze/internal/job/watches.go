package job

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// watch is a wait or a test on words of the rank's own memory, with what they held before and after.
type watch struct {
	*call
	element       *datatype.Element
	before, after []byte
	comparison    schema.Comparison
	values, mask  []int64
	answer        int64
}

// newWatch returns nil if the words were not recorded.
func (r *rank) newWatch(c *call, exit *schema.Event) *watch {
	w := &watch{call: c, comparison: schema.Comparison(c.event.Arg(schema.RoleComparison)), values: c.event.List(schema.RoleValue),
		mask: c.event.List(schema.RoleMask), answer: exit.Handle}
	for i := range exit.Snapshots {
		if snapshot := &exit.Snapshots[i]; snapshot.Owner != exit.Seq || snapshot.Part != schema.PartPayload {
			continue
		} else if snapshot.Side == schema.SideSend {
			w.before = r.Bytes(snapshot)
		} else if snapshot.Side == schema.SideRecv {
			w.after = r.Bytes(snapshot)
		}
	}
	words, valid := r.segment(0, c.event.Target.Count, c.event.Target.Type)
	if !valid || words.Type.Uniform == nil || words.Type.Size > wordSize || words.Size() == 0 || int64(len(w.before)) != words.Size() || len(w.after) != len(w.before) ||
		w.mask != nil && int64(len(w.mask)) != words.Count {
		return nil
	}
	if w.element = words.Type.Uniform; w.comparison < 0 || len(w.values) != 1 && int64(len(w.values)) != words.Count {
		w.comparison = schema.UnknownComparison
	}
	return w
}

func (w *watch) word(words []byte, i int64) uint64 {
	return arith.Unsigned(words[i*w.element.Size : (i+1)*w.element.Size])
}

func (w *watch) value(i int64) uint64 { return uint64(w.values[min(i, int64(len(w.values))-1)]) }

// holds compares one word, as a signed number or not.
func (w *watch) holds(words []byte, i int64, signed bool) bool {
	spare := 64 - 8*w.element.Size
	word, value := w.word(words, i)<<spare, w.value(i)<<spare
	less, equal := word < value, word == value
	if signed {
		less = int64(word) < int64(value)
	}
	return [...]bool{schema.Equal: equal, schema.NotEqual: !equal, schema.Greater: !less && !equal, schema.GreaterOrEqual: !less,
		schema.Less: less, schema.LessOrEqual: less || equal}[w.comparison]
}

func (w *watch) indexes(yield func(int64) bool) {
	for i := range w.event.Target.Count {
		if (w.mask == nil || w.mask[i] == 0) && !yield(i) {
			return
		}
	}
}

// sightings yields the words that satisfied the watch.
func (w *watch) sightings(yield func(sighting) bool) {
	for i := range w.indexes {
		if w.window == nil || w.comparison < schema.UnknownComparison && !w.holds(w.after, i, w.element.Class == schema.ClassSigned) {
			continue
		}
		offset := w.event.Target.Address + i*w.element.Size
		if !yield(sighting{key: wordKey{&w.window.Window, offset}, address: w.window.start + offset, size: w.element.Size,
			before: w.word(w.before, i), after: w.word(w.after, i), entered: w.entered, call: w.Call}) {
			return
		}
	}
}

// hasCues reports whether the writes that a watch saw have been read, where times cannot tell. Which
// of several ranks' additions it saw is known only once no more can be read.
func (r *rank) hasCues(w *watch) bool {
	for s := range w.sightings {
		e := r.levels[0].explain(s)
		hasSome := len(e.landed)+len(e.spent) > 0 && r.job.oneClock
		mayBeOthers := len(r.job.inOrder) > 2 && len(e.landed) > 0 && e.landed[0].Operator == schema.OperatorSum
		if !e.exact && !hasSome || mayBeOthers {
			return false
		}
	}
	return true
}

// isExplained reports whether the writes that have been read are enough to give the words their values.
func (r *rank) isExplained(w *watch) bool {
	for s := range w.sightings {
		if e := r.levels[0].explain(s); !e.exact && len(e.landed) == 0 {
			return false
		}
	}
	return true
}

// seeWords orders a watch after the writes whose values it saw. It returns the stamps to learn,
// and what to do once they are learned.
func (r *rank) seeWords(w *watch) (heard []order.Stamp, land func()) {
	r.levels[0].cues.lastWatch = w.Seq
	landed, exact := make([][]cue, len(r.levels)), w.window != nil
	for s := range w.sightings {
		for depth, l := range r.levels {
			if depth > 0 {
				s.key = wordKey{&r.job.beneathWindow, s.address}
			}
			e := l.explain(s)
			l.cues.consume(s, e)
			landed[depth], exact = append(landed[depth], e.landed...), exact && (e.exact || depth > 0)
		}
	}
	for _, write := range landed[0] {
		if write.Process != r.Process {
			heard = append(heard, write.Began)
		}
	}
	return heard, func() {
		if len(r.levels) > 1 {
			r.beneath()
		}
		for depth, writes := range landed {
			for _, write := range writes {
				r.levels[depth].land(write, w.Call)
			}
		}
		if !exact || len(landed[0]) == 0 && w.Operation.Variant == schema.VariantPeek {
			r.job.exposed.Hints.Acquire(r.Now)
			r.pollLoop.readOwnMemory = true
		}
	}
}

// wrongAbout returns a word whose comparison contradicts the call's answer, both before and after.
func (w *watch) wrongAbout(signed bool) (index int64, said, found bool) {
	all, none := w.Operation.Variant == schema.VariantAll, w.answer == 0
	if w.Operation.Variant == schema.VariantAny {
		none = w.answer < 0
	}
	// "All hold" and "none holds" each fail by one word. "Not all" and "some" fail only by every word.
	byOne := all != none
	for i := range w.indexes {
		contradicts := w.holds(w.before, i, signed) == none && w.holds(w.after, i, signed) == none
		switch {
		case w.Operation.Variant == schema.VariantAny && !none:
			if i == w.answer {
				return i, true, contradicts
			}
		case byOne == contradicts:
			return i, !none, contradicts
		default:
			index, found = i, !byOne
		}
	}
	return index, !none, found
}

// judgeWatch reports an answer that the words contradict.
func (r *rank) judgeWatch(w *watch) {
	if w.comparison >= schema.UnknownComparison || w.Operation.Returns == schema.ReturnValue || w.window == nil || r.Threads > 1 || !r.job.ordered {
		return
	}
	signed := w.element.Class == schema.ClassSigned
	i, said, wrong := w.wrongAbout(signed)
	offset := w.event.Target.Address + i*w.element.Size
	if !wrong || r.owner.MayFlicker(&w.window.Window, offset, w.element.Size, w.entered) {
		return
	}
	format := func(value uint64) string {
		bytes := make([]byte, w.element.Size)
		arith.PutUnsigned(bytes, value)
		return arith.Format(w.element, bytes)
	}
	condition := fmt.Sprintf("%s %s %s", format(w.word(w.after, i)), [...]string{"==", "!=", ">", ">=", "<", "<="}[w.comparison], format(w.value(i)))
	finding := delivery.Accuse(model.WrongResult, "comparison", fmt.Sprintf("said that %s is %t", condition, said), "the word had no other value during the call")
	if _, _, stillWrong := w.wrongAbout(!signed); !stillWrong {
		if finding.Explanation = "the unsigned values were compared as signed"; signed {
			finding.Explanation = "the signed values were compared as unsigned"
		}
	} else if w.Operation.Form == schema.FormBlocking {
		finding.Rule, finding.Message = model.EarlyCompletion, "returned although "+condition+" is false"
	}
	finding.Want, finding.Got = fmt.Sprint(!said), fmt.Sprint(said)
	op := &model.Op{Call: w.Call, Window: w.window.Number, Target: model.Segment{Address: offset}}
	finding.Lines = []model.Line{op.Summary()}
	op.Report(finding)
}
