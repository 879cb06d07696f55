package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Collection says what became of a folder's journals.
type Collection struct {
	Converted int
	Running   int // left because their process is still writing, or another collector has them
	Elsewhere int // left because their last calls are in another machine's memory
}

// String says it in a line.
func (c Collection) String() string {
	text := fmt.Sprintf("journals converted: %d", c.Converted)
	if c.Running > 0 {
		text += fmt.Sprintf("; still being written: %d", c.Running)
	}
	if c.Elsewhere > 0 {
		text += fmt.Sprintf("; to be collected on the machines where they ran: %d", c.Elsewhere)
	}
	return text
}

// Collect converts the journals in dir, or only the named ones, and removes each that succeeds. It
// waits up to patience for processes that are still dying.
func Collect(dir string, patience time.Duration, names ...string) (collection Collection, err error) {
	// A single rank's journal is converted while the other ranks may still be saving their results.
	jobMayRun := len(names) > 0
	if !jobMayRun {
		names, err = journalNames(dir)
		if err != nil {
			return collection, err
		}
	}
	deadline, resolver := time.Now().Add(max(patience, probingTime)), symbols.NewResolver()
	var mutex sync.Mutex
	err = inParallel(names, func(name string) error {
		err := collectOne(dir, name, resolver, deadline, jobMayRun)
		mutex.Lock()
		defer mutex.Unlock()
		switch {
		case err == nil:
			collection.Converted++
		case errors.Is(err, syscall.EWOULDBLOCK):
			collection.Running++
		case errors.Is(err, errElsewhere):
			collection.Elsewhere++
		case !errors.Is(err, errNothingJournaled) && !errors.Is(err, errCollected):
			return err
		}
		return nil
	})
	if !jobMayRun && collection.Running == 0 {
		removeShortageNotices(dir)
	}
	if collection.Converted > 0 {
		_ = os.Remove(filepath.Join(dir, journalsFolder)) // only if it is empty
	}
	return collection, err
}

// How long a reader that only asks whether a journal is locked may hold its lock.
const probingTime = 100 * time.Millisecond

func inParallel(names []string, work func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 16))
	for _, name := range names {
		group.Go(func() error { return work(name) })
	}
	return group.Wait()
}

func journalNames(dir string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(dir, journalsFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if name, found := strings.CutSuffix(entry.Name(), journalSuffix); found && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, nil
}

var errCollected = errors.New("another collector has converted it")

func collectOne(dir, name string, resolver *symbols.Resolver, deadline time.Time, jobMayRun bool) error {
	files, err := openJournalFiles(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return errCollected
	} else if err != nil {
		return err
	}
	defer files.close()
	// The recorder holds its locks for as long as it lives. Ours keeps other collectors out.
	for files.running() || errors.Is(syscall.Flock(int(files.head.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if time.Now().After(deadline) {
			return syscall.EWOULDBLOCK
		}
		time.Sleep(20 * time.Millisecond)
	}
	if _, err := os.Stat(files.head.Name()); err != nil {
		return errCollected
	}
	input := &journal{journalFiles: files}
	if jobMayRun {
		input.reserve = reserveHalf(dir)
	}
	if err := convert(input, dir, resolver, false); err != nil {
		return err
	}
	return files.remove(dir, input.chapters)
}

const endingMissing = "the end of its journal is missing"

// convert writes a journal as a process of the trace in dir. If it is only a preview, the journal
// may still be growing, and may lack its end.
func convert(input *journal, dir string, resolver *symbols.Resolver, preview bool) error {
	running := preview && input.running()
	past, err := input.resume()
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", input.head.Name(), err)
	}
	output, err := schema.Create(dir, input.name)
	if err != nil {
		return err
	}
	defer output.Abandon()
	c := past.converter(output, resolver)
	input.chapters = input.chapterStarts()
	if err := c.run(input); err != nil {
		return fmt.Errorf("cannot convert %s: %w", input.head.Name(), err)
	}
	if c.process.Ending == "" && running {
		c.process.Ending = schema.EndingRunning
	} else if c.process.Ending == "" && !input.hasRing {
		if host, _ := os.Hostname(); !preview && c.process.Host != host {
			return errElsewhere
		}
		c.process.Ending = endingMissing + "; run verbatim collect on " + c.process.Host
	}
	if _, err := output.WritePayload(past.History); err != nil {
		return err
	}
	c.process.Omissions.SummaryBytes = int64(len(past.History))
	return output.Close(c.process, c.sites)
}
