package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Follower is a trace folder as one process of "check --follow" sees it. Followers announce themselves by a marker
// file. While the marker exists, recorders write their journals in chapters, and collectors leave converted journals
// for the followers to remove.
type Follower struct {
	Dir      string
	resolver *symbols.Resolver
	// wasThere has the processes that the folder held when Follow was called, converted or not.
	wasThere map[string]bool
	// markedDoneAt is the modification time that the file "done" had then, or zero.
	markedDoneAt time.Time
	// changedAt is the modification time of the journals' folder, and noticedAt is the local time when that value was
	// first seen.
	changedAt, noticedAt time.Time
	stopHeartbeat        func() // nil unless Lead was called
}

func followerPath(dir string) string { return filepath.Join(dir, journalsFolder, C.JOURNAL_FOLLOWER) }

// Follow starts to follow a folder, which need not exist yet. If the folder is not writable, no marker is created, and
// the recorders keep everything.
func Follow(dir string) *Follower {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	markedDoneAt := modifiedAt(filepath.Join(dir, lastStepFile))
	if private.MakeFolder(dir) == nil && private.MakeFolder(filepath.Dir(followerPath(dir))) == nil {
		if marker, err := os.OpenFile(followerPath(dir), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			_ = marker.Close()
			touch(marker.Name())
		}
	}
	f := &Follower{Dir: dir, resolver: symbols.NewResolver(), wasThere: map[string]bool{}, markedDoneAt: markedDoneAt}
	journals, _ := journalNames(dir)
	converted, _ := schema.ProcessNames(dir)
	for _, name := range append(journals, converted...) {
		f.wasThere[name] = true
	}
	return f
}

// WasThere reports whether the folder had a process before it was followed.
func (f *Follower) WasThere(name string) bool { return f.wasThere[name] }

// HeldProcesses reports whether the folder had any process before it was followed.
func (f *Follower) HeldProcesses() bool { return len(f.wasThere) > 0 }

// CanRead reports whether there is such a journal, and this machine can see it.
func (f *Follower) CanRead(name string) bool {
	_, err := os.Stat(journalPath(f.Dir, name))
	return err == nil
}

// Lead makes this the leading follower, which lists all followers' hosts in the marker and touches it every second.
func (f *Follower) Lead(hosts []string) {
	_ = private.ReplaceFile(followerPath(f.Dir), []byte(strings.Join(hosts, "\n")))
	f.stopHeartbeat = startHeartbeat(followerPath(f.Dir))
}

// Close stops following. The leader removes the marker, which tells the recorders that nothing more will be checked.
func (f *Follower) Close() {
	if f.stopHeartbeat != nil {
		f.stopHeartbeat()
		_ = os.Remove(followerPath(f.Dir))
		_ = os.Remove(filepath.Join(f.Dir, lastStepFile))
	}
	_ = os.Remove(filepath.Dir(followerPath(f.Dir))) // only if it is empty
}

// isFollowed reports whether a living follower can read the journal.
func (f *journalFiles) isFollowed(dir string) bool {
	if !isBeating(followerPath(dir)) {
		return false
	}
	// Followers list their hosts once they have found each other.
	hosts, _ := os.ReadFile(followerPath(dir))
	return len(hosts) == 0 || !f.isInScratch(dir) || slices.Contains(strings.Fields(string(hosts)), HostOf(f.name))
}

// HostOf returns the host in a journal's name, which is the host followed by three numbers, joined by hyphens.
func HostOf(name string) string {
	parts := strings.Split(name, "-")
	return strings.Join(parts[:max(len(parts)-3, 0)], "-")
}

// Journals returns the names of the journals, or none if they cannot have changed since the last call.
func (f *Follower) Journals() ([]string, error) {
	// A second change within one tick of the file system's clock leaves the modification time as it was, so keep
	// listing for a while after each change.
	changedAt := modifiedAt(filepath.Join(f.Dir, journalsFolder))
	if !changedAt.Equal(f.changedAt) {
		f.changedAt, f.noticedAt = changedAt, time.Now()
	} else if time.Since(f.noticedAt) > 2*time.Second {
		return nil, nil
	}
	return journalNames(f.Dir)
}

