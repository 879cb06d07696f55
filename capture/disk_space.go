package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// reserve is disk space that a conversion leaves to a job that is still running. The recorder does the same for
// its journal, in recorder/disk_space.c.
type reserve struct {
	dir     string
	bytes   uint64
	askedAt int64 // the position in the journal at the last check
}

func freeSpace(dir string) uint64 {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return 0
	}
	return disk.Bavail * uint64(disk.Frsize)
}

func reserveHalf(dir string) *reserve { return &reserve{dir: dir, bytes: freeSpace(dir) / 2} }

var errReserve = errors.New("that would take disk space which the job may need")

// check returns errReserve if converting further would use the reserve. It asks the file system only each time the
// position has grown by a sixteenth. A nil reserve always passes.
func (r *reserve) check(position int64) error {
	if r == nil || position <= r.askedAt+r.askedAt/16 {
		return nil
	}
	r.askedAt = position
	const mostBuffered = 8 << 20 // a row group reaches the disk only once it is whole
	if freeSpace(r.dir) < r.bytes+uint64(min(position, mostBuffered)) {
		return errReserve
	}
	return nil
}

// removeShortageNotices removes the files by which ranks told each other that a disk was filling.
func removeShortageNotices(dir string) {
	notices, _ := fs.Glob(os.DirFS(filepath.Join(dir, journalsFolder)), "*"+C.JOURNAL_SHORTAGE)
	for _, notice := range notices {
		_ = os.Remove(filepath.Join(dir, journalsFolder, notice))
	}
}
