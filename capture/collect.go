package capture

import (
	"cmp"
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
	"github.com/verbatim-hpc/verbatim/internal/relay"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Collection says what became of a folder's journals.
type Collection struct {
	Converted int
	Running   int // not converted, because their process is still writing or another collector has locked them
	Elsewhere int // not converted, because they are in another machine's scratch or may still be written there
	Cut       int // converted, but without their last calls, which were only in a node's memory
}

// String summarises the collection in one line.
func (c Collection) String() string {
	text := fmt.Sprintf("journals converted: %d", c.Converted)
	if c.Cut > 0 {
		text += fmt.Sprintf("; of those, without their last calls: %d", c.Cut)
	}
	if c.Running > 0 {
		text += fmt.Sprintf("; still being written: %d", c.Running)
	}
	if c.Elsewhere > 0 {
		text += fmt.Sprintf("; to be collected on the machines where they ran: %d", c.Elsewhere)
	}
	return text
}

// Err returns an error if journals remain that only other machines can collect. That is no error under a launcher,
// which is assumed to have started a collector on each node.
func (c Collection) Err() error {
	if c.Elsewhere == 0 || thisLaunch().wrapsOneRank() {
		return nil
	}
	return fmt.Errorf("the trace lacks %d journals that only their own machines can collect, unless those have been wiped", c.Elsewhere)
}

// Collect converts the journals in dir, or only the named ones, and removes each journal that it has converted. It
// waits up to patience for processes that are still exiting.
func Collect(dir string, patience time.Duration, names ...string) (collection Collection, err error) {
	// A single rank's journal is converted while the other ranks may still be saving their results.
	c := &collector{dir: dir, resolver: symbols.NewResolver(), patience: patience, jobMayRun: len(names) > 0}
	if !c.jobMayRun {
		names, err = journalNames(dir)
		if err != nil {
			return collection, err
		}
		_, collectors := relay.Launched()
		c.isOneOfMany = collectors > 1
		if !thisLaunch().wrapsOneRank() {
			c.launchIsOver = sync.OnceValue(func() bool { return launchIsOver(dir) })
		}
	}
	collection, err = c.collect(names)
	if !c.jobMayRun && collection.Running == 0 {
		removeShortageNotices(dir)
	}
	if len(names) > 0 {
		_ = os.Remove(filepath.Join(dir, journalsFolder)) // only if it is empty
	}
	return collection, err
}

// collector converts journals into the trace, and then removes them.
type collector struct {
	dir                   string
	resolver              *symbols.Resolver
	patience              time.Duration
	jobMayRun, isFollower bool
	// isOneOfMany is set if a launcher has started a collector on each node. Each then takes only its own node's
	// journals, since it would otherwise lock out, or overwrite the files of, the only collector that has their rings.
	isOneOfMany bool
	// launchIsOver reports whether the job has ended, in which case a journal from another machine is converted even
	// without its last calls. If it is nil, such a journal is left alone.
	launchIsOver func() bool
}

func (c *collector) collect(names []string) (collection Collection, err error) {
	deadline := time.Now().Add(max(c.patience, probingTime))
	var mutex sync.Mutex
	err = inParallel(names, func(name string) error {
		isCut, err := c.collectWhenFree(name, deadline)
		mutex.Lock()
		defer mutex.Unlock()
		switch {
		case err == nil && isCut:
			collection.Converted, collection.Cut = collection.Converted+1, collection.Cut+1
		case err == nil:
			collection.Converted++
		case errors.Is(err, syscall.EWOULDBLOCK):
			collection.Running++
		case errors.Is(err, errElsewhere), errors.Is(err, errMayRunElsewhere):
			collection.Elsewhere++
		case !errors.Is(err, errNothingJournaled) && !errors.Is(err, errCollected):
			return err
		}
		return nil
	})
	return collection, err
}

// probingTime is how long isLocked, in another process, may hold a journal's lock. A collector always retries for that
// long.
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

func isConverted(dir, name string) bool {
	return exists(filepath.Join(dir, processesFolder, name+".json"))
}

// collectWhenFree retries collectOne while the journal is locked or on another machine. It gives up at the deadline,
// which it extends for as long as another collector keeps writing the journal's tables.
func (c *collector) collectWhenFree(name string, deadline time.Time) (isCut bool, err error) {
	const longestPause = 10 * time.Second
	for lastWrite := (time.Time{}); ; time.Sleep(20 * time.Millisecond) {
		isCut, err = c.collectOne(name)
		if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, errElsewhere) {
			return isCut, err
		}
		if written := schema.LastWritten(c.dir, name); written.After(lastWrite) && c.patience > 0 {
			lastWrite, deadline = written, time.Now().Add(longestPause)
		}
		if time.Now().After(deadline) {
			return false, err
		}
	}
}

func (c *collector) collectOne(name string) (isCut bool, err error) {
	files, err := openJournalFiles(c.dir, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errElsewhere) && isConverted(c.dir, name) {
		return false, errCollected
	} else if err != nil {
		return false, err
	}
	defer files.close()
	if c.isOneOfMany && !files.ranHere() {
		return false, errMayRunElsewhere
	}
	unlock, err := files.lock()
	if err != nil {
		return false, err
	}
	defer unlock()
	release, err := claimJournal(c.dir, name)
	if err != nil {
		return false, err
	}
	defer release()
	if !exists(files.head.Name()) {
		return false, errCollected
	}
	result := errCollected
	if !isConverted(c.dir, name) {
		isCut, result = c.convert(files)
		if result != nil {
			return false, result
		}
	}
	// A follower may still be reading the journal, and will remove it afterwards.
	if !c.isFollower && files.isFollowed(c.dir) {
		return isCut, result
	}
	return isCut, cmp.Or(files.remove(c.dir), result)
}

// ranHere reports whether the journal's process ran on this machine. In a container it may have had another host name.
func (f *journalFiles) ranHere() bool {
	host, _ := os.Hostname()
	return HostOf(f.name) == host || slices.ContainsFunc(f.ringPaths(), exists)
}

func (c *collector) convert(files *journalFiles) (isCut bool, err error) {
	into, input := conversion{dir: c.dir, resolver: c.resolver, isFinal: true}, &journal{journalFiles: files}
	if c.jobMayRun {
		input.reserve = reserveHalf(c.dir)
	}
	isCut, err = into.convert(input)
	if errors.Is(err, errMayRunElsewhere) && c.launchIsOver != nil && c.launchIsOver() {
		// The rank's guard may have saved the last calls meanwhile, so read the journal again.
		into.isDead = true
		return into.convert(&journal{journalFiles: files})
	}
	return isCut, err
}
