package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// questionTexts has the words by which a finding names each value that the library can get wrong.
var questionTexts = map[schema.Question]string{
	schema.QuestionSource: "the source in its status", schema.QuestionTag: "the tag in its status",
	schema.QuestionBytes: "the count in its status, in bytes", schema.QuestionItems: "the count in a status",
	schema.QuestionElements: "the number of elements in a status", schema.QuestionPosition: "the position in the packed buffer",
	schema.QuestionSize: "the size of a datatype", schema.QuestionLowerBound: "the lower bound of a datatype",
	schema.QuestionExtent: "the extent of a datatype", schema.QuestionTrueLowerBound: "the true lower bound of a datatype",
	schema.QuestionTrueExtent: "the true extent of a datatype",
}

// answerNote returns the note for a wrong value. answered is the call that returned the value, and asked says what the
// value is about.
func answerNote(answered, asked op.Line, got, want int64) op.Note {
	return op.Note{Kind: op.WrongAnswer, Other: answered, Subject: asked, Bytes: op.Span{Start: want, End: got}}
}

// reportAnswer passes on a wrong value from a call that moves no data, in an operation that only carries the note.
func (r *Rank) reportAnswer(call op.Call, note op.Note) {
	r.sink.Finish(&op.Op{Call: call, Semantics: mpiSemantics, Notes: []op.Note{note}})
}

// observeAnswers lowers the snapshots of an exit that hold a returned value or a file's state, and not a buffer. Except
// for calls on files, the recorder writes such a value only if it is wrong.
func (r *Rank) observeAnswers(c *call, exit *schema.Event) {
	for i := range exit.Snapshots {
		snapshot := &exit.Snapshots[i]
		if snapshot.Side != schema.SideCompare || snapshot.Part < schema.PartAnswer || snapshot.Part > schema.PartFileState {
			continue
		}
		q, subject := r.requests.find(snapshot.Owner), questionTexts[schema.Question(snapshot.Offset)]
		got, want := int64(snapshot.Digest), int64(snapshot.Changed)
		switch kind := c.Operation.Kind; {
		case q != nil && q.file != nil:
			r.observeFile(q.file, snapshot)
		case snapshot.Part != schema.PartAnswer || got == want || subject == "":
		case q != nil && q.op != nil && q.op.Operation.Kind == schema.KindMessage:
			r.reportAnswer(q.op.Call, answerNote(c.Line(subject), q.op.Line(q.op.Operation.Name+" from MPI_PROC_NULL"), got, want))
			return // report each status only once
		case q != nil && q.op != nil && q.op.Operation.Kind == schema.KindConvert:
			q.op.Notes = append(q.op.Notes, answerNote(c.Line(subject), q.op.Summary(), got, want))
		case kind == schema.KindProbe || kind == schema.KindClaim:
			r.reportAnswer(c.Call, answerNote(c.Line(subject), c.Line(c.Operation.Name+" for MPI_PROC_NULL"), got, want))
			return
		case kind == schema.KindQuery:
			r.reportAnswer(c.Call, answerNote(c.Line(subject), r.describeQuery(c), got, want))
		}
	}
}

func (r *Rank) describeQuery(c *call) op.Line {
	count := int64(1)
	if c.Operation.Takes(schema.RoleCount) {
		count = c.event.Arg(schema.RoleCount)
	}
	return c.Line(c.Operation.Name + " of " + r.Type(c.event.Arg(schema.RoleOldType)).Describe(count))
}
