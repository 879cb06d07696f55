package capture

// #include "journal.h"
import "C"

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"
)

// progress is how far a follower has got with one journal.
type progress struct {
	Read   int64 // the position
	Needed int64 // the Seq of the first call that it has not checked
}

// following is what a follower publishes. It does so at every round.
type following struct {
	Round     int64
	Processes map[string]progress
}

func followerPath(dir string) string { return filepath.Join(dir, journalsFolder, C.JOURNAL_FOLLOWER) }

// A follower that has published nothing for so long is taken for dead. It does so every second.
const followerPatience = 10 * time.Second

// awaitFollower returns the follower's progress with a journal, once it has read up to a position.
// It returns false if there is no follower.
func awaitFollower(dir, name string, position int64) (progress, bool) {
	for last, since := int64(-1), time.Now(); ; time.Sleep(5 * time.Millisecond) {
		var state following
		text, err := os.ReadFile(followerPath(dir))
		if err != nil || json.Unmarshal(text, &state) != nil {
			return progress{}, false
		}
		if state.Processes[name].Read >= position {
			return state.Processes[name], true
		}
		if state.Round != last {
			last, since = state.Round, time.Now()
		} else if time.Since(since) > followerPatience {
			_ = os.Remove(followerPath(dir))
			return progress{}, false
		}
	}
}

// Trim discards the old chapters of a running process's journal, which has just started a new one.
// With a cap it keeps one beside that, having waited for a follower to read them. Without, it
// discards only what a follower has checked.
func Trim(dir, name string, maxSize int64) error {
	files, err := openJournalFiles(dir, name)
	if err != nil {
		return err
	}
	defer files.close()
	input := &journal{journalFiles: files}
	past, err := input.resume()
	if err != nil {
		return err
	}
	starts := files.chapterStarts()
	if len(starts) < 3 {
		return nil
	}
	var checked progress
	if maxSize > 0 {
		awaitFollower(dir, name, starts[len(starts)-1])
	} else {
		checked, _ = awaitFollower(dir, name, 0)
	}
	for ; len(starts) >= 3 && (maxSize > 0 || checked.Read >= starts[1] && checked.Needed > past.LastSeq); starts = starts[1:] {
		if past, err = past.extend(input, starts[1]); err != nil || maxSize == 0 && checked.Needed <= past.LastSeq {
			return err
		}
		if err := past.write(files.summaryPath()); err != nil {
			return err
		}
		if starts[0] == 0 {
			err = os.Truncate(files.head.Name(), C.sizeof_struct_journal_header)
		} else {
			err = os.Remove(files.chapterPath(starts[0]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
