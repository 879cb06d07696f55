package relay

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// longestHandOver ends the wait if a parent holds the output open as well.
const longestHandOver = 2 * time.Second

// HandOverOutput waits until Open MPI's launcher has read all that this process printed, since it
// drops the rest once a process exits with a failure. Nothing can be printed afterwards.
func HandOverOutput() {
	if os.Getenv("OMPI_COMM_WORLD_RANK") == "" {
		return
	}
	deadline := time.Now().Add(longestHandOver)
	waitWhile := func(unread func() bool) {
		for unread() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
	waitWhile(func() bool { return pipeHoldsBytes(os.Stdout) || pipeHoldsBytes(os.Stderr) })
	// A terminal does not tell what is unread, but the launcher removes it on reading its end.
	terminal, _ := os.Readlink("/proc/self/fd/1")
	if !strings.HasPrefix(terminal, "/dev/pts/") {
		return
	}
	if err := os.Stdout.Close(); err == nil {
		waitWhile(func() bool { return unix.Access(terminal, unix.F_OK) == nil })
	}
}

func pipeHoldsBytes(file *os.File) bool {
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return false
	}
	unread, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCINQ)
	return err == nil && unread > 0
}
