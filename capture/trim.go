package capture

// #include "journal.h"
import "C"

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// progress is how far a follower has got with one journal.
type progress struct {
	Read   int64 // the position
	Needed int64 // the Seq of the first call that it has not checked
}

// following is what a follower publishes. It does so at every round.
type following struct {
	Processes map[string]progress
}

func followerPath(dir string) string { return filepath.Join(dir, journalsFolder, C.JOURNAL_FOLLOWER) }

// followerProgress returns how far a follower has got with a journal: nowhere, if there is none.
func followerProgress(dir, name string) progress {
	var state following
	text, err := os.ReadFile(followerPath(dir))
	if err != nil || json.Unmarshal(text, &state) != nil {
		return progress{}
	}
	return state.Processes[name]
}

// Trim discards the old chapters of a running process's journal, which has just started a new one.
// With a cap it keeps one beside that, checked or not: the rank is waiting for Trim, and must never
// wait for a follower. Without a cap, it discards only what a follower has checked.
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
	if maxSize == 0 {
		checked = followerProgress(dir, name)
	}
	mayDiscard := func(end int64) bool { return maxSize > 0 || checked.Read >= end && checked.Needed > past.LastSeq }
	for ; len(starts) >= 3 && mayDiscard(starts[1]); starts = starts[1:] {
		past, err = past.extend(input, starts[1])
		if err != nil || maxSize == 0 && checked.Needed <= past.LastSeq {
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
