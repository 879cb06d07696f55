package capture

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/schema"
)

// conversion has the settings for converting journals into processes of the trace in dir.
type conversion struct {
	dir      string
	resolver *symbols.Resolver
	// isFinal is set if the journal will be removed afterwards. Otherwise it may still be growing, and may lack its
	// end.
	isFinal bool
	// isDead is set if the process is known to have ended, even though it ran on another machine.
	isDead bool
	// slice is the number of the slice that a follower is saving for a finding, or 0.
	slice int
}

const endingMissing = "the end of its journal is missing"

var errMayRunElsewhere = errors.New("its process may still be running on another machine")

// convert writes one journal as a process of the trace, and reports whether the journal lacked its last calls.
func (v conversion) convert(input *journal) (isCut bool, err error) {
	running, now := !v.isFinal && input.running(), monotonicTime()
	past, err := input.resume()
	if err != nil {
		return false, fmt.Errorf("cannot read %s: %w", input.head.Name(), err)
	}
	name := input.name
	if v.slice != 0 {
		// A slice's processes need other names than those in the job's own trace, since Open reads both.
		name = fmt.Sprintf("%s-finding%d", name, v.slice)
	}
	output, err := schema.Create(v.dir, name)
	if err != nil {
		return false, err
	}
	defer output.Abandon()
	c := past.converter(output, v.resolver)
	if err := c.run(input); err != nil {
		return false, fmt.Errorf("cannot convert %s: %w", input.head.Name(), err)
	}
	process := &c.process
	isCut = process.Ending == "" && !running && !input.ring.isWhole
	switch host, _ := os.Hostname(); {
	case process.Ending == "" && running:
		process.Ending = schema.EndingRunning
		if input.hasRing {
			process.End = max(process.End, now-int64(ringDelay))
		}
	case isCut && !v.isFinal:
		process.Ending = endingMissing + "; run verbatim collect on " + process.Host
	case isCut && process.Host != host && !v.isDead:
		return false, errMayRunElsewhere
	case isCut:
		process.Ending = endingMissing + ": its last calls were lost with the memory of " + process.Host
	}
	if v.slice != 0 {
		process.Job = strings.TrimSpace(fmt.Sprint(process.Job, " ", schema.KeptSlice, v.slice))
	}
	if _, err := output.WritePayload(past.History); err != nil {
		return false, err
	}
	process.Omissions.SummaryBytes, output.Durable = int64(len(past.History)), v.isFinal || v.slice != 0
	return isCut, output.Close(*process, c.sites)
}

// preview converts a journal without locking or removing it.
func preview(dir, name string, into conversion) error {
	// A running process may discard a chapter that was about to be read.
	const tries = 5
	err := errDiscarded
	for try := 0; try < tries && errors.Is(err, errDiscarded); try++ {
		var files *journalFiles
		files, err = openJournalFiles(dir, name)
		if err == nil {
			_, err = into.convert(&journal{journalFiles: files})
			files.close()
		}
	}
	return err
}
