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
	"slices"
	"strings"
	"syscall"
	"unsafe"
)

const (
	journalsFolder = "journals"
	journalSuffix  = ".journal"
)

// journalFiles reads the bytes of one process's journal from its files and its ring. A position is an offset in the
// whole journal, including any discarded chapters.
type journalFiles struct {
	name string
	stem string   // the path of the files without their extensions; it may be in a node's scratch
	head *os.File // NAME.journal, which is the first chapter

	chapter      *os.File // the file that is being read, which may be the head
	chapterStart int64    // the position of its first byte
	position     int64    // of the next byte to read

	// ring is the end of the journal as it was last read: from the ring, or else from the tail file.
	ring    ringCopy
	hasRing bool // the ring itself could be opened, so the process ran on this machine
}

// ringCopy is a copy of a journal's newest bytes, from the position start on.
type ringCopy struct {
	start int64
	bytes []byte
	// isWhole is set if the copy reached the journal's end at the time that it was made.
	isWhole bool
}

func (r *ringCopy) from(position int64) []byte {
	if position < r.start {
		return nil
	}
	return r.bytes[min(position-r.start, int64(len(r.bytes))):]
}

func journalPath(dir, name string) string {
	return filepath.Join(dir, journalsFolder, name+journalSuffix)
}

var (
	errElsewhere        = errors.New("has journals that another machine keeps")
	errNothingJournaled = errors.New("it is empty")
	errDiscarded        = errors.New("the part that was to be read next has been discarded")
)

// openJournalFiles opens a journal. For one in a node's scratch, the trace folder has only a symbolic link, which
// dangles on other machines.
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
func (f *journalFiles) tailPath() string    { return f.stem + ".tail" }
func (f *journalFiles) checkedPath() string { return f.stem + ".checked" }

func (f *journalFiles) isInScratch(dir string) bool { return f.head.Name() != journalPath(dir, f.name) }

// openRing returns nil if the ring is not on this machine.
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

// running reports whether the recorder is known to be alive. The recorder locks both the ring and the head, since some
// file systems have no locks, and only its own machine can see the ring.
func (f *journalFiles) running() bool {
	ring := f.openRing()
	if ring == nil {
		return isLocked(f.head)
	}
	defer func() { _ = ring.Close() }()
	return isLocked(ring)
}

