package analyze

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Team is the processes that share a check. Each must be able to read the whole trace.
type Team interface {
	// Place returns this process's index, and the number of processes.
	Place() (index, count int)
	// Exchange is an all-to-all: it sends messages[i] to process i, and returns the message from each process. The
	// caller must not change its messages until its next call has returned, and must finish reading the returned ones
	// before that call.
	Exchange(messages [][]byte) ([][]byte, error)
}

// agreeOn checks that all members have opened the same trace, since they could otherwise wait for each other for ever.
func agreeOn(team Team, jobs [][]*schema.Process) error {
	var outline []byte
	for _, processes := range jobs {
		outline = fmt.Appendln(outline, len(processes), processes[0].Start, eventsIn(processes))
	}
	_, count := team.Place()
	outlines, err := team.Exchange(slices.Repeat([][]byte{outline}, count))
	if err == nil && slices.ContainsFunc(outlines, func(other []byte) bool { return !bytes.Equal(other, outline) }) {
		return errors.New("the processes of this check do not see the same trace; it must be complete, and on a shared file system")
	}
	return err
}
