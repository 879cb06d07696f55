package schema

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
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

func liveBytes() int64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(entries)
}

func TestAReaderOfASmallProcessHoldsLittleAndNothingAtItsEnd(t *testing.T) {
	trace, err := Open(write(t, randomEvents(30), nil))
	must(t, err)
	readers, batch := make([]*Reader, 200), &Batch{}
	descriptors, before := openDescriptors(t), liveBytes()
	requireHeld := func(most int64) {
		t.Helper()
		if held := (liveBytes() - before) / int64(len(readers)); held > most {
			t.Errorf("each reader holds %d bytes, want at most %d", held, most)
		}
	}
	for i := range readers {
		readers[i], err = trace.Events(trace.Processes[0])
		must(t, err)
		_, err = readers[i].Read(batch, 1)
		must(t, err)
	}
	requireHeld(15 << 10)
	if more := openDescriptors(t) - descriptors; more > 0 {
		t.Errorf("idle readers hold %d file descriptors", more)
	}
	for _, reader := range readers {
		for err = nil; err == nil; {
			_, err = reader.Read(batch, 8)
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
	}
	requireHeld(1 << 10)
	runtime.KeepAlive(readers)
}
