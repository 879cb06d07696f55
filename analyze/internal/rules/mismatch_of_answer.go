package rules

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Besides data, a library gives the program statuses, sizes and positions. A wrong one is wrong data like any other.

func wrongAnswer(subject, got, want string) *ledger.Finding {
	finding := deliveredWrongData(fmt.Sprintf("it said %s, and the right answer is %s", got, want))
	finding.Kind = "answer"
	finding.Message = "was wrong about " + subject
	finding.Want = want
	finding.Got = got
	return finding
}

func between(least, most int64) string {
	switch most {
	case least:
		return strconv.FormatInt(least, 10)
	case math.MaxInt64:
		return fmt.Sprintf("at least %d", least)
	}
	return fmt.Sprintf("from %d to %d", least, most)
}

// wrongAnswerOf is for an answer that the lowering has noted. Other says what was asked, and Bytes has the right answer
// and the one that was given.
func wrongAnswerOf(o *op.Op, note *op.Note) *ledger.Finding {
	finding := wrongAnswer(note.Other.Text, strconv.FormatInt(note.Bytes.End, 10), strconv.FormatInt(note.Bytes.Start, 10))
	finding.Lines = []op.Line{note.Subject}
	if note.Other.Call.Seq != o.Seq {
		finding.Lines = append(finding.Lines, note.Other.Call.SeenAt())
	}
	return finding
}

func (p Pass) reportAnswer(call op.Call, finding *ledger.Finding) {
	finding.Call, finding.Lines = call, append(finding.Lines, call.Named())
	p.ReportCall(finding)
}

// WrongAnswer reports a call that says something wrong of a subject.
func (p Pass) WrongAnswer(call op.Call, subject string, got, want int64) {
	p.reportAnswer(call, wrongAnswer(subject, strconv.FormatInt(got, 10), between(want, want)))
}

// WrongCount reports the status of an access to a file.
func (p Pass) WrongCount(access FileAccess, got, least, most int64) {
	finding := wrongAnswer("the count in its status, in bytes", strconv.FormatInt(got, 10), between(least, most))
	if access.Op.Recv != nil && most < access.Op.Recv.Size {
		finding.Explanation += ", since the file ends there"
	}
	// Some libraries leave the status of an empty access alone, which a program has no reason to look at.
	finding.Harmless = cmp.Or(access.Op.Recv, access.Op.Send).Size == 0
	finding.Lines = append(access.Lines, access.Op.Lines()[1:]...)
	p.Report(access.Op, finding)
}

// WrongSize reports the size that a library gives for a file. The lines introduce a write that reaches further.
func (p Pass) WrongSize(call op.Call, path string, got, least, most int64, lines []op.Line) {
	finding := wrongAnswer("the size of "+FileName(path), strconv.FormatInt(got, 10), between(least, most))
	finding.Lines = lines
	p.reportAnswer(call, finding)
}

// NotResized reports a call that was to set the size of a file.
func (p Pass) NotResized(call op.Call, path string, got, want int64) {
	finding := deliveredWrongData(fmt.Sprintf("%s was to have %d bytes, and has %d", FileName(path), want, got))
	finding.Kind, finding.Message = "size", "did not set the size of the file"
	p.reportAnswer(call, finding)
}
