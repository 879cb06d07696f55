package schema

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestGoroutinesShareATraceAndItsPayloads(t *testing.T) {
	events, payload := randomEvents(500), randomBytes(5*pieceSize+5)
	trace, err := Open(write(t, events, payload))
	must(t, err)
	process := trace.Processes[0]
	payloads, err := trace.Payloads(process)
	must(t, err)
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			_, err := trace.Sites(process)
			return err
		})
		group.Go(func() error {
			reader, err := trace.Events(process)
			if err != nil {
				return err
			}
			for i := range events {
				if event, err := reader.Next(); err != nil || event.Seq != events[i].Seq {
					return errors.Join(err, errors.New("an event differs"))
				}
			}
			return nil
		})
		group.Go(func() error {
			for range 1000 {
				start := rand.Int64N(int64(len(payload)) - 100)
				if data, err := payloads.Bytes(start, 100); err != nil || !bytes.Equal(data, payload[start:][:100]) {
					return errors.Join(err, errors.New("a payload differs"))
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
}
