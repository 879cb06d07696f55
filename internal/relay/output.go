package relay

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// drainTimeout ends the wait in case a parent process holds the output open as well.
const drainTimeout = 2 * time.Second

// DrainOutput waits until Open MPI's launcher has read all that this process printed, since the launcher drops the rest
// once a process exits with a failure. Nothing can be printed afterwards.
func DrainOutput() {
	if os.Getenv("OMPI_COMM_WORLD_RANK") == "" {
		return
	}
	deadline := time.Now().Add(drainTimeout)
	waitWhile := func(unread func() bool) {
		for unread() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
	waitWhile(func() bool { return pipeHoldsBytes(os.Stdout) || pipeHoldsBytes(os.Stderr) })
	// A pseudo-terminal does not tell how much is unread, but the launcher removes it once it has read to the end.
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
