package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// folders is the set of folders in which the job's files may be read.
//
// A trace is untrusted input, and so are its paths. Every file is opened through an os.Root of a folder that the user
// has named, so that neither ".." nor a symbolic link can lead outside.
type folders struct {
	roots []*os.Root
	// byState indexes all files in the folders by size and modification time. It is built when a file is first not
	// found by its path.
	byState map[stateKey][]location
	// left counts the job's files by the state that the job left them in. It was computed when Checker.lastNumber was
	// countedAt.
	left      map[stateKey]int
	countedAt int64
}

type stateKey struct{ size, modified int64 }

type location struct {
	root *os.Root
	name string
}

// No more entries of the folders than this are searched for a file that has been renamed.
const maxSearched = 1 << 20

func openFolders(job *op.Job, names []string) *folders {
	all := &folders{}
	for _, name := range names {
		root, err := openFolder(name)
		job.Fail(err)
		if err == nil {
			all.roots = append(all.roots, root)
		}
	}
	return all
}

// openFolder opens a folder by its absolute path without symbolic links, which is how recorded paths name it.
func openFolder(name string) (*os.Root, error) {
	path, err := filepath.Abs(name)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	var root *os.Root
	if err == nil {
		root, err = os.OpenRoot(path)
	}
	if err != nil {
		return nil, fmt.Errorf("the folder of the job's files cannot be opened: %w", err)
	}
	return root, nil
}

func (all *folders) isUsed() bool { return len(all.roots) > 0 }

func (all *folders) close() {
	for _, root := range all.roots {
		_ = root.Close() // it was only read
	}
}

func stateOf(info fs.FileInfo) op.FileState {
	return op.FileState{Known: true, Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

// open finds one of the job's files on disk, or returns nil. It prefers a file whose size and modification time are as
// the job left them, under whatever name: a job may rename its checkpoints, and a user may move them.
func (all *folders) open(f *file) *diskFile {
	if !all.isUsed() || f.path == "" {
		return nil
	}
	var byPath, byName []location
	for _, root := range all.roots {
		if name, err := filepath.Rel(root.Name(), f.path); err == nil && filepath.IsLocal(name) {
			byPath = append(byPath, location{root, name})
		} else if f.byPath[filepath.Join(root.Name(), filepath.Base(f.path))] == nil {
			byName = append(byName, location{root, filepath.Base(f.path)})
		}
	}
	isAsLeft := func(state op.FileState) bool { return isSameState(state, f.closed.FileState) }
	if f.closed.Known {
		found := openFirst(append(byPath, byName...), isAsLeft)
		if found != nil {
			return found
		}
		// Files that were written within one tick of the file system's clock may have the same state.
		if moved := all.withState(f.closed.FileState); len(moved) == 1 && !f.hasTwin() {
			return openFirst(moved, isAsLeft)
		}
	}
	if f.isReplaced {
		return nil
	}
	return openFirst(append(byPath, byName...), func(op.FileState) bool { return true })
}

// hasLost reports whether a file is gone for good: its path lies in the folders, the job has put another file there,
// and no file in the folders has its state.
func (all *folders) hasLost(f *file) bool {
	holdsIt := func(root *os.Root) bool {
		name, err := filepath.Rel(root.Name(), f.path)
		return err == nil && filepath.IsLocal(name)
	}
	return f.isReplaced && f.closed.Known && slices.ContainsFunc(all.roots, holdsIt) && len(all.withState(f.closed.FileState)) == 0
}

// hasTwin reports whether the job left another file in the same state.
func (f *file) hasTwin() bool {
	all := f.folders
	if all.left == nil || all.countedAt != f.lastNumber {
		all.left, all.countedAt = map[stateKey]int{}, f.lastNumber
		for _, other := range f.files {
			all.left[stateKey{other.closed.Size, other.closed.Modified}]++
		}
	}
	return all.left[stateKey{f.closed.Size, f.closed.Modified}] > 1
}

func (all *folders) withState(state op.FileState) []location {
	if all.byState == nil {
		all.byState = map[stateKey][]location{}
		for _, root := range all.roots {
			all.index(root)
		}
	}
	return all.byState[stateKey{state.Size, state.Modified}]
}

// index adds a folder's files to byState. It ignores errors, since the accesses to a file that is not found count as
// unchecked.
func (all *folders) index(root *os.Root) {
	searched := 0
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		searched++
		if searched > maxSearched {
			return fs.SkipAll
		}
		if err == nil && entry.Type().IsRegular() {
			all.add(entry, location{root, name})
		}
		return nil
	})
}

