package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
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

// Collect converts the journals in dir, or only the named ones, and removes each that succeeds.
func Collect(dir string, names ...string) (Collection, error) {
	return collect(dir, names, 0)
}

// collect waits up to patience for processes that are still dying.
func collect(dir string, names []string, patience time.Duration) (collection Collection, err error) {
	if len(names) == 0 {
		if names, err = journalNames(dir); err != nil {
			return collection, err
		}
	}
	deadline, resolver := time.Now().Add(patience), symbols.NewResolver()
	var mutex sync.Mutex
	err = inParallel(names, func(name string) error {
		err := collectOne(dir, name, resolver, deadline)
		mutex.Lock()
		defer mutex.Unlock()
		switch {
		case err == nil:
			collection.Converted++
		case errors.Is(err, syscall.EWOULDBLOCK):
			collection.Running++
		case errors.Is(err, errRingElsewhere):
			collection.Elsewhere++
		case !errors.Is(err, errNothingJournaled) && !errors.Is(err, errCollected):
			return err
		}
		return nil
	})
	if collection.Converted > 0 {
		_ = os.Remove(filepath.Join(dir, journalsFolder)) // only if it is empty
	}
	return collection, err
}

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

var (
	errCollected     = errors.New("another collector has converted it")
	errRingElsewhere = errors.New("its ring is on another machine")
)

func collectOne(dir, name string, resolver *symbols.Resolver, deadline time.Time) error {
	path := journalPath(dir, name)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return errCollected
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	// The recorder holds this lock for as long as it lives. Some file systems have no locks.
	for errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if time.Now().After(deadline) {
			return syscall.EWOULDBLOCK
		}
		time.Sleep(20 * time.Millisecond)
	}
	if _, err := os.Stat(path); err != nil {
		return errCollected
	}
	if err := convert(file, dir, name, dir, resolver); err != nil {
		return err
	}
	err = os.Remove(path)
	for _, ring := range ringPaths(dir, name) {
		_ = os.Remove(ring)
	}
	return err
}

func isRunning(journal *os.File) bool {
	return errors.Is(syscall.Flock(int(journal.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// convert writes a journal of the trace in dir as a process of the trace in into.
func convert(file *os.File, dir, name, into string, resolver *symbols.Resolver) error {
	running := into != dir && isRunning(file)
	input, err := openJournal(file, dir, name)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", file.Name(), err)
	}
	output, err := schema.Create(into, name)
	if err != nil {
		return err
	}
	defer output.Abandon()
	c := converter{
		output: output, symbols: resolver, process: newProcess(),
		operations: map[int64]*schema.Operation{}, open: map[int64]schema.Event{},
	}
	if err := c.run(input); err != nil {
		return fmt.Errorf("cannot convert %s: %w", file.Name(), err)
	}
	if c.process.Ending == "" && running {
		c.process.Ending = schema.EndingRunning
	} else if c.process.Ending == "" && !input.hasRing {
		if host, _ := os.Hostname(); into == dir && c.process.Host != host {
			return errRingElsewhere
		}
		c.process.Ending = "the end of its journal is missing; run verbatim collect on " + c.process.Host
	}
	return output.Close(c.process, c.sites)
}

// Open opens a trace, with the journals that a killed or running job has left in it. Those are
// converted in a temporary folder, which release removes; dir itself is not changed.
func Open(dir string) (trace *schema.Trace, release func(), err error) {
	names, err := journalNames(dir)
	if err != nil {
		return nil, nil, err
	}
	converted, _ := schema.ProcessNames(dir) // schema.Open reports its errors
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(converted, name) })
	if len(names) == 0 {
		trace, err = schema.Open(dir)
		return trace, func() {}, err
	}
	scratch, err := os.MkdirTemp("", "verbatim-")
	if err != nil {
		return nil, nil, err
	}
	release = func() { _ = os.RemoveAll(scratch) }
	resolver := symbols.NewResolver()
	err = inParallel(names, func(name string) error {
		file, err := os.Open(journalPath(dir, name))
		if err == nil {
			defer func() { _ = file.Close() }()
			err = convert(file, dir, name, scratch, resolver)
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNothingJournaled) {
			return nil
		}
		return err
	})
	if err == nil {
		trace, err = schema.Open(dir, scratch)
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return trace, release, nil
}
