package rules

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A read returns what the last write before it put there, if the two are consistent (MPI 4.1, section 14.6.1).

// FileAccess is a read or a write, with the lines that introduce it.
type FileAccess struct {
	Op    *op.Op
	Lines []op.Line
}

// FileMismatch is bytes of a file that are not what the job's writes put there.
type FileMismatch struct {
	Path string
	// Subject is a read, with some of the Writes that it should have got; or a write.
	Subject FileAccess
	Writes  []FileAccess
	// Span has the wrong bytes. If they are known, it starts with one, and Damage and Values describe them.
	Span   op.Span
	Damage string
	Values ledger.Values
	// OtherReads counts those that the wrong bytes may be in instead.
	OtherReads int
	// IsShort is set if the file ends too early, at Size.
	IsShort bool
	Size    int64
	// Unsynced has a write and a later access, if the standard does not promise that the second sees the first.
	Unsynced [2]*op.Op
	// MayBePatched is set if the file's times do not rule out that the operating system's calls changed it after a write.
	MayBePatched bool
}

// FileName names a file in a finding. Reports go to other people, so it leaves the folder out.
func FileName(path string) string {
	if path == "" {
		return "the file"
	}
	return strconv.Quote(filepath.Base(path))
}

func (m *FileMismatch) finding(kind, message string) *ledger.Finding {
	name := FileName(m.Path)
	finding := deliveredWrongData(fmt.Sprintf("the sums differ within bytes %d to %d of %s", m.Span.Start, m.Span.End-1, name))
	switch {
	case m.IsShort:
		finding.Explanation = fmt.Sprintf("%s ends after %d bytes, before the end of what was written", name, m.Size)
	case m.Damage != "":
		finding.Explanation = fmt.Sprintf("the first wrong byte is byte %d of %s; in the run that holds it, %s", m.Span.Start, name, m.Damage)
	case m.OtherReads > 0:
		finding.Explanation += fmt.Sprintf(", in this read or in one of %d others; --data full tells which", m.OtherReads)
	}
	finding.Kind, finding.Message, finding.Values = kind, message, m.Values
	for _, write := range m.Writes {
		finding.Lines = append(finding.Lines, write.Lines...)
		finding.MarkUnclearIfUnsettled(write.Op.Send)
	}
	finding.Lines = append(append(finding.Lines, m.Subject.Lines...), m.Subject.Op.Lines()[1:]...)
	if earlier, later := m.Unsynced[0], m.Unsynced[1]; earlier != nil {
		finding.MarkUnclear(fmt.Sprintf("but nothing promises that rank %d's %s sees rank %d's %s: that takes a sync after the one and another before the other",
			later.Process.Rank, later.Call, earlier.Process.Rank, earlier.Call))
	} else if m.MayBePatched {
		finding.MarkUnclear("but the file's times do not rule out that the program changed it with the operating system's calls")
	}
	return finding
}

// WrongFileRead reports a read that did not get what was written.
func (p Pass) WrongFileRead(m *FileMismatch) {
	read, finding := m.Subject.Op, m.finding("file", "read wrong data")
	switch {
	case m.IsShort:
		finding.Kind, finding.Message = "short", "met the end of the file too early"
	case p.OverlapsItself(read.Recv):
		return
	case read.Recv.IsUntouched():
		finding.Message, finding.Explanation = "read nothing", untouched.Text
	case read.Recv.Exposed:
		finding = withCause(finding, explain.Appearance{When: explain.InWindow})
	case !explain.ChangedOnlyInCalls(read.Recv):
		finding = withCause(finding, explain.Appearance{When: explain.Unwatched})
	}
	p.Report(read, finding)
}

// WrongFile reports a write whose bytes are not in a file that nothing else has changed.
func (p Pass) WrongFile(m *FileMismatch) {
	p.Report(m.Subject.Op, m.finding("file", "did not leave its data in the file"))
}

// FileMayHaveChanged warns of a write whose bytes are not in a file that something else may have changed.
func (p Pass) FileMayHaveChanged(m *FileMismatch, hasChanged bool) {
	finding := m.finding("changed", "does not match the file as it is now")
	finding.Harmless = true
	if hasChanged {
		finding.MarkUnclear("but the file has been changed or copied since the job closed it, so it cannot be told whether the write was wrong")
	} else {
		finding.MarkUnclear("but the file's times cannot tell a wrong write from a later change")
	}
	p.Report(m.Subject.Op, finding)
}

// ReadMayBeWrong warns of a read that did not get what was written, from a file that may have been changed unseen.
func (p Pass) ReadMayBeWrong(write, read FileAccess) {
	finding := deliveredWrongData("the bytes differ")
	finding.Kind, finding.Message, finding.Harmless = "changed", "did not read what was written", true
	finding.Lines = append(write.Lines, read.Lines...)
	finding.MarkUnclear("but the file's times cannot tell whether something else changed it while it was closed")
	p.Report(read.Op, finding)
}

// RaceInFile warns of two accesses that conflict, and that the program has not ordered.
func (p Pass) RaceInFile(write, other FileAccess) {
	p.Report(other.Op, &ledger.Finding{Rule: race.Name, Cause: ledger.Program, Harmless: true, Kind: "file",
		Message:     fmt.Sprintf("races with rank %d's %s", write.Op.Process.Rank, write.Op.Operation.Name),
		Explanation: "they touch the same bytes of a file that is not in atomic mode, and nothing orders them",
		Lines:       append(write.Lines, other.Lines...)})
}
