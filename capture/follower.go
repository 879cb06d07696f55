package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Follower is a trace folder as one process of "check --follow" sees it. While the folder has a follower's marker,
// recorders write their journals in chapters, and collectors leave the journals that they have converted.
type Follower struct {
	Dir      string
	resolver *symbols.Resolver
	// wasThere has the processes that the folder had at the start, in the trace or as journals.
	wasThere map[string]bool
	// The journals' folder last changed at changedAt by its own clock, which was noticed at noticedAt.
	changedAt, noticedAt time.Time
	stopHeartbeat               func() // nil unless it leads
}

func followerPath(dir string) string { return filepath.Join(dir, journalsFolder, C.JOURNAL_FOLLOWER) }

// Follow starts to follow a folder, which need not exist yet. In one that is not ours to write, the recorders
// keep everything.
func Follow(dir string) *Follower {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if private.MakeFolder(dir) == nil && private.MakeFolder(filepath.Dir(followerPath(dir))) == nil {
		if marker, err := os.OpenFile(followerPath(dir), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			_ = marker.Close()
			touch(marker.Name())
		}
	}
	f := &Follower{Dir: dir, resolver: symbols.NewResolver(), wasThere: map[string]bool{}}
	journals, _ := journalNames(dir)
	converted, _ := schema.ProcessNames(dir)
	for _, name := range append(journals, converted...) {
		f.wasThere[name] = true
	}
	return f
}

// WasThere reports whether the folder had a process before it was followed.
func (f *Follower) WasThere(name string) bool { return f.wasThere[name] }

// HeldProcesses reports whether it had any.
func (f *Follower) HeldProcesses() bool { return len(f.wasThere) > 0 }

// CanRead reports whether there is such a journal, and this machine can see it.
func (f *Follower) CanRead(name string) bool {
	_, err := os.Stat(journalPath(f.Dir, name))
	return err == nil
}

// Lead keeps the marker fresh for all followers, and lists their hosts in it.
func (f *Follower) Lead(hosts []string) {
	_ = private.ReplaceFile(followerPath(f.Dir), []byte(strings.Join(hosts, "\n")))
	f.stopHeartbeat = startHeartbeat(followerPath(f.Dir))
}

// Close tells the recorders that nothing more will be checked, if this one leads.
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
	const longestSilence = 10 * time.Second
	if time.Since(modifiedAt(followerPath(dir))) > longestSilence {
		return false
	}
	// Followers list their hosts once they have found each other.
	hosts, _ := os.ReadFile(followerPath(dir))
	return len(hosts) == 0 || !f.isInScratch(dir) || slices.Contains(strings.Fields(string(hosts)), HostOf(f.name))
}

// HostOf returns the host in the name of a journal, which goes on with three numbers.
func HostOf(name string) string {
	parts := strings.Split(name, "-")
	return strings.Join(parts[:max(len(parts)-3, 0)], "-")
}

// Journals returns the names of the journals, or none if they cannot have changed since the last call.
func (f *Follower) Journals() ([]string, error) {
	// A change in the same tick of the file system's clock as the one before leaves the time as it was.
	changedAt := modifiedAt(filepath.Join(f.Dir, journalsFolder))
	if !changedAt.Equal(f.changedAt) {
		f.changedAt, f.noticedAt = changedAt, time.Now()
	} else if time.Since(f.noticedAt) > 2*time.Second {
		return nil, nil
	}
	return journalNames(f.Dir)
}

// Heartbeat returns a time that changes every second while a "record" runs a job in the folder. It is zero if none has.
func (f *Follower) Heartbeat() time.Time { return modifiedAt(filepath.Join(f.Dir, claimFile)) }

// IsConverted reports whether the trace has a process.
func (f *Follower) IsConverted(name string) bool { return isConverted(f.Dir, name) }

const lastStepFile = "done"

// IsTold reports whether the user has said that no further job will come.
func (f *Follower) IsTold() bool { return exists(filepath.Join(f.Dir, lastStepFile)) }

// Collect converts the journals of processes that have ended and been checked, unless that has been done, and removes them.
func (f *Follower) Collect(names []string) error {
	if len(names) == 0 {
		return nil
	}
	f.awaitConversion(names)
	_, err := (&collector{dir: f.Dir, resolver: f.resolver, patience: rankExitTime, jobMayRun: true, isFollower: true}).collect(names)
	return err
}

// awaitConversion gives the job's own converters a moment to begin. They have the cores of its ranks, and a follower may
// have the next step to check.
func (f *Follower) awaitConversion(names []string) {
	const headStart, pause = time.Second, 20 * time.Millisecond
	hasBegun := func(name string) bool { return f.IsConverted(name) || !schema.LastWritten(f.Dir, name).IsZero() }
	for began := time.Now(); time.Since(began) < headStart && !slices.ContainsFunc(names, hasBegun); {
		time.Sleep(pause)
	}
}

const keptFolder = "findings"

// NextSlice returns the number for a slice that is to be kept.
func (f *Follower) NextSlice() int { return len(keptSlices(f.Dir)) + 1 }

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

// EndSlice puts a slice where Open finds it, once all followers have added to it, and returns its path. If one of them
// has failed, it removes the slice instead.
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
