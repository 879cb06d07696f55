package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"
)

const (
	journalsFolder = "journals"
	journalSuffix  = ".journal"
)

// journalFiles is where one process's journal lies, and a place in it.
type journalFiles struct {
	name string
	stem string // the path of its files, without their endings; it may be in a node's scratch
	head *os.File

	chapter      *os.File // the file that is being read, which may be the head
	chapterStart int64
	position     int64

	// What the ring held when it was last read: the end of the journal.
	hasRing   bool
	ringStart int64
	ringBytes []byte
}

func journalPath(dir, name string) string {
	return filepath.Join(dir, journalsFolder, name+journalSuffix)
}

var (
	errElsewhere        = errors.New("has journals that another machine keeps")
	errNothingJournaled = errors.New("it is empty")
	errDiscarded        = errors.New("the part that was to be read next has been discarded")
)

func openJournalFiles(dir, name string) (*journalFiles, error) {
	path := journalPath(dir, name)
	target, err := os.Readlink(path)
	inScratch := err == nil && filepath.IsAbs(target) && filepath.Base(target) == filepath.Base(path)
	if inScratch {
		path = target
	}
	// Opening anything else, such as a pipe, might never return.
	if info, err := os.Stat(path); inScratch && errors.Is(err, fs.ErrNotExist) {
		return nil, errElsewhere
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	head, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &journalFiles{name: name, stem: strings.TrimSuffix(path, journalSuffix), head: head, chapter: head}, nil
}

func (f *journalFiles) close() {
	_ = f.head.Close()
	_ = f.chapter.Close()
}

func (f *journalFiles) ringPaths() []string {
	return []string{f.stem + ".ring", "/dev/shm/verbatim-" + f.name + ".ring"}
}

func (f *journalFiles) chapterPath(start int64) string {
	return fmt.Sprintf("%s.%d.chapter", f.stem, start)
}
func (f *journalFiles) summaryPath() string { return f.stem + ".summary" }

// openRing returns nil if there is none on this machine.
func (f *journalFiles) openRing() *os.File {
	for _, path := range f.ringPaths() {
		if ring, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			return ring
		}
	}
	return nil
}

func isLocked(file *os.File) bool {
	defer func() { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }()
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// running reports whether the recorder is known to be alive. It locks both of its files, since some
// file systems have no locks, and only its own machine can see the ring.
func (f *journalFiles) running() bool {
	ring := f.openRing()
	if ring == nil {
		return isLocked(f.head)
	}
	defer func() { _ = ring.Close() }()
	return isLocked(ring)
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// readRing learns how far the journal has got.
func (f *journalFiles) readRing() error {
	ring := f.openRing()
	f.hasRing = ring != nil
	if !f.hasRing {
		return nil
	}
	defer func() { _ = ring.Close() }()
	var bounds, again struct{ base, end int64 }
	if _, err := ring.ReadAt(bytesOf(&bounds), 0); err != nil {
		return fmt.Errorf("its ring is cut short: %w", err)
	}
	f.ringStart = min(bounds.base, bounds.end)
	if f.ringStart < 0 || bounds.end-f.ringStart > C.JOURNAL_RING_BYTES {
		return errors.New("its ring is damaged")
	}
	f.ringBytes = append(f.ringBytes[:0], make([]byte, bounds.end-f.ringStart)...)
	if _, err := ring.ReadAt(f.ringBytes, int64(unsafe.Sizeof(bounds))); err != nil {
		return fmt.Errorf("its ring is cut short: %w", err)
	}
	// A running process may have emptied and refilled the ring meanwhile; the file has it then.
	if _, err := ring.ReadAt(bytesOf(&again), 0); err != nil || again.base != bounds.base {
		f.ringStart, f.ringBytes = bounds.end, f.ringBytes[:0]
	}
	return nil
}

// Read reads on as far as the journal had got when its ring was read.
func (f *journalFiles) Read(into []byte) (count int, err error) {
	if f.hasRing && f.position >= f.ringStart {
		count = copy(into, f.ringBytes[min(f.position-f.ringStart, int64(len(f.ringBytes))):])
	} else {
		count, err = f.readFiles(into)
	}
	if err != nil {
		return 0, err
	}
	f.position += int64(count)
	if count == 0 {
		return 0, io.EOF
	}
	return count, nil
}

func (f *journalFiles) readFiles(into []byte) (int, error) {
	if f.hasRing {
		into = into[:min(int64(len(into)), f.ringStart-f.position)]
	}
	count, err := f.chapter.ReadAt(into, f.position-f.chapterStart)
	if count > 0 || !errors.Is(err, io.EOF) {
		return count, ignore(err, io.EOF)
	}
	if f.position > f.chapterStart && f.openChapter(f.position) == nil {
		return f.readFiles(into)
	}
	if summary, _ := readSummary(f.summaryPath()); summary != nil && summary.Position > f.position {
		return 0, errDiscarded
	}
	if f.hasRing {
		return 0, errors.New("it is shorter than its ring says")
	}
	return 0, nil
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func (f *journalFiles) openChapter(start int64) error {
	chapter, err := os.OpenFile(f.chapterPath(start), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	if f.chapter != f.head {
		_ = f.chapter.Close()
	}
	f.chapter, f.chapterStart, f.position = chapter, start, start
	return nil
}

// chapterStarts returns where each file starts, from the one that is being read to the last.
func (f *journalFiles) chapterStarts() []int64 {
	starts := []int64{f.chapterStart}
	for info, err := f.chapter.Stat(); err == nil && info.Size() > 0; {
		next := starts[len(starts)-1] + info.Size()
		info, err = os.Stat(f.chapterPath(next))
		if err == nil {
			starts = append(starts, next)
		}
	}
	return starts
}

// remove removes the journal, whose chapters start there.
func (f *journalFiles) remove(dir string, starts []int64) error {
	err := os.Remove(journalPath(dir, f.name))
	for _, start := range starts {
		_ = os.Remove(f.chapterPath(start))
	}
	for _, path := range append(f.ringPaths(), f.summaryPath(), f.head.Name()) {
		_ = os.Remove(path)
	}
	return err
}
