package capture

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Not every shared file system shows one machine's locks to another, so a process shows that it is alive by updating a
// file's modification time.

const heartbeatPeriod = time.Second

func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }

// startHeartbeat touches a file until the function that it returns is called.
func startHeartbeat(path string) (stop func()) {
	ticker, stopped := time.NewTicker(heartbeatPeriod), make(chan struct{})
	go func() {
		for {
			touch(path)
			select {
			case <-ticker.C:
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}

// modifiedAt returns a file's modification time, or zero if there is no such file. It opens the file, since NFS may
// otherwise answer from its cache.
func modifiedAt(path string) time.Time {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return time.Time{}
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// launchIsOver waits a few heartbeats, and reports whether the folder's "verbatim record" has stopped. It returns false
// if there has never been one.
func launchIsOver(dir string) bool {
	path := filepath.Join(dir, claimFile)
	before := modifiedAt(path)
	if before.IsZero() {
		return false
	}
	time.Sleep(5 * heartbeatPeriod / 2)
	return modifiedAt(path).Equal(before)
}