// Heartbeat returns a time that changes every second while "verbatim record" runs a job in the folder. It is zero if
// that has never run there.
func (f *Follower) Heartbeat() time.Time { return modifiedAt(filepath.Join(f.Dir, claimFile)) }

// IsConverted reports whether a process's journal has been converted into the trace.
func (f *Follower) IsConverted(name string) bool { return isConverted(f.Dir, name) }

const lastStepFile = "done"

// IsMarkedDone reports whether the user has touched the file "done" since Follow was called, which says that no
// further job will come.
func (f *Follower) IsMarkedDone() bool {
	at := modifiedAt(filepath.Join(f.Dir, lastStepFile))
	return !at.IsZero() && !at.Equal(f.markedDoneAt)
}

// WasMarkedDone reports whether the folder had the file "done" before it was followed.
func (f *Follower) WasMarkedDone() bool { return !f.markedDoneAt.IsZero() }

// Collect converts the journals of processes that have ended and been checked, unless that has been done, and removes them.
func (f *Follower) Collect(names []string) error {
	if len(names) == 0 {
		return nil
	}
	f.awaitConversion(names)
	_, err := (&collector{dir: f.Dir, resolver: f.resolver, patience: rankExitTime, jobMayRun: true, isFollower: true}).collect(names)
	return err
}

// awaitConversion gives the job's own converters a moment to begin. They are better placed: they have the cores that
// the ranks used, while a follower may have the next step to check.
func (f *Follower) awaitConversion(names []string) {
	const headStart, pause = time.Second, 20 * time.Millisecond
	hasBegun := func(name string) bool { return f.IsConverted(name) || !schema.LastWritten(f.Dir, name).IsZero() }
	for began := time.Now(); time.Since(began) < headStart && !slices.ContainsFunc(names, hasBegun); {
		time.Sleep(pause)
	}
}

const keptFolder = "findings"

// NextSlice returns the number for a slice that is to be kept. It is above all that the folder has, since the user may
// have removed some slices, and a killed follower may have left part of one.
func (f *Follower) NextSlice() int {
	entries, _ := os.ReadDir(filepath.Join(f.Dir, keptFolder))
	last := 0
	for _, entry := range entries {
		number, _ := strconv.Atoi(strings.TrimSuffix(entry.Name(), partialSuffix))
		last = max(last, number)
	}
	return last + 1
}

func (f *Follower) slicePath(number int) string {
	return filepath.Join(f.Dir, keptFolder, fmt.Sprint(number))
}

const partialSuffix = ".partial"

// AddToSlice copies what is left of some journals to a slice, as processes of a job of its own.
func (f *Follower) AddToSlice(number int, names []string) error {
	if err := private.MakeFolder(filepath.Join(f.Dir, keptFolder)); err != nil {
		return err
	}
	return inParallel(names, func(name string) error {
		return preview(f.Dir, name, conversion{dir: f.slicePath(number) + partialSuffix, resolver: f.resolver, slice: number})
	})
}

// EndSlice moves a slice to where Open finds it, and returns that path. Call it once all followers have added to the
// slice. If failure is not nil, it removes the slice instead.
func (f *Follower) EndSlice(number int, failure error) (string, error) {
	path := f.slicePath(number)
	if failure != nil {
		return "", errors.Join(failure, os.RemoveAll(path+partialSuffix))
	}
	return path, os.Rename(path+partialSuffix, path)
}

func keptSlices(dir string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(dir, keptFolder))
	for _, entry := range entries {
		if entry.IsDir() && filepath.Ext(entry.Name()) == "" {
			paths = append(paths, filepath.Join(dir, keptFolder, entry.Name()))
		}
	}
	return paths
}