// lock excludes other collectors and Trim. It returns EWOULDBLOCK if one of them holds the journal, or if the recorder
// is alive.
func (f *journalFiles) lock() (unlock func(), err error) {
	if f.running() {
		return nil, syscall.EWOULDBLOCK
	}
	// NFS grants an exclusive lock only on a file that is open for writing.
	head, err := os.OpenFile(f.head.Name(), os.O_RDWR|syscall.O_NONBLOCK, 0)
	if err != nil {
		head, err = os.Open(f.head.Name())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errCollected
	} else if err != nil {
		return nil, err
	}
	var chapters *os.File
	unlock = func() {
		_ = chapters.Close()
		_ = head.Close()
	}
	err = syscall.Flock(int(head.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if !errors.Is(err, syscall.EWOULDBLOCK) && exists(f.checkedPath()) {
		chapters, err = f.lockChapters()
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// readRing copies what has not been read of the ring, or of the tail file if this machine has no ring.
func (f *journalFiles) readRing() error {
	f.ring = ringCopy{bytes: f.ring.bytes[:0]}
	ring := f.openRing()
	f.hasRing = ring != nil
	if f.hasRing {
		defer func() { _ = ring.Close() }()
		f.ring.isWhole = true
		return f.ring.read(ring, int64(unsafe.Offsetof(C.struct_journal_ring{}.bytes)), f.position)
	}
	// The tail file is only a supplement, so one that the guard left incomplete is ignored.
	tail, err := os.OpenFile(f.tailPath(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = tail.Close() }()
	var header C.struct_journal_tail
	_, err = tail.ReadAt(bytesOf(&header), 0)
	if err != nil || f.ring.read(tail, C.sizeof_struct_journal_tail, f.position) != nil {
		f.ring = ringCopy{}
		return nil
	}
	f.ring.isWhole = header.is_last != 0
	return nil
}

// read copies a ring or a tail file from a position on. Both start with the ring's bounds, and have its bytes at offset.
func (r *ringCopy) read(file *os.File, offset, position int64) error {
	var bounds, again struct{ base, end int64 }
	if _, err := file.ReadAt(bytesOf(&bounds), 0); err != nil {
		return fmt.Errorf("its ring is cut short: %w", err)
	}
	r.start = min(bounds.base, bounds.end)
	if r.start < 0 || bounds.end-r.start > C.JOURNAL_RING_BYTES {
		return errors.New("its ring is damaged")
	}
	skipped := min(max(position, r.start), bounds.end) - r.start
	r.start, offset = r.start+skipped, offset+skipped
	r.bytes = slices.Grow(r.bytes, int(bounds.end-r.start))[:bounds.end-r.start]
	if _, err := file.ReadAt(r.bytes, offset); err != nil {
		return fmt.Errorf("its ring is cut short: %w", err)
	}
	// A running process may have emptied and refilled the ring meanwhile. The bytes are then in the journal's file.
	if _, err := file.ReadAt(bytesOf(&again), 0); err != nil || again.base != bounds.base {
		r.start, r.bytes = bounds.end, r.bytes[:0]
	}
	return nil
}

// Read reads from the chapters, and then from the last copy of the ring.
func (f *journalFiles) Read(into []byte) (count int, err error) {
	if !f.ring.isWhole || f.position < f.ring.start {
		count, err = f.readFiles(into)
	}
	if err != nil {
		return 0, err
	} else if count == 0 {
		count = copy(into, f.ring.from(f.position))
	}
	f.position += int64(count)
	if count == 0 {
		// Move on to the newest chapter even if all bytes came from the ring, since the older chapter may be discarded.
		f.openNextChapter()
		return 0, io.EOF
	}
	return count, nil
}

// readFiles reads from the chapters. It stops where a whole copy of the ring starts.
func (f *journalFiles) readFiles(into []byte) (int, error) {
	if f.ring.isWhole {
		into = into[:min(int64(len(into)), f.ring.start-f.position)]
	}
	count, err := f.chapter.ReadAt(into, f.position-f.chapterStart)
	if errors.Is(err, syscall.ESTALE) {
		return 0, errDiscarded
	} else if count > 0 || !errors.Is(err, io.EOF) {
		return count, ignore(err, io.EOF)
	}
	if f.openNextChapter() {
		return f.readFiles(into)
	}
	if f.isDiscarded() {
		return 0, errDiscarded
	} else if f.ring.isWhole {
		return 0, errors.New("records are missing between the end of its file and those that the process still had in memory")
	}
	return 0, nil
}

// openNextChapter opens the next file, if there is one and the position has reached it.
func (f *journalFiles) openNextChapter() bool {
	info, err := f.chapter.Stat()
	if err != nil {
		return false
	}
	next := f.chapterStart + info.Size()
	return f.chapterStart < next && next <= f.position && f.openChapter(next) == nil
}

// isDiscarded reports whether the chapter that is being read has been replaced by the summary.
func (f *journalFiles) isDiscarded() bool {
	return exists(f.summaryPath()) && (f.chapter == f.head || !exists(f.chapter.Name()))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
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
	f.useChapter(chapter, start)
	f.position = max(f.position, start)
	return nil
}

func (f *journalFiles) useChapter(chapter *os.File, start int64) {
	if f.chapter != f.head {
		_ = f.chapter.Close()
	}
	f.chapter, f.chapterStart = chapter, start
}

// chaptersFrom returns the start positions of the chapter at start and of all later ones.
func (f *journalFiles) chaptersFrom(start int64) (starts []int64) {
	info, err := f.head.Stat()
	if start > 0 {
		info, err = os.Stat(f.chapterPath(start))
	}
	for err == nil {
		starts = append(starts, start)
		if info.Size() == 0 {
			break
		}
		start += info.Size()
		info, err = os.Stat(f.chapterPath(start))
	}
	return starts
}

// keptChapters returns the start positions of the chapters that have not been discarded.
func (f *journalFiles) keptChapters() []int64 {
	if past, _ := readSummary(f.summaryPath()); past != nil {
		return f.chaptersFrom(past.Position)
	}
	return f.chaptersFrom(0)
}

// remove removes all of the journal's files. The rank's guard relies on the ring being removed before the tail file.
func (f *journalFiles) remove(dir string) error {
	var paths []string
	for _, start := range f.keptChapters() {
		paths = append(paths, f.chapterPath(start))
	}
	err := os.Remove(journalPath(dir, f.name))
	for _, path := range slices.Concat(paths, f.ringPaths(), []string{f.tailPath(), f.summaryPath(), f.checkedPath(), f.head.Name()}) {
		_ = os.Remove(path)
	}
	return ignore(err, fs.ErrNotExist)
}
