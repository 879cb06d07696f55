package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"os"
	"syscall"
)

// A journal that has no cap keeps no more chapters than this for a follower, which may be dead.
const mostUncheckedChapters = 32

// lockChapters keeps other processes from discarding or converting the journal's chapters. The file that it locks and
// returns has the position up to which a follower has checked them.
func (f *journalFiles) lockChapters() (*os.File, error) {
	checked, err := os.OpenFile(f.checkedPath(), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err == nil && errors.Is(syscall.Flock(int(checked.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		_ = checked.Close()
		return nil, syscall.EWOULDBLOCK
	}
	return checked, err
}

// noteChecked lets the journal be discarded up to a position. It takes no lock, since a follower may be stopped while it
// holds one. It fails in a folder that is not ours to write, and the recorder then keeps what it can.
func (f *journalFiles) noteChecked(position int64) {
	if !exists(f.head.Name()) {
		return
	}
	if checked, err := os.OpenFile(f.checkedPath(), os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o600); err == nil {
		_, _ = checked.WriteAt(bytesOf(&position), 0)
		_ = checked.Close()
	}
}

// Trim discards the old chapters of a running process's journal, which has just started a new one. It keeps the one
// before that. Without a cap it also keeps those that a follower has still to check, up to a limit.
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
	// The job may have ended since it asked for this.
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
