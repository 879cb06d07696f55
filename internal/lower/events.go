package lower

import (
	"errors"
	"io"

	"github.com/verbatim-hpc/verbatim/schema"
)

// ErrStop ends a reading early when the visit function returns it. EachEvent then returns nil.
var ErrStop = errors.New("the reading was stopped")

// EachEvent visits a reader's events, each of which is valid only during its visit.
func EachEvent(events *schema.Reader, visit func(*schema.Event) error) error {
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(event)
		}
		if errors.Is(err, ErrStop) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// ReadEvents is EachEvent for all of a process's events.
func ReadEvents(trace *schema.Trace, process *schema.Process, visit func(*schema.Event) error) error {
	events, err := trace.Events(process)
	if err != nil {
		return err
	}
	return EachEvent(events, visit)
}
