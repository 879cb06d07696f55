package capture

import (
	"errors"
	"fmt"
	"io/fs"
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

// isBeating reports whether a file has been touched lately.
func isBeating(path string) bool {
	const longestSilence = 10 * time.Second
	return time.Since(modifiedAt(path)) <= longestSilence
}

// claimJournal excludes the collectors that the journal's lock does not, such as a follower on another machine. Two of
// them would write the same files. The claim is a file that names its holder, which keeps touching it. The error is
// EWOULDBLOCK if a living collector holds the claim.
func claimJournal(dir, name string) (release func(), err error) {
	path := filepath.Join(dir, journalsFolder, name+".converting")
	if isAbandoned(path) {
		_ = os.Remove(path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, syscall.EWOULDBLOCK
	}
	// After any other error the collector goes on without a claim, since a converted journal must be removed even from
	// a full disk.
	if err == nil {
		host, _ := os.Hostname()
		_, _ = fmt.Fprintln(file, os.Getpid(), host)
		_ = file.Close()
	}
	stopHeartbeat := startHeartbeat(path)
	return func() {
		stopHeartbeat()
		_ = os.Remove(path)
	}, nil
}

// isAbandoned reports whether there is a claim whose holder has died.
func isAbandoned(claim string) bool {
	text, err := os.ReadFile(claim)
	if err != nil {
		return false
	}
	var pid int
	var host string
	_, _ = fmt.Sscan(string(text), &pid, &host)
	ownHost, _ := os.Hostname()
	return !isBeating(claim) || host == ownHost && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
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
