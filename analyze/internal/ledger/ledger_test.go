package ledger

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

func TestAnOverflowCountsAgainstTheProgramsAccessesAndNotTheLibrarys(t *testing.T) {
	for isNested, want := range map[bool]op.Verdict{false: op.TooManyAccesses, true: op.LibrarysOwn} {
		l, access := New(nil), &op.Op{Kind: op.Access, Semantics: &op.Semantics{Nested: isNested}}
		access.Note(op.TooManyAccesses)
		l.Close(access, 3)
		if got := l.Unchecked[UncheckedKey{Verdict: want}]; got != 3 {
			t.Errorf("nested %t: want 3 unchecked as %q, got %v", isNested, want, l.Unchecked)
		}
	}
}
