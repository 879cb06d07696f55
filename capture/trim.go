package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"os"
	"syscall"
)

// An uncapped journal keeps at most this many chapters for a follower to check, since the follower may be dead.
const mostUncheckedChapters = 32

// lockChapters keeps other processes from discarding or converting the journal's chapters. It locks and returns
// NAME.checked, which holds the position up to which a follower has checked the journal.
func (f *journalFiles) lockChapters() (*os.File, error) {
	checked, err := os.OpenFile(f.checkedPath(), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err == nil && errors.Is(syscall.Flock(int(checked.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		_ = checked.Close()
		return nil, syscall.EWOULDBLOCK
	}
	return checked, err
}

// noteChecked lets the journal be discarded up to a position. It takes no lock, since a follower that was stopped while
// holding one would block Trim. In a folder that is not writable it does nothing, and the recorder keeps as much as it
// can.
func (f *journalFiles) noteChecked(position int64) {
	if !exists(f.head.Name()) {
		return
	}
	if checked, err := os.OpenFile(f.checkedPath(), os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o600); err == nil {
		_, _ = checked.WriteAt(bytesOf(&position), 0)
		_ = checked.Close()
	}
}

// Trim discards the old chapters of a journal whose process has just started a new chapter. It always keeps the last
// two. If maxSize is 0, it also keeps those that a follower has yet to check, up to a limit.
func Trim(dir, name string, maxSize int64) error {
	files, err := openJournalFiles(dir, name)
	if err != nil {
		return err
	}
	defer files.close()
	lock, err := files.lockChapters()
	if err != nil {
		return ignore(err, syscall.EWOULDBLOCK)
	}
	defer func() { _ = lock.Close() }()
	// The job may have ended since its recorder started this Trim.
	if !exists(files.head.Name()) {
		return os.Remove(lock.Name())
	} else if maxSize == 0 && !files.running() {
		return nil
	}
	input := &journal{journalFiles: files}
	past, err := input.resume()
	if err != nil {
		return err
	}
	starts := files.chaptersFrom(past.Position)
	var checked int64
	_, _ = lock.ReadAt(bytesOf(&checked), 0)
	mayDiscardFirst := func() bool { return maxSize > 0 || checked >= starts[1] || len(starts) > mostUncheckedChapters }
	for ; len(starts) >= 3 && mayDiscardFirst(); starts = starts[1:] {
		past, err = past.extend(input, starts[1])
		if err != nil {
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
