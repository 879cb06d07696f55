package analyze_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
)

// A send that fails may have delivered its message all the same, as it does here. The receive may then have matched
// either send, so its truncation is reported without naming one, whether or not the second would have fitted.
func TestATruncationNamesNoSendIfItsPairingIsUncertain(t *testing.T) {
	for _, second := range []string{payload + other, "short"} {
		errorsWithRoom := func(room int) []analyze.Finding {
			job := reference.New(t, reference.Config{Kind: messages, Ranks: 2})
			sender, receiver := job.Rank(0), job.Rank(1)
			sender.Send(1, 7, sender.Buffer(payload)).Fails(15)
			sender.Send(1, 7, sender.Buffer(second))
			receiver.Recv(0, 7, receiver.Room(room))
			return slices.DeleteFunc(checkFolder(t, job.Finish()).Findings, func(f analyze.Finding) bool { return !f.IsError() })
		}
		if found := errorsWithRoom(len(payload)); len(found) > 0 {
			t.Errorf("second send %q: the legal twin has %+v", second, found)
		}
		found := errorsWithRoom(len(payload) - 1)
		if len(found) != 1 {
			t.Errorf("second send %q: want one error, got %+v", second, found)
			continue
		}
		f := found[0]
		namesSend := slices.ContainsFunc(f.Steps, func(step analyze.Step) bool { return step.Rank == 0 })
		if f.Cause != unclear || !strings.Contains(f.Message, "truncation") || namesSend {
			t.Errorf("second send %q: want a truncation of unclear cause that names no send, got %s: %s; %s", second, f.Cause, f.Message, f.Explanation)
		}
	}
}
