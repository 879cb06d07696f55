package rules

import (
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A read from a file returns the data of the last write before it, if the two are sequentially consistent (MPI 4.1,
// section 14.6.1).

// FileAccess is a read or a write of a file, with the lines that introduce it in a finding.
type FileAccess struct {
	Op    *op.Op
	Lines []op.Line
}

// FileMismatch describes bytes of a file that differ from what the job wrote there.
type FileMismatch struct {
	Path string
	// Subject is the access that the finding is about. If it is a read, Writes has some of the writes whose data it
	// should have returned.
	Subject FileAccess
	Writes  []FileAccess
	// Span contains the wrong bytes. If their values are known, Span starts at the first, and Damage and Values
	// describe them.
	Span   op.Span
	Damage string
	Values ledger.Values
	// OtherReads is how many other reads may have returned the wrong bytes instead, if only sums were compared.
	OtherReads int
	// IsShort is set if the file ends too early, at Size.
	IsShort bool
	Size    int64
	// Unsynced has a write and a later access, if the standard does not promise that the second sees the first.
	Unsynced [2]*op.Op
	// MayBePatched is set if the file's timestamps do not rule out that the program changed it with system calls after
	// a write.
	MayBePatched bool
}

// FileName returns the name of a file for a finding. It omits the directory, because reports are sent to other people.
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
		finding.Explanation = fmt.Sprintf("the first wrong byte is byte %d of %s; within the contiguous range that was compared there, %s", m.Span.Start, name, m.Damage)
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
		finding.MarkUnclear(fmt.Sprintf("but the standard does not promise that rank %d's %s sees rank %d's %s: "+
			"that takes a sync of the file after the write, then a barrier, then a sync before the later access",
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

// WrongFile reports a write whose data is missing from the file, which nothing else has changed.
func (p Pass) WrongFile(m *FileMismatch) {
	p.Report(m.Subject.Op, m.finding("file", "did not leave its data in the file"))
}

// FileMayHaveChanged warns of a write whose data is missing from the file, which something else may have changed.
// HasChanged is set if the file is known to have been changed or copied.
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

// ReadMayBeWrong warns of a read that did not return what was written, if something outside the trace may have changed
// the file in between.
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
