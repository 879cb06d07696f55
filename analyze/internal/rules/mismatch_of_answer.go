package rules

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// An answer is a value other than data that a library returns: a status, a size or a position. A wrong answer is
// reported under the wrong-data rule.

func wrongAnswer(subject, got, want string) *ledger.Finding {
	finding := deliveredWrongData(fmt.Sprintf("it said %s, and the right answer is %s", got, want))
	finding.Kind = "answer"
	finding.Message = "was wrong about " + subject
	finding.Want = want
	finding.Got = got
	return finding
}

func describeRange(least, most int64) string {
	switch most {
	case least:
		return strconv.FormatInt(least, 10)
	case math.MaxInt64:
		return fmt.Sprintf("at least %d", least)
	}
	return fmt.Sprintf("from %d to %d", least, most)
}

// wrongAnswerOf returns the finding for a wrong answer that the lowering has noted. The note's Other.Text names the
// value, Bytes.Start is the right answer, and Bytes.End is the one that the library gave.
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

// WrongAnswer reports a call that returned a wrong value. Subject names the value in the message.
func (p Pass) WrongAnswer(call op.Call, subject string, got, want int64) {
	p.reportAnswer(call, wrongAnswer(subject, strconv.FormatInt(got, 10), describeRange(want, want)))
}

// WrongCount reports a file access whose status has a byte count outside the range from least to most.
func (p Pass) WrongCount(access FileAccess, got, least, most int64) {
	finding := wrongAnswer("the count in its status, in bytes", strconv.FormatInt(got, 10), describeRange(least, most))
	if access.Op.Recv != nil && most < access.Op.Recv.Size {
		finding.Explanation += ", since the file ends there"
	}
	// Some libraries do not fill in the status of an empty access. That is harmless, since a program has no reason to
	// read it.
	finding.Harmless = cmp.Or(access.Op.Recv, access.Op.Send).Size == 0
	finding.Lines = append(access.Lines, access.Op.Lines()[1:]...)
	p.Report(access.Op, finding)
}

// WrongCountOfProbe reports a probe whose status has another byte count than the send that it found.
func (p Pass) WrongCountOfProbe(send *op.Op, probe *op.Probe) {
	finding := wrongAnswer("the count in its status, in bytes", strconv.FormatInt(probe.Status.Bytes, 10), strconv.FormatInt(send.Send.Size, 10))
	finding.Lines = []op.Line{send.Summary()}
	p.reportAnswer(probe.Call, finding)
}

// WrongSize reports a file size that is outside the range from least to most. The lines, if any, introduce a write that
// extends past the size that the library gave.
func (p Pass) WrongSize(call op.Call, path string, got, least, most int64, lines []op.Line) {
	finding := wrongAnswer("the size of "+FileName(path), strconv.FormatInt(got, 10), describeRange(least, most))
	finding.Lines = lines
	p.reportAnswer(call, finding)
}

// NotResized reports a call that should have set the size of a file and did not.
func (p Pass) NotResized(call op.Call, path string, got, want int64) {
	finding := deliveredWrongData(fmt.Sprintf("%s was to have %d bytes, and has %d", FileName(path), want, got))
	finding.Kind, finding.Message = "size", "did not set the size of the file"
	p.reportAnswer(call, finding)
}
