package follow

import (
	"time"

	"github.com/verbatim-hpc/verbatim/capture"
)

// watch is the state by which the first member decides whether another job may still come.
type watch struct {
	// heartbeat is the last heartbeat of a "verbatim record" in the folder. It was seen to change at heardAt.
	heartbeat, heardAt time.Time
	// activeAt is when there last was a job, or a sign of one.
	activeAt time.Time
	sawJob   bool
	listed   int
}

func newWatch(folder *capture.Follower) watch {
	now := time.Now()
	return watch{heartbeat: folder.Heartbeat(), heardAt: now, activeAt: now}
}

// A "verbatim record" counts as dead after this long without a heartbeat.
const longestSilence = 5 * time.Second

// A file "done" that is older than the followers may be left from an earlier run, or their script may have ended before
// they started. It counts only if no job appears for this long.
const staleDoneLimit = 2 * time.Minute

// poll reports whether no further job is to be expected, and whether the last launch is known to be over.
func (w *watch) poll(f *follower) (isOver, launchIsOver bool) {
	now := time.Now()
	if heartbeat := f.folder.Heartbeat(); !heartbeat.Equal(w.heartbeat) {
		w.heartbeat, w.heardAt, w.activeAt = heartbeat, now, now
	}
	if len(f.jobs) > 0 || len(f.feeds.listed) > w.listed {
		w.activeAt, w.listed = now, len(f.feeds.listed)
	}
	w.sawJob = w.sawJob || len(f.jobs) > 0
	quiet, hasHadLaunch := now.Sub(w.activeAt), !w.heartbeat.IsZero()
	switch {
	case f.folder.IsMarkedDone():
		isOver = true
	case w.sawJob:
		isOver = quiet >= f.Linger
	case f.folder.WasMarkedDone() && quiet >= staleDoneLimit:
		isOver = true
	case hasHadLaunch || w.listed > 0 || f.folder.HeldProcesses():
		isOver = quiet >= max(f.Linger, longestSilence)
	default:
		isOver = f.StartLimit > 0 && quiet >= max(f.Linger, f.StartLimit)
	}
	return isOver, hasHadLaunch && now.Sub(w.heardAt) > longestSilence
}