func (all *folders) add(entry fs.DirEntry, at location) {
	if info, err := entry.Info(); err == nil {
		key := stateKey{info.Size(), info.ModTime().UnixNano()}
		all.byState[key] = append(all.byState[key], at)
	}
}

// openFirst opens the first of the locations that is a regular file in an acceptable state, or returns nil.
func openFirst(locations []location, accepts func(op.FileState) bool) *diskFile {
	for _, l := range locations {
		// Opening a pipe would wait for a writer, and opening a device may do anything.
		if info, err := l.root.Stat(l.name); err != nil || !info.Mode().IsRegular() || !accepts(stateOf(info)) {
			continue
		}
		handle, err := l.root.OpenFile(l.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		found := &diskFile{handle: handle}
		if info, err := handle.Stat(); err == nil && info.Mode().IsRegular() {
			found.state = stateOf(info)
			return found
		}
		found.close()
	}
	return nil
}

// diskFile is a file on disk, read through a cache of one aligned window. A nil diskFile stands for a file that is not
// available, and may be read and closed.
type diskFile struct {
	handle *os.File
	state  op.FileState
	window []byte
	start  int64     // of the window
	other  *diskFile // the same file, with a second window
}

const diskWindow = 256 << 10

// read returns a range that lies within one window, or nil. The bytes are valid until the next call.
func (d *diskFile) read(span op.Span) []byte {
	if d == nil || span.End > d.state.Size {
		return nil
	}
	if start := span.Start - span.Start%diskWindow; d.window == nil || start != d.start {
		d.start, d.window = start, d.readInto(d.window, op.Span{Start: start, End: min(start+diskWindow, d.state.Size)})
	}
	if span.End-d.start > int64(len(d.window)) {
		return nil
	}
	return d.window[span.Start-d.start : span.End-d.start]
}

// sum returns the checksum of some runs, and whether the file has all of them. It uses a second window, so that the
// bytes from read stay valid.
func (d *diskFile) sum(runs *datatype.Cursor) (sum uint64, isWhole bool) {
	if d.other == nil {
		d.other = &diskFile{handle: d.handle, state: d.state}
	}
	var power powers
	for run := nextRun(runs); run.Size() > 0; run = nextRun(runs) {
		for at, end := run.Start, int64(0); at < run.End; at = end {
			end = min(run.End, at-at%diskWindow+diskWindow)
			data := d.other.read(op.Span{Start: at, End: end})
			if data == nil {
				return 0, false
			}
			sum = add(sum, multiply(sumOf(data), power.at(at)))
		}
	}
	return sum, true
}

// readAll returns a range of any length, or nil.
func (d *diskFile) readAll(span op.Span) []byte {
	if d == nil || span.End > d.state.Size {
		return nil
	}
	data := d.readInto(nil, span)
	if int64(len(data)) == span.Size() {
		return data
	}
	return nil
}

// readInto returns as much of a range as can be read.
func (d *diskFile) readInto(room []byte, span op.Span) []byte {
	if int64(cap(room)) < span.Size() {
		room = make([]byte, span.Size())
	}
	count, err := d.handle.ReadAt(room[:span.Size()], span.Start)
	if err != nil && !errors.Is(err, io.EOF) {
		count = 0
	}
	return room[:count]
}

func (d *diskFile) close() {
	if d != nil {
		_ = d.handle.Close() // it was only read
	}
}
